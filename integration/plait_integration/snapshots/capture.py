"""From a work tree's files to a tree in the store."""

import os
import re
import stat
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from plait_integration.git import Git, readable
from plait_integration.snapshots import blobs, rules, trees
from plait_integration.worktrees import lfs
from plait_integration.worktrees.entries import (
    ABSENT,
    EXECUTABLE,
    FILE,
    SUBMODULE,
    SYMLINK,
    Difference,
    Entry,
    blob_id,
    fields,
    joined,
    small_blobs,
)
from plait_integration.worktrees.listings import Drift, entries, is_special, of_paths, within
from plait_proto.errors import PlaitError

_HEAD_BYTES = 16 << 10
_DISTINCTIVE_BYTES = 16  # Two shorter files, such as `{}`, may well be alike by chance.
# A path that no file system takes for `.git`, or for a file of git's that must not be a link.
_PLAIN = re.compile(r"(?:[A-Za-z0-9_][A-Za-z0-9_.-]*(?:/|$))+")
READ_BY_GIT = (".gitignore", ".gitattributes")


@dataclass
class Capture:
    """One snapshot under way. `git` has the work tree, and an index of the base that is only read."""

    git: Git
    scratch: Path
    base: str
    filters: Collection[str] = ()
    trust_modes: bool = True
    borrowed: Mapping[str, rules.Borrowed] = field(default_factory=dict)
    omissions: rules.Omissions = field(default_factory=rules.Omissions)
    # Lists, in order, what was added with git on purpose, which travels although the project ignores it.
    added: Callable[[], list[bytes]] = list
    ignored: rules.Omissions = field(default_factory=rules.Omissions)
    entered: set[str] = field(default_factory=set)  # new folders
    passed_over: set[str] = field(default_factory=set)  # new files and folders that something ignores
    changes: Mapping[str, Entry | None] = field(default_factory=dict)  # from the base
    is_provided: Callable[[str], bool] = lambda _: False  # of those: whether it is only what setup made

    @cached_property
    def _added(self) -> list[bytes]:
        return self.added()

    def _was_added(self, path: str) -> bool:
        """For a folder, whether something in it was."""
        name = os.fsencode(path)
        at = bisect_left(self._added, name)
        return any(
            found.startswith(name) if path.endswith("/") else found == name for found in self._added[at : at + 1]
        )

    def find_new(self, drift: Drift) -> list[str]:
        """The new files that nothing ignores. Goes level by level, so that an ignored folder is never read."""
        for folder in drift.unreadable:
            self.omissions.add(folder, rules.UNREADABLE, blocking=True)
        files: list[str] = []
        level = drift.new
        # Entered even if ignored, to tell the borrowed files, which are nobody's work, from those beside them.
        holders = {f"{folder}/" for path in self.borrowed for folder in Path(path).parents}
        while level:
            repositories = {path for path in level if os.path.basename(path.removesuffix("/")) == ".git"}
            for path in repositories - {".git/"}:
                if path.endswith("/") and any(self.git.cwd.joinpath(path, "objects").glob("*/*[0-9a-f]*")):
                    self.omissions.add(path, rules.HISTORY)
            if not (level := [path for path in level if path not in repositories]):
                break
            self._refuse_endless_reads(level)
            judged = [path for path in level if path not in holders and path not in self.borrowed]
            kept, level = [*holders.intersection(level), *self._not_ignored(judged)], []
            self.passed_over |= set(judged).difference(kept)
            for path in kept:
                if not path.endswith("/"):
                    files.append(path)
                    continue
                try:
                    level += entries(self.git.cwd, path)
                    self.entered.add(path)
                except PermissionError:
                    self.omissions.add(path, rules.UNREADABLE)
        return files

    def tree(self, suspects: dict[str, Difference], new: Iterable[str], gone: Collection[str] = ()) -> str:
        """The base with what has changed among `suspects`, and with those of the `new` files that may travel."""
        old = {path: suspect.old for path, suspect in suspects.items() if suspect.old.mode != ABSENT}
        added = {*new, *(path for path, suspect in suspects.items() if path not in old and suspect.mode != ABSENT)}
        known = {entry.id for entry in old.values()}
        deleted, modes = set(), {}
        for path in old.keys() | added:
            suspect = suspects.get(path)
            # On a file system that ignores case, a renamed file still answers to its old name.
            if suspect and path not in added and (suspect.mode == ABSENT or within(path, gone)):
                deleted.add(path)
            elif suspect and suspect.mode == SUBMODULE and (path not in old or old[path].mode == SUBMODULE):
                self.omissions.add(path, rules.IN_SUBMODULE, blocking=True)
            elif mode := self._mode(path, path in old, known):
                if mode == ABSENT:
                    deleted.add(path)
                else:
                    modes[path] = suspect.mode if suspect and suspect.mode in (FILE, EXECUTABLE, SYMLINK) else mode

        result = self._set_aside_filtered(modes, old, suspects)
        self._shed([path for path in modes if path not in old], modes)
        files = {path: old[path].id if path in old else None for path in modes}
        ids = blobs.store(self.git, self.scratch, files, self.base)
        for path, id in ids.items():
            # A running agent may have written a secret into a file that was empty when it was judged.
            if path in old or self._mode(path, False, known) not in (None, ABSENT):
                result[path] = Entry(modes[path], id)

        written = self._allowed({path: entry for path, entry in result.items() if entry != old.get(path)})
        self.changes = {**dict.fromkeys(deleted & old.keys()), **written}
        return trees.changed(self.git, self.base, self.changes)

    def _allowed(self, files: dict[str, Entry]) -> dict[str, Entry]:
        """Those that git takes into an index."""
        if not all(map(_PLAIN.fullmatch, files)):
            lines = joined(f"{entry.mode} {entry.id}\t{path}" for path, entry in files.items())
            git = self.git.having(GIT_INDEX_FILE=self.scratch / "names")
            said = os.fsdecode(git.run("update-index", "-z", "--index-info", input=lines).stderr)
            for path in said.split("Ignoring path ")[1:]:
                self.omissions.add(path := path.removesuffix("\n"), rules.FORBIDDEN)
                files.pop(path, None)
        return files

    def _refuse_endless_reads(self, paths: list[str]) -> None:
        for path in paths:
            if os.path.basename(path) in READ_BY_GIT:
                entry = entries(self.git.cwd, path[: path.rfind("/") + 1]).get(path)
                if entry and is_special(entry):
                    name = readable(os.fsencode(path))
                    raise PlaitError(f"{name} is {rules.SPECIAL}, which git would read for ever.", "Remove it.")

    def _not_ignored(self, paths: list[str]) -> list[str]:
        # "./" keeps a leading colon from being read as pathspec magic.
        asked = joined(f"./{path.removesuffix('/')}" for path in paths)
        flags = ("--no-index", "--verbose", "--non-matching", "-z", "--stdin")
        answer = fields(self.git.run("check-ignore", *flags, input=asked, ok=(0, 1)).stdout)
        kept = []
        for path, source, pattern in zip(paths, answer[::4], answer[2::4], strict=True):
            if not source or pattern.startswith("!"):
                kept.append(path)
            elif rules.is_junk(path):
                continue
            elif not os.path.isabs(source) and self._was_added(path):
                kept.append(path)
            elif self.is_provided(path):
                continue
            elif os.path.isabs(source):
                self.omissions.add(path, rules.EXCLUDED)
            else:
                self.ignored.add(path, rules.IGNORED)
        return kept

    def _mode(self, path: str, tracked: bool, known: Collection[str]) -> str | None:
        """The mode in which a file travels, or None if it stays behind."""
        file = f"{self.git.cwd}/{path}"
        try:
            status = os.lstat(file)
            if stat.S_ISDIR(status.st_mode):
                return ABSENT
            if stat.S_ISLNK(status.st_mode):
                return SYMLINK
            if not stat.S_ISREG(status.st_mode):
                why = rules.SPECIAL
            elif status.st_size > rules.FILE_LIMIT and not tracked:
                why = rules.TOO_LARGE
            else:
                with open(file, "rb", buffering=0) as stream:
                    secret = not tracked and rules.is_secret(path, stream.read(_HEAD_BYTES))
                # A committed test key that is only moved gives nothing away.
                if secret and blob_id(Path(file), self.base) not in known:
                    why = rules.SECRET
                elif not tracked and self._is_borrowed(Path(file), status.st_size, known):
                    why = rules.BORROWED
                else:
                    return EXECUTABLE if self.trust_modes and status.st_mode & stat.S_IXUSR else FILE
        except (FileNotFoundError, NotADirectoryError):
            return ABSENT
        except PermissionError:
            why = rules.UNREADABLE
        self.omissions.add(path, why, blocking=tracked)
        return None

    def _is_borrowed(self, file: Path, size: int, known: Collection[str]) -> bool:
        """Whether it is a local file under another name."""
        if size not in self._borrowed_sizes:
            return False
        id = blob_id(file, self.base)
        return id not in known and (size, id) in self.borrowed.values()

    @cached_property
    def _borrowed_sizes(self) -> set[int]:
        return {size for size, _ in self.borrowed.values() if size >= _DISTINCTIVE_BYTES}

    def _set_aside_filtered(
        self, modes: dict[str, str], old: dict[str, Entry], suspects: Collection[str]
    ) -> dict[str, Entry]:
        """Take from `modes` the files whose bytes cannot be stored. Returns those whose content is as it was."""
        files = [path for path, mode in modes.items() if mode != SYMLINK]
        folders = of_paths(files) if "core.attributesFile" not in self.git.env.values() else None
        plain = folders and not any(os.path.lexists(f"{self.git.cwd}/{folder}.gitattributes") for folder in folders)
        filters = {} if plain else self._filters(self.git.having(GIT_INDEX_FILE=self.scratch / "none"), files)
        if any(os.path.basename(path) == ".gitattributes" for path in suspects):
            filters |= self._filters(self.git, files, "--cached")
        in_lfs = (old[path].id for path, name in filters.items() if name == "lfs" and path in old)
        pointers = small_blobs(self.git, in_lfs, lfs.POINTER_LIMIT)
        same = {}
        for path in files:
            file, before = self.git.cwd / path, old.get(path)
            pointer = pointers.get(before.id, b"") if before else b""
            with suppress(FileNotFoundError, NotADirectoryError):
                if lfs.is_pointer(pointer) or (filters.get(path) == "lfs" and not before and file.stat().st_size):
                    why = rules.IN_LFS
                elif filters.get(path) in self.filters:
                    why = rules.FILTERED
                elif before and file.stat().st_size > rules.FILE_LIMIT:
                    why = rules.TOO_LARGE
                else:
                    continue
                mode = modes.pop(path)
                if before and (lfs.is_content(file, pointer) or blob_id(file, before.id) == before.id):
                    same[path] = Entry(mode, before.id)
                else:
                    self.omissions.add(path, why, blocking=True)
        return same

    @staticmethod
    def _filters(git: Git, paths: list[str], *flags: str) -> dict[str, str]:
        if not paths:
            return {}
        answer = fields(git.run("check-attr", *flags, "-z", "--stdin", "filter", input=joined(paths)).stdout)
        return {path: name for path, name in zip(paths, answer[2::3], strict=True) if name != "unspecified"}

    def _shed(self, new: list[str], modes: dict[str, str]) -> None:
        sizes = {}
        for path in new:
            with suppress(FileNotFoundError, NotADirectoryError):
                sizes[path] = os.lstat(f"{self.git.cwd}/{path}").st_size
        for why, limit in (rules.TOO_MANY, rules.COUNT_LIMIT), (rules.TOO_MUCH, rules.TOTAL_LIMIT):
            weights = dict.fromkeys(sizes, 1) if why == rules.TOO_MANY else dict(sizes)
            for name, paths in rules.shed(weights, sum(weights.values()) - limit):
                self.omissions.add(name, why)
                for path in paths:
                    del sizes[path], modes[path]
