"""Where a change lies, and what that alone says about two changes."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from plait_integration.combining.merging import Entry
from plait_integration.store import Store
from plait_proto.ids import Commit


class Change(NamedTuple):
    """One writer's own change: `start` is the only parent of `commit`, or equal to it. `base` is its work's."""

    base: Commit
    start: Commit
    commit: Commit
    later: tuple[Commit, ...] = ()  # the checkpoints of the writers that build on it, and its work's result


class Footprint:
    """A name is a file's path, or a folder's with a slash at its end. A rename is a removal and an addition."""

    def __init__(self, store: Store, old: Commit, new: Commit) -> None:
        self.files: dict[bytes, Entry | None] = {}
        self.added: set[bytes] = set()
        self.removed: set[bytes] = set()
        self.spellings: dict[str, set[bytes]] = defaultdict(set)
        for name, status, entry in differences(store, old, new):
            self.spellings[_folded(name)].add(name)
            if not name.endswith(b"/"):
                self.files[name] = entry
            if status in b"AD":
                (self.added if entry else self.removed).add(name)
        self.names = set[bytes]().union(*self.spellings.values())
        self.grown = folders(self.added)
        self.shrunk = folders(self.removed)


def differences(store: Store, old: Commit, new: Commit) -> Iterator[tuple[bytes, bytes, Entry | None]]:
    """Each name that differs, with git's letter for how and what it is now."""
    return parse(store.git.records("diff-tree", "-r", "-t", "-z", old, new, "--"))


def parse(records: list[bytes]) -> Iterator[tuple[bytes, bytes, Entry | None]]:
    for record, path in zip(records[::2], records[1::2], strict=True):
        was, mode, _, id, status = record.removeprefix(b":").split()
        yield path + b"/" * (b"040000" in (was, mode)), status, None if status == b"D" else Entry(mode, id)


def folders(names: Iterable[bytes]) -> set[bytes]:
    """Every folder above any of these, but the top one."""
    found = set[bytes]()
    for name in names:
        while (name := parent(name)) and name not in found:
            found.add(name)
    return found


def parent(name: bytes) -> bytes:
    return name[: name.rfind(b"/", 0, -1) + 1]


def same_files(first: Footprint, second: Footprint) -> set[bytes]:
    """The files of both, and those under names that some file system takes for one."""
    names = set[bytes]()
    for folded in first.spellings.keys() & second.spellings.keys():
        ours, theirs = first.spellings[folded], second.spellings[folded]
        # Both may have replaced a file with a folder, or respelt one: what they did there is judged file by file.
        names |= {name for name in ours | theirs if ours != theirs or not name.endswith(b"/")}
    under = tuple(name for name in names if name.endswith(b"/"))
    inside = [path for path in (*first.files, *second.files) if path.startswith(under)] if under else []
    return names.difference(under).union(inside)


def could_conflict(first: Footprint, second: Footprint) -> bool:
    """For equal starts. When it is false, git has nothing to merge but folders."""
    return any(
        not one.files.keys().isdisjoint(other.files)
        or any(name + b"/" in other.names for name in one.files)
        # Git takes a folder that is gone to be renamed, and stops at a new file in it.
        or not one.removed.isdisjoint(other.grown)
        for one, other in ((first, second), (second, first))
    )


def could_meet(first: Footprint, second: Footprint, drift: frozenset[bytes]) -> bool:
    """Whether changes that lie apart may not once they share a start. `drift` is the names that only one start has."""
    # One file or folder may have a different name in each start.
    if not drift.isdisjoint(first.names) and not drift.isdisjoint(second.names):
        return True
    # Git can take one's new file, with a removal that it inherited, for a rename of what the other removes.
    if any(one.added and not drift.isdisjoint(other.removed) for one, other in ((first, second), (second, first))):
        return True
    # One may empty a folder together with what the other inherited.
    contested = tuple(first.shrunk & second.grown | second.shrunk & first.grown)
    return bool(contested) and any(name.startswith(contested) for name in drift)


def _folded(name: bytes) -> str:
    text = name.removesuffix(b"/").decode(errors="surrogateescape")
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", text).casefold())
