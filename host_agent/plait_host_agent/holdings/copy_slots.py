"""The folders that hold copies. A folder's name is its state, and a rename is the only change of state.

So a crash at any point leaves nothing to repair, and a second process needs no lock that the first could hold.
"""

import fcntl
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path

from plait_integration.worktrees.listings import disk_usage, is_folder, remove_tree


class State(StrEnum):
    SPARE = "spare"
    RELEASED = "released"
    # Being made or removed while a process holds its lock, and rubbish otherwise.
    BUSY = "busy"


def names(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def slots(folder: Path, state: State) -> list[Path]:
    return [folder / name for name in names(folder) if re.fullmatch(rf"{state}-[0-9a-f]{{16}}", name)]


def make_writable(folder: Path) -> bool:
    """False if it is not a real folder."""
    if not is_folder(folder):
        return False
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        folder.chmod(stat.S_IRWXU)
    return True


def move(slot: Path, state: State) -> Path:
    return slot.rename(_unused(slot.parent, state))


def _unused(folder: Path, state: State) -> Path:
    return folder / f"{state}-{os.urandom(8).hex()}"


@contextmanager
def claim(*candidates: Path) -> Iterator[Path | None]:
    """The first of these that nobody else gets, as a busy slot. It is removed afterwards unless it was moved."""
    for slot in candidates:
        try:
            if not stat.S_ISDIR(slot.lstat().st_mode):
                slot.unlink()
                continue
            make_writable(slot)
            descriptor = os.open(slot, os.O_RDONLY | os.O_NOFOLLOW)
        except FileNotFoundError:
            continue
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                busy = move(slot, State.BUSY)
            except (BlockingIOError, FileNotFoundError):
                continue
            try:
                yield busy
            finally:
                remove_tree(busy)
            return
        finally:
            # Closing is not enough while a child that is being started shares the descriptor.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)
    yield None


@contextmanager
def fresh(folder: Path) -> Iterator[Path]:
    """An empty busy slot, removed afterwards unless it was moved."""
    while True:
        empty = _unused(folder, State.BUSY)
        empty.mkdir(parents=True)
        with claim(empty) as slot:
            if slot:
                yield slot
                return


def prune(folder: Path) -> int:
    """Remove spare, released and half-made copies, never a taken one, from any process. Returns the bytes freed."""
    freed = 0
    for state in State:
        for candidate in slots(folder, state):
            with claim(candidate) as slot:
                freed += disk_usage(slot) if slot else 0
    return freed
