"""A host's own object store for one project.

Objects enter a whole pack at a time and only with all that they refer to, so a commit that is here is complete.
"""

import fcntl
import hashlib
import os
import re
import shutil
import tempfile
import time
import zlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from plait_integration.checkout import Checkout, sample
from plait_integration.git import Git, GitError, lines, readable
from plait_proto.errors import Kind, PlaitError, refused
from plait_proto.files import write_private
from plait_proto.ids import COMMIT, Commit

GRACE = 12 * 3600
_MOST_PACKS = 50
MOST_LOOSE, _MOST_LOOSE_BYTES = 100, 1 << 20

_ROLES = "AUTHOR", "COMMITTER"
IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in _ROLES
    for key, value in {"NAME": "Plait", "EMAIL": "plait@localhost"}.items()
}
# A fixed author and date make a commit depend on nothing but its tree and parents. Git walks history by committer
# date, newest first: with one in the past, every merge and bundle would read the project's whole history.
_DATES = {"GIT_AUTHOR_DATE": "946684800 +0000", "GIT_COMMITTER_DATE": "4070908800 +0000"}  # 2000 and 2099
_SIGNED = "".join(f"{role.lower()} Plait <plait@localhost> {_DATES[f'GIT_{role}_DATE']}\n" for role in _ROLES)
_MOST_KNOWN = 10_000

# Written out, because `git init` adds settings that depend on the host's file system.
_CONFIG = """\
[core]
    repositoryFormatVersion = 1
    bare = true
    hooksPath = /dev/null
    fsync = committed,derived-metadata
    compression = 1
    bigFileThreshold = 16m
    packedGitWindowSize = 16m
    packedGitLimit = 96m
    filesRefLockTimeout = 10000
    packedRefsTimeout = 10000
[gc]
    auto = 0
    pruneExpire = never
[maintenance]
    auto = false
[pack]
    windowMemory = 64m
    deltaCacheSize = 32m
[repack]
    writeBitmaps = false
    updateServerInfo = false
[extensions]
    objectFormat = {}
"""


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.git = Git.isolated(self.path, GIT_DIR=self.path, **IDENTITY, **_DATES)
        self._known: tuple[int, dict[Commit, bool]] = 0, {}

    @classmethod
    def open(cls, path: Path, object_format: str = "sha1") -> Self:
        """The store at `path`, made if it is not there."""
        store = cls(path)
        if not (path / "HEAD").exists():
            for folder in ("objects/pack", "objects/info", "refs"):
                (path / folder).mkdir(parents=True, exist_ok=True)
            with store._locked(fcntl.LOCK_EX):
                _replace(path / "config", _CONFIG.format(object_format).encode())
                _replace(path / "HEAD", b"ref: refs/heads/unused\n")
        return store

    def commit(self, tree: str, parents: Sequence[Commit], message: str, author: str | None = None) -> Commit:
        if not author and re.fullmatch(COMMIT, tree):
            lineage = "".join(f"parent {parent}\n" for parent in dict.fromkeys(parents))
            made = Commit(
                write_object(self.path, "commit", f"tree {tree}\n{lineage}{_SIGNED}\n{message}".encode(), tree)
            )
            self._seen()[made] = True
            return made
        flags = [flag for parent in parents for flag in ("-p", parent)]
        # Git drops these characters from a name's ends, and refuses a name that has no others.
        named = author and re.search(r"""[^\0- .,:;<>"\\']""", author)
        git = self.git.having(GIT_AUTHOR_NAME=author.replace("\0", "")) if author and named else self.git
        return Commit(git.text("commit-tree", tree, *flags, input=message.encode()))

    def tree(self, commit: str) -> str:
        return self.git.text("rev-parse", f"{commit}^{{tree}}")

    def has(self, commit: Commit) -> bool:
        return not self.lacking([commit])

    def lacking(self, commits: Iterable[Commit]) -> list[Commit]:
        seen = self._seen()
        if wanted := [commit for commit in commits if seen.get(commit) != _loose(self.path, commit).exists()]:
            types = self.git.text("cat-file", "--batch-check=%(objecttype)", input=lines(wanted)).splitlines()
            wanted, asked = [commit for commit, kind in zip(wanted, types, strict=True) if kind != "commit"], wanted
            seen.update((commit, _loose(self.path, commit).exists()) for commit in set(asked) - set(wanted))
        return wanted

    def require(self, *commits: Commit) -> None:
        if absent := self.lacking(commits):
            raise PlaitError(
                f"This host does not have commit {absent[0][:12]}.",
                "Bring a host that has it online, or fetch it into this host's checkout.",
                Kind.NOT_FOUND,
            )

    def read(self, objects: Sequence[str]) -> list[bytes]:
        """The contents of objects that are known to be here."""
        output = self.git.run("cat-file", "--batch=%(objectsize)", input=lines(objects)).stdout if objects else b""
        contents, end = [], -1
        for _ in objects:
            start = output.index(b"\n", end + 1) + 1
            end = start + int(output[end + 1 : start])
            contents.append(output[start:end])
        return contents

    def diff(self, old: Commit, new: Commit, binary: bool = True) -> Generator[bytes, None, None]:
        form = "--binary" if binary else "--patch"
        return self.git.stream("-c", "core.quotePath=false", "diff-tree", "-r", form, "--find-renames", old, new, "--")

    def marked(self, commit: Commit, paths: Iterable[str]) -> list[str]:
        """Those of these files that hold a conflict marker."""
        search = ("--literal-pathspecs", "grep", "-lz", "-e", "^<<<<<<< ", commit, "--", *paths)
        found = self.git.run(*search, ok=(0, 1)).stdout.split(b"\0")[:-1]
        return [readable(each.partition(b":")[2]) for each in found]

    def touched(self, old: str, new: str) -> dict[bytes, str]:
        """Each path that differs, with git's letter for how: A, D, M or T."""
        records = self.git.records("diff-tree", "-r", "-z", "--name-status", old, new, "--")
        return dict(zip(records[1::2], map(bytes.decode, records[::2]), strict=True))

    def keep(self, name: str, commit: Commit) -> None:
        """Hold a commit under `name`, such as "<work>/<item>", until it is dropped."""
        self._point(f"refs/plait/{name}", commit)

    def drop(self, prefix: str) -> None:
        """Let go of all that is kept under `prefix`. Its objects stay for the grace period, for whoever reads them."""
        with self._locked(fcntl.LOCK_EX):
            held = self._refs(f"refs/plait/{prefix}")
            now = int(time.time())
            parked = [f"update refs/dropped/{now}-{commit} {commit}" for commit in set(held.values())]
            self.git.run("update-ref", "--stdin", input=lines([*parked, *(f"delete {ref}" for ref in held)]))
        self.collect()

    def collect(self, grace: float = GRACE) -> None:
        """Free what was dropped, or never kept, more than `grace` seconds ago."""
        cutoff = time.time() - grace
        dropped = {ref: int(re.findall(r"\d+", ref)[0]) for ref in self._refs("refs/dropped")}
        # Waiting for the oldest to reach twice the grace period means at most one full repack in each.
        if not dropped or min(dropped.values()) > cutoff - grace:
            return
        with self._locked(fcntl.LOCK_EX):
            self.git.run("update-ref", "--stdin", input=lines(f"delete {r}" for r in dropped if dropped[r] <= cutoff))
            self.git.run("repack", "-q", "-d", "--cruft", f"--cruft-expiration=@{int(cutoff)} +0000")
            self.git.run("prune", f"--expire=@{int(cutoff)} +0000")
            (self.path / "collected").touch()
            for abandoned in self.path.glob("tmp/*"):
                if abandoned.stat().st_mtime < cutoff:
                    shutil.rmtree(abandoned)

    def tips(self) -> list[Commit]:
        """Commits that are here with their whole history, so none in a shallow store."""
        if self.shallow():
            return []
        held = list(dict.fromkeys(self._refs("refs/taken", "refs/plait").values()))
        history = self.git.text("rev-list", "--max-count=10000", "--stdin", input=lines(held)).split() if held else []
        return list(dict.fromkeys([*held[-150:], *sample(history)]))

    def shallow(self) -> set[Commit]:
        """The commits whose parents are not here."""
        return _shallow(self.path)

    def take(self, checkout: Checkout, commit: Commit) -> bool:
        """Copy a commit and its history from the checkout. False if it is not there."""
        if self.has(commit):
            return True
        # One at a time, or a work that starts while its project is being linked would copy all the history again.
        with self._locked(fcntl.LOCK_EX, "taking"):
            return self.has(commit) or self._take(checkout, commit)

    def _take(self, checkout: Checkout, commit: Commit) -> bool:
        # Only the objects folder is read, so none of the checkout's settings, hooks or remotes comes into play.
        objects = checkout.common_dir / "objects"
        with self.quarantine(objects) as incoming:
            if not incoming.has(commit):
                return False
            revisions = lines([commit, *(f"^{held}" for held in self._refs().values())])
            pack = ("pack-objects", "-q", "--revs", "--delta-base-offset", "--window=0", "objects/pack/pack")
            incoming.cut(self.lacking(_shallow(checkout.common_dir)))
            try:
                incoming.git.run(*pack, input=revisions)
            except GitError:
                if not any(objects.glob("pack/*.promisor")):
                    raise
                # A partial clone lacks the files of older commits: do without the history.
                incoming.cut([commit])
                if not incoming.git.succeeds("rev-list", "--quiet", "--objects", commit):
                    raise refused(
                        f"The checkout is a partial clone that lacks some files of commit {commit[:12]}.",
                        f"Fetch them by running there: git archive {commit[:12]} >/dev/null",
                    ) from None
                incoming.git.run(*pack, input=revisions)
            self.admit(incoming)
        # Sixteen refs at most, which still remember several branches.
        self._point(f"refs/taken/{commit[0]}", commit)
        return True

    def deepen(self, checkout: Checkout) -> None:
        """Copy the history that a shallow checkout could not give, if this one has it."""
        for parents in self._cut_parents().values():
            for parent in parents:
                self.take(checkout, parent)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder on the store's disk."""
        (self.path / "tmp").mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.path / "tmp") as folder:
            yield Path(folder)

    @contextmanager
    def view(self) -> Iterator["Store"]:
        """A temporary repository with this store's objects, and refs of its own."""
        with self._temporary() as view:
            (view.path / "objects").symlink_to(self.path / "objects")
            yield view

    @contextmanager
    def quarantine(self, *borrowed: Path) -> Iterator["Store"]:
        """A temporary store that sees this one's objects. What it gains is lost unless it is admitted."""
        with self._temporary() as incoming:
            for folder in ("pack", "info"):
                (incoming.path / "objects" / folder).mkdir(parents=True)
            alternates = b"\n".join(map(os.fsencode, [self.path / "objects", *borrowed]))
            (incoming.path / "objects/info/alternates").write_bytes(alternates)
            yield incoming

    def cut(self, commits: Iterable[Commit]) -> None:
        """End history at these commits."""
        self._set_shallow(self.shallow() | set(commits))

    def admit(self, incoming: "Store") -> None:
        """Move in the pack of a quarantine that has been checked."""
        packs = self.path / "objects/pack"
        with self._locked(fcntl.LOCK_EX):
            self.cut(self.lacking(incoming.shallow()))
            # Git finds a pack by its index, so that goes last.
            for file in sorted(incoming.path.glob("objects/pack/pack-*"), key=lambda file: file.suffix == ".idx"):
                file.replace(packs / file.name)
            _sync(packs)
            self._set_shallow(self._still_shallow())
            if len(list(packs.glob("*.idx"))) > _MOST_PACKS:
                # Every command opens every pack. This joins the small ones and frees nothing.
                self.git.run("repack", "-q", "-d", "--geometric=2")

    def _seen(self) -> dict[Commit, bool]:
        """Commits that were here, and whether loose. A pack loses one only to a collection, by whatever process."""
        stamp = 0
        with suppress(FileNotFoundError):
            stamp = (self.path / "collected").stat().st_mtime_ns
        if stamp != self._known[0] or len(self._known[1]) > _MOST_KNOWN:
            self._known = stamp, {}
        return self._known[1]

    @contextmanager
    def _temporary(self) -> Iterator["Store"]:
        with self.scratch() as folder:
            (folder / "refs").mkdir()
            for name in ("HEAD", "config", "shallow"):
                if (self.path / name).exists():
                    shutil.copyfile(self.path / name, folder / name)
            yield Store(folder)

    def _cut_parents(self) -> dict[Commit, list[Commit]]:
        cut = self.shallow()
        here = list(cut.difference(self.lacking(cut)))
        parents = [re.findall(r"\nparent (\w+)", readable(raw.partition(b"\n\n")[0])) for raw in self.read(here)]
        return dict(zip(here, parents, strict=True))

    def _still_shallow(self) -> set[Commit]:
        parents = self._cut_parents()
        absent = set(self.lacking(parent for some in parents.values() for parent in some))
        return {commit for commit, some in parents.items() if absent.intersection(some)}

    def _set_shallow(self, commits: set[Commit]) -> None:
        if not commits:
            (self.path / "shallow").unlink(missing_ok=True)
        elif commits != self.shallow():
            _replace(self.path / "shallow", lines(sorted(commits)))

    def _refs(self, *prefixes: str) -> dict[str, Commit]:
        words = self.git.text("for-each-ref", "--format=%(refname) %(objectname)", *prefixes).split()
        return dict(zip(words[::2], map(Commit, words[1::2]), strict=True))

    def _point(self, ref: str, commit: Commit) -> None:
        # A ref made during a collection could name a commit that is about to go.
        with self._locked(fcntl.LOCK_SH):
            self.require(commit)
            # Git passes over a name that begins with a dot, as the unfinished file's does.
            write_private(self.path / ref, f"{commit}\n".encode())

    @contextmanager
    def _locked(self, mode: int, name: str = "lock") -> Iterator[None]:
        with (self.path / name).open("a+b") as lock:
            fcntl.flock(lock, mode)
            yield


def write_object(git_dir: Path, kind: str, content: bytes, like: str) -> str:
    """As a loose object, in the format of the id `like`. Starting git for it would take ten times as long."""
    raw = b"%b %d\0%b" % (kind.encode(), len(content), content)
    id = hashlib.new("sha1" if len(like) == 40 else "sha256", raw).hexdigest()
    try:
        os.utime(path := _loose(git_dir, id))  # so that a collection takes it for new
    except FileNotFoundError:
        write_private(path, zlib.compress(raw, 1))
    return id


def copy_objects(source: Git, target: Git, scratch: Path, wanted: Iterable[str], *flags: str) -> None:
    """As in a fetch, many or large objects stay one pack. Loose, each is compressed again and synced by itself."""
    with (scratch / "pack").open("w+b", buffering=0) as pack:
        source.run("pack-objects", "-q", "--stdout", *flags, input=lines(wanted), sink=pack)
        count = int.from_bytes(os.pread(pack.fileno(), 4, 8))
        few = count < MOST_LOOSE and pack.seek(0, os.SEEK_END) < _MOST_LOOSE_BYTES
        pack.seek(0)
        target.run(*(("unpack-objects", "-q") if few else ("index-pack", "--stdin")), source=pack)


def _loose(git_dir: Path, id: str) -> Path:
    return git_dir / f"objects/{id[:2]}/{id[2:]}"


def _shallow(git_dir: Path) -> set[Commit]:
    try:
        return set(map(Commit, (git_dir / "shallow").read_text().split()))
    except FileNotFoundError:
        return set()


def _replace(path: Path, content: bytes) -> None:
    draft = path.with_suffix(".new")
    draft.write_bytes(content)
    _sync(draft)
    draft.replace(path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
