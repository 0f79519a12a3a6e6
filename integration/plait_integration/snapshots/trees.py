"""A commit's tree with some files changed. Through an index, this would cost as much as the repository is large."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from plait_integration.git import Git
from plait_integration.store import Store, write_object
from plait_integration.worktrees.entries import Entry, fields
from plait_integration.worktrees.listings import of_paths

_FOLDER = "40000"


def changed(git: Git, base: str, changes: Mapping[str, Entry | None]) -> str:
    """Store the tree of `base` with these entries. None deletes a file."""
    if not changes:
        return git.text("rev-parse", f"{base}^{{tree}}")
    folders = sorted(of_paths(changes), reverse=True)  # each before its parent
    held: defaultdict[str, dict[str, Entry | None]] = defaultdict(dict)

    def put(path: str, entry: Entry | None) -> None:
        folder, slash, name = path.rpartition("/")
        held[folder + slash][name] = entry

    for line in fields(git.on_paths("ls-tree", "-z", "-t", base, paths=(os.fsencode(f"./{f}") for f in folders))):
        head, _, path = line.partition("\t")
        mode, _, id = head.split()
        put(path, Entry(mode.lstrip("0"), id))
    for path, entry in changes.items():
        put(path, entry)

    git_dir = Path(git.env["GIT_DIR"])
    for folder in folders[:-1]:
        if not changes.get(folder[:-1]):  # or a file has taken its place
            content = _encoded(held[folder])
            put(folder[:-1], Entry(_FOLDER, write_object(git_dir, "tree", content, base)) if content else None)
    return write_object(git_dir, "tree", _encoded(held[""]), base)


def picked(store: Store, base: str, source: str, paths: Iterable[bytes]) -> str:
    """The tree of `base`, with these files as `source` has or lacks them."""
    wanted = list(paths)
    changes: dict[str, Entry | None] = dict.fromkeys(map(os.fsdecode, wanted))
    for line in fields(store.git.on_paths("ls-tree", "-r", "-z", source, paths=wanted)):
        head, _, path = line.partition("\t")
        changes[path] = Entry(*head.split()[::2])
    return changed(store.git, base, changes)


def _encoded(entries: Mapping[str, Entry | None]) -> bytes:
    named = [(os.fsencode(name), entry) for name, entry in entries.items() if entry]
    named.sort(key=lambda each: each[0] + b"/" * (each[1].mode == _FOLDER))
    return b"".join(b"%b %b\0%b" % (entry.mode.encode(), name, bytes.fromhex(entry.id)) for name, entry in named)
