"""Files in Git LFS. Plait copies content that the member already has; it never runs git-lfs or fetches."""

import hashlib
import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from plait_integration.git import Git
from plait_integration.worktrees.entries import EXECUTABLE, SYMLINK, Entry, joined, small_blobs, staged

POINTER_LIMIT = 1024
_POINTER = re.compile(rb"version https://\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\nsize (\d+)\n")


class Placed(NamedTuple):
    """A pointer's entry, and the file that stands for it."""

    mode: str
    id: str
    signature: str
    real: bool


def is_pointer(blob: bytes) -> bool:
    return bool(_POINTER.match(blob))


def is_content(path: Path, pointer: bytes) -> bool:
    """Whether the file is the one that `pointer` names."""
    match = _POINTER.match(pointer)
    if not match or path.stat().st_size != int(match[2]):
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == match[1].decode()


def signature(path: Path) -> str:
    try:
        status = path.lstat()
    except OSError:
        return ""
    return f"{status.st_mode} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def place(git: Git, objects: Path | None, before: dict[str, Placed]) -> dict[str, Placed]:
    """Put real content from `objects` in place of the work tree's pointers, and tell git to look away from them."""
    tracked = {path: entry for path, entry in staged(git, ":(attr:filter=lfs)").items() if entry.mode != SYMLINK}
    blobs = small_blobs(git, (entry.id for entry in tracked.values()), POINTER_LIMIT)
    placed = {}
    for path, entry in tracked.items():
        old = before.get(path)
        if old and old.real and old.signature == signature(git.cwd / path):
            placed[path] = old
        elif is_pointer(pointer := blobs.get(entry.id, b"")):
            placed[path] = _write(git.cwd / path, entry, pointer, objects)
    git.run("update-index", "--skip-worktree", "-z", "--stdin", input=joined(placed))
    return placed


def _write(path: Path, entry: Entry, pointer: bytes, objects: Path | None) -> Placed:
    match = _POINTER.match(pointer)
    assert match
    digest = match[1].decode()
    source = objects and objects / digest[:2] / digest[2:4] / digest
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.touch(0o777 if entry.mode == EXECUTABLE else 0o666)
    real = False
    if source and source.is_file() and source.stat().st_size == int(match[2]):
        shutil.copyfile(source, path)
        real = True
    else:
        path.write_bytes(pointer)
    # An earlier time makes an edit show, even one in the same tick of the clock.
    earlier = path.stat().st_mtime - 2
    os.utime(path, (earlier, earlier))
    return Placed(*entry, signature(path), real)
