"""What the folders of a work tree held when it was laid out, and what has come or gone since.

Git's search for new files reads every folder, stops at nested repositories and passes over FIFOs in silence. A
folder's change time tells whether it needs reading at all.
"""

import os
import shutil
import stat
import threading
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

# By folder ("" is the root, any other ends in "/"), parents first: its stamp, or 0 when it must be read, and
# its names joined by "/".
Listing = dict[str, tuple[int, str]]

# Threads that scan at once spend longer handing each other the interpreter's lock than scanning.
_one_scan = threading.Lock()


@dataclass
class Drift:
    new: list[str] = field(default_factory=list)  # folders end in "/"
    gone: set[str] = field(default_factory=set)
    unreadable: list[str] = field(default_factory=list)


def within(path: str, places: Container[str]) -> bool:
    """Whether `path` is one of `places` or lies under one."""
    while path and path not in places:
        path = path.rpartition("/")[0]
    return bool(path)


def entries(root: Path, folder: str) -> dict[str, os.DirEntry[str]]:
    """A folder's entries by path, with a "/" after each folder. One that has just vanished has none."""
    try:
        with os.scandir(f"{root}/{folder}") as found:
            return {folder + entry.name + "/" * entry.is_dir(follow_symlinks=False): entry for entry in found}
    except (FileNotFoundError, NotADirectoryError):
        return {}


def _stamp(status: os.stat_result) -> int:
    """With its inode: a folder keeps its change time when its parent is renamed into another's place."""
    return status.st_ctime_ns << 64 | status.st_ino


def record(root: Path, before: Listing, now: int, written: Iterable[str] | None) -> Listing:
    """The folders as they are, given the paths `written` since `before` if those are known.

    `now` is the file system's time: a second change in that tick would not show.
    """
    doubtful = before if written is None else of_paths(written)
    children: dict[str, list[str]] = {}
    for folder in filter(None, before):
        children.setdefault(folder[: folder.rfind("/", 0, -1) + 1], []).append(folder)
    listing: Listing = {}
    queue, prefix = [""], f"{root}/"
    with _one_scan:
        for folder in queue:
            stamp = (folder not in doubtful and before.get(folder, (0,))[0]) or _stamp(os.lstat(prefix + folder))
            if folder in before and before[folder][0] == stamp:
                names = before[folder][1]
                queue += children.get(folder, ())
            else:
                found = entries(root, folder)
                names = "/".join(entry.name for entry in found.values())
                queue += (path for path in found if path.endswith("/"))
            listing[folder] = (stamp if stamp >> 64 < now else 0, names)
    return listing


def of_paths(paths: Iterable[str]) -> Listing:
    """The folders that hold these paths, every one of them to be read."""
    names: dict[str, set[str]] = {"": set()}
    for path in paths:
        folder = ""
        for name in path.split("/"):
            names.setdefault(folder, set()).add(name)
            folder += f"{name}/"
    return {folder: (0, "/".join(held)) for folder, held in names.items()}


def stale(root: Path, listing: Listing) -> list[str]:
    """The folders that may have changed."""
    folders = []
    descriptor = os.open(root, os.O_RDONLY)
    try:
        with _one_scan:
            for folder, (stamp, _) in listing.items():
                try:
                    if _stamp(os.lstat(folder or ".", dir_fd=descriptor)) != stamp:
                        folders.append(folder)
                except OSError:
                    folders.append(folder)
    finally:
        os.close(descriptor)
    return folders


def drift(root: Path, listing: Listing, skip: Iterable[str]) -> Drift:
    result = Drift()
    closed = set(skip)
    for folder in stale(root, listing):
        if within(folder, closed):
            continue
        try:
            found = entries(root, folder)
            if found and not os.access(f"{root}/{folder}", os.X_OK):
                raise PermissionError
        except PermissionError:
            result.unreadable.append(folder)
            closed.add(folder[:-1])
            continue
        known = _known(listing, folder)
        result.new += (path for path, entry in found.items() if path not in known or is_special(entry))
        gone = {path.removesuffix("/") for path in known - found.keys()}
        result.gone |= gone
        closed |= gone
    return result


def is_special(entry: os.DirEntry[str]) -> bool:
    return not (entry.is_symlink() or entry.is_file() or entry.is_dir())


def scrub(root: Path, listing: Listing, since: int, mode: int, vouched: int) -> bool:
    """Remove what is not listed and each file touched since, and give folders `mode`. False if all was in order.

    The files of a folder that has stayed as it was since `vouched` are left for git to look at.
    """
    disturbed, prefix = False, f"{root}/"
    for folder, (stamp, _) in listing.items():
        try:
            status = os.lstat(prefix + folder)  # through no link, since its parents have been scrubbed
        except FileNotFoundError:
            continue
        if status.st_ctime_ns < vouched and _stamp(status) == stamp:
            continue
        if stat.S_IMODE(status.st_mode) != mode:
            (root / folder).chmod(mode)
            disturbed = True
        known, found = _known(listing, folder), entries(root, folder)
        disturbed |= known != found.keys()
        for path, entry in found.items():
            if path not in known or (path[-1] != "/" and entry.stat(follow_symlinks=False).st_ctime_ns >= since):
                remove_tree(root / path)
                disturbed = True
    return disturbed


def _known(listing: Listing, folder: str) -> set[str]:
    paths = (folder + name for name in listing[folder][1].split("/") if name)
    return {f"{path}/" if f"{path}/" in listing else path for path in paths}


def is_folder(path: Path) -> bool:
    """True for a real folder only, not for a symlink to one."""
    return os.path.isdir(path) and not os.path.islink(path)


def remove_tree(path: Path) -> None:
    """Remove a file or folder, also a read-only one. A symlink is removed, never followed."""
    if not is_folder(path):
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if os.path.lexists(path):
        queue = [""]
        for folder in queue:
            (path / folder).chmod(stat.S_IRWXU)
            queue += (child for child in entries(path, folder) if child.endswith("/"))
        shutil.rmtree(path)


def disk_usage(path: Path) -> int:
    total = 0
    queue = [""] if is_folder(path) else []
    for folder in queue:
        with suppress(OSError):
            for child, entry in entries(path, folder).items():
                total += entry.stat(follow_symlinks=False).st_blocks * 512
                if child.endswith("/"):
                    queue.append(child)
    return total
