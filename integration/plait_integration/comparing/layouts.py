"""Which sequences of migrations a change adds to, and which packages' dependencies it changes."""

import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files

from plait_integration.comparing.footprints import Footprint, folders, parent
from plait_integration.comparing.patterns import matching
from plait_integration.store import Store
from plait_proto.ids import Commit

# A change's files, by the sequence or package that they belong to: an ecosystem, if any, and a folder.
Groups = dict[tuple[str, bytes], set[bytes]]


@dataclass(frozen=True)
class Extra:
    """A project's additions to the built-in layouts, as gitignore patterns."""

    migrations: tuple[str, ...] = ()
    dependencies: tuple[str, ...] = ()


class _Ecosystem:
    def __init__(
        self,
        files: Sequence[str] = (),
        manifest: str = "",
        locks: Sequence[str] = (),
        workspace_locks: Sequence[str] = (),
    ) -> None:
        self.manifest = manifest.encode()
        self.shared = [*map(os.fsencode, workspace_locks)]
        self.locks = [*map(os.fsencode, locks), *self.shared]
        self.layout = _layout("", "|".join([*files, *map(re.escape, [manifest, *locks, *workspace_locks])]))


def _layout(folder: str, file: str) -> re.Pattern[bytes]:
    """Its first group is the folder, the topmost that fits."""
    return re.compile(f"((?:[^/]+/)*?{folder})(?:{file})".encode(), re.DOTALL)


_DATA = tomllib.loads(files("plait_integration.comparing").joinpath("layouts.toml").read_text())
_SEQUENCES = [_layout(**layout) for layout in _DATA["migrations"].values()]
_ECOSYSTEMS = {name: _Ecosystem(**layout) for name, layout in _DATA["dependencies"].items()}
_LOCK = re.compile(
    rb".+\.(lockb?|locked|lockfile)|.+[.-]lock\.(json|yaml)|pylock(\..+)?\.toml|npm-shrinkwrap\.json"
    rb"|go(\.work)?\.sum|Package\.resolved"
)


def is_manifest(path: bytes) -> bool:
    """Lock files count too."""
    return any(ecosystem.layout.fullmatch(path) for ecosystem in _ECOSYSTEMS.values())


def is_lock(path: bytes) -> bool:
    return bool(_LOCK.fullmatch(os.path.basename(path)))


def sequences(store: Store, footprint: Footprint, patterns: Sequence[str]) -> Groups:
    added = [path for path in footprint.added & footprint.files.keys() if os.path.basename(path) != b"__init__.py"]
    named = matching(store, patterns, {*added, *folders(added)})
    groups: Groups = defaultdict(set)
    for path in added:
        for layout in _SEQUENCES:
            if match := layout.fullmatch(path):
                groups["", match[1]].add(path)
        if path in named:
            groups["", min(folders([path]) & named, default=parent(path))].add(path)
    return groups


def packages(store: Store, footprint: Footprint, commit: Commit, patterns: Sequence[str]) -> Groups:
    groups: Groups = defaultdict(set)
    for path in footprint.files:
        for name, ecosystem in _ECOSYSTEMS.items():
            if match := ecosystem.layout.fullmatch(path):
                groups[name, match[1]].add(path)
    nested = [
        (name, folder) for name, folder in groups if folder and folder + _ECOSYSTEMS[name].manifest in footprint.files
    ]
    asked = {lock for package in nested for lock in _possible_locks(*package)}
    present = set(store.git.on_paths("ls-tree", "-z", "--name-only", commit, paths=asked).split(b"\0"))
    for name, folder in nested:
        if lock := next((lock for lock in _possible_locks(name, folder) if lock in present), None):
            groups[name, parent(lock)].add(folder + _ECOSYSTEMS[name].manifest)
    for path in matching(store, patterns, footprint.files):
        groups["", parent(path)].add(path)
    return groups


def shared(first: Groups, second: Groups) -> set[bytes]:
    return {path for group in first.keys() & second.keys() for path in first[group] | second[group]}


def _possible_locks(name: str, folder: bytes) -> Iterator[bytes]:
    """Nearest first."""
    yield from (folder + lock for lock in _ECOSYSTEMS[name].locks)
    while folder:
        folder = parent(folder)
        yield from (folder + lock for lock in _ECOSYSTEMS[name].shared)
