"""Submodules in a copy: plain files from the member's checkout, each set watched through an index of its own."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from plait_integration.git import Git
from plait_integration.worktrees.entries import SUBMODULE, Entry, blob_id, fields, staged
from plait_integration.worktrees.listings import is_folder, remove_tree


def among(entries: dict[str, Entry]) -> dict[str, str]:
    return {path: entry.id for path, entry in entries.items() if entry.mode == SUBMODULE}


def place(git: Git, state: Path, modules: dict[str, str], source: Path | None, prefix: str = "") -> Iterator[str]:
    """Fill the submodules' folders from the checkout at `source`. Yields those whose commit is not there."""
    for name, commit in modules.items():
        path = prefix + name
        inner, index = _inside(git, state, path)
        inner.cwd.mkdir(parents=True, exist_ok=True)
        if source and _read(inner, source / path, "--reset", "-u", commit):
            yield from place(git, state, among(staged(inner)), source, f"{path}/")
        else:
            index.unlink(missing_ok=True)
            remove_tree(inner.cwd)
            inner.cwd.mkdir()
            yield path


def edited(git: Git, state: Path, scratch: Path, modules: dict[str, str], prefix: str = "") -> Iterator[str]:
    """The paths in these submodules that differ from the recorded commits."""
    for name, commit in modules.items():
        path = prefix + name
        inner, index = _inside(git, state, path)
        if not is_folder(inner.cwd):
            continue
        if not index.exists():
            if not set(os.listdir(inner.cwd)) - {".git"}:
                continue
            # Fetching a submodule that was left empty is no edit.
            inner, _ = _inside(git, scratch, path)
            if not _read(inner, inner.cwd, commit):
                yield path
                continue
        tracked = staged(inner)
        for file in fields(inner.run("ls-files", "-z", "--modified", "--others", "--exclude-standard").stdout):
            if file not in tracked or not _holds(inner.cwd / file, tracked[file].id):
                yield f"{path}/{file}"
        yield from edited(git, state, scratch, among(tracked), f"{path}/")


def _holds(file: Path, id: str) -> bool:
    return (file.is_symlink() or (file.is_file() and os.access(file, os.R_OK))) and blob_id(file, id) == id


def _inside(git: Git, state: Path, path: str) -> tuple[Git, Path]:
    index = state / f"index-{hashlib.sha256(os.fsencode(path)).hexdigest()[:24]}"
    return replace(git, cwd=git.cwd / path).having(GIT_WORK_TREE=git.cwd / path, GIT_INDEX_FILE=index), index


def _read(git: Git, repository: Path, *args: str) -> bool:
    """`read-tree` with the objects of the repository at that folder, and nothing else of it."""
    git_dir = repository / ".git"
    if git_dir.is_file():
        git_dir = repository / os.fsdecode(git_dir.read_bytes()).removeprefix("gitdir: ").rstrip("\n")
    objects = git_dir / "objects"
    return os.path.isdir(objects) and git.having(GIT_OBJECT_DIRECTORY=objects).succeeds("read-tree", *args)
