"""Three-way merges in the object store, with the same answer on every host."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from plait_integration.git import Git, GitError, readable
from plait_integration.store import Store
from plait_proto.ids import Commit

# The labels of conflict markers, which git also appends to a file that has to move aside.
OURS = "combined-so-far"
THEIRS = "agent-"


class File(NamedTuple):
    mode: bytes
    content: bytes


class Entry(NamedTuple):
    """A file, link or submodule that is in the store already."""

    mode: bytes
    id: bytes


class Stage(NamedTuple):
    """One version of a conflicted path. Side 1 is the merge base, 2 ours and 3 theirs."""

    path: bytes
    side: int
    mode: bytes
    id: bytes


class Complaint(NamedTuple):
    type: str
    paths: tuple[bytes, ...]


@dataclass(frozen=True)
class Merge:
    tree: str
    clean: bool
    stages: list[Stage]
    complaints: list[Complaint]


class Merger:
    def __init__(self, view: Store, attributes: Path) -> None:
        self.store = view
        self._git = Git(attributes, view.git.env).having(GIT_WORK_TREE=attributes)

    def commits(self, ours: Commit, theirs: Commit, name: str = "") -> Merge:
        """Merge over the common ancestor. `name` labels their side."""
        labels = {OURS: ours, THEIRS + re.sub(r"[^A-Za-z0-9_-]", "-", name)[:80]: theirs}
        for label, commit in labels.items():
            # Git labels a side with the name that it was given for it.
            (self.store.path / "refs" / label).write_text(commit)
        done = self._git.run("merge-tree", "--write-tree", "-z", *labels, ok=(0, 1))
        if not done.stdout:
            raise GitError(f"git merge-tree failed: {readable(done.stderr).strip()}")
        records = iter(done.stdout.split(b"\0"))
        tree = next(records).decode()
        stages = []
        for record in takewhile(bool, records):
            entry, path = record.split(b"\t", 1)
            mode, id, side = entry.split()
            stages.append(Stage(path, int(side), mode, id))
        complaints = []
        for count in takewhile(bytes.isdigit, records):
            *paths, type, _ = islice(records, int(count) + 2)
            if type.startswith(b"CONFLICT"):
                complaints.append(Complaint(type.decode(), tuple(paths)))
        return Merge(tree, done.returncode == 0, stages, complaints)

    def trees(self, base: str, ours: str, theirs: str) -> Merge:
        """Merge over `base`, whatever the history of the three."""
        root = self.over([], base)
        return self.commits(self.over([root], ours), self.over([root], theirs))

    def over(self, parents: list[Commit], tree: str) -> Commit:
        """A stand-in that steers git's choice of a merge base, as 2.39 has no option for it."""
        return self.store.commit(f"{tree}^{{tree}}", parents, "Stand-in")

    def edit(self, tree: str, files: Mapping[bytes, File | Entry | None]) -> str:
        """The tree with these files replaced or, for None, removed. Unlike an index, it reads only their folders."""
        if not files:
            return tree
        script = [b'commit refs/edited\ncommitter <> 0 +0000\ndata 0\nM 040000 %s ""\n' % tree.encode()]
        # Removals first, as a folder may take a removed file's name.
        for path, file in sorted(files.items(), key=lambda item: item[1] is not None):
            quoted = b'"%s"' % b"".join(b"\\%03o" % byte for byte in path)
            if file is None:
                script.append(b"D %s\n" % quoted)
            elif isinstance(file, Entry):
                script.append(b"M %s %s %s\n" % (file.mode, file.id, quoted))
            else:
                script.append(b"M %s inline %s\ndata %d\n%s\n" % (file.mode, quoted, len(file.content), file.content))
        return self.store.git.text("fast-import", "--quiet", "--force", input=b"".join(script) + b'ls ""\n').split()[2]


@contextmanager
def merging(store: Store, base: Commit) -> Iterator[Merger]:
    """Merges that follow the .gitattributes files of `base`, which git reads only from a work tree."""
    with store.view() as view:
        folder = view.path / "attributes"
        folder.mkdir()
        for path, content in _attributes(store.path, base).items():
            file = folder / os.fsdecode(path)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        (view.path / "info").mkdir()
        (view.path / "info/attributes").write_text("* !conflict-marker-size\n")
        yield Merger(view, folder)


def read_files(store: Store, tree: str, paths: Collection[bytes]) -> dict[bytes, File]:
    """Those of `paths` that are regular files in `tree`."""
    found = {}
    for record in store.git.on_paths("ls-tree", "-z", tree, paths=paths).split(b"\0")[:-1]:
        entry, path = record.split(b"\t", 1)
        if entry.startswith(b"100") and path in paths:
            found[path] = entry.split()
    contents = store.read([id.decode() for _, _, id in found.values()])
    return {path: File(found[path][0], content) for path, content in zip(found, contents, strict=True)}


@lru_cache(maxsize=64)
def _attributes(store_path: Path, base: Commit) -> dict[bytes, bytes]:
    """Cached, since finding them is the one step that reads the whole tree."""
    store = Store(store_path)
    names = store.git.records("ls-tree", "-r", "-z", "--name-only", base)
    paths = {name for name in names if (b"/" + name).endswith(b"/.gitattributes") and b"/../" not in b"/" + name}
    return {path: file.content for path, file in read_files(store, base, paths).items()}
