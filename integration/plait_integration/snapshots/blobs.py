"""Storing a work tree's files as blobs, so that line endings and keywords never make a change by themselves."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from plait_integration.git import Git, GitError, readable
from plait_integration.store import MOST_LOOSE, copy_objects
from plait_integration.worktrees.entries import blob_id, configured, quoted, small_blobs

BIG = 16 << 20
# Git streams a big file into a pack. Compressing it would take ten times as long as writing it.
_SETTINGS = {"core.bigFileThreshold": str(BIG), "pack.compression": "0", "core.safecrlf": "false"}
_TRIES = 3


def store(git: Git, scratch: Path, files: Mapping[str, str | None], like: str) -> dict[str, str]:
    """Blob ids for files, given with the ids that they had. A file that vanishes meanwhile is left out."""
    git = configured(git, _SETTINGS)
    ids: dict[str, str] = {}
    raw: dict[str, str] = {}
    verbatim: dict[str, Path] = {}
    ordinary: dict[str, Path] = {}
    for path, old in files.items():
        file = git.cwd / path
        with suppress(FileNotFoundError, NotADirectoryError):
            if old:
                raw[path] = blob_id(file, like)
            if old and raw[path] == old:
                ids[path] = old
            elif file.is_symlink():
                target = scratch / f"link-{len(verbatim)}"
                target.write_bytes(os.readlink(bytes(file)))
                verbatim[path] = target
            elif not _is_big_binary(file):
                ordinary[path] = Path(path)
            elif git.succeeds("cat-file", "-e", id := raw.get(path) or blob_id(file, like)):
                ids[path] = id
            else:
                verbatim[path] = file
    ids |= _write(git, ordinary) if len(ordinary) < MOST_LOOSE else _write_many(git, scratch, ordinary)

    converted = {path: old for path in ordinary if (old := files[path]) and ids.get(path, old) not in (old, raw[path])}
    blobs = small_blobs(git, converted.values(), BIG)
    for path, old in converted.items():
        # Git's conversion does not lead back to a blob that was committed without it.
        blob = blobs.get(old, b"")
        if b"\r\n" in blob or b"$Id:" in blob:
            checked_out = git.run("cat-file", "--filters", f"--path={path}", old).stdout
            if git.text("hash-object", "--stdin", "--no-filters", input=checked_out) == raw[path]:
                ids[path] = old
            elif b"\r\n" in blob:
                verbatim[path] = git.cwd / path
    return ids | _write(git, verbatim, "--no-filters")


def _is_big_binary(file: Path) -> bool:
    """Git would load such a file whole, only to find that it has no line endings to convert."""
    if file.stat().st_size <= BIG:
        return False
    with file.open("rb") as stream:
        return b"\0" in stream.read(8000)


def _write_many(git: Git, scratch: Path, sources: Mapping[str, Path]) -> dict[str, str]:
    """Git syncs each loose object to the disk. So they are written aside, and only what enters the store is synced."""
    for folder in "info", "pack":
        (scratch / "objects" / folder).mkdir(parents=True, exist_ok=True)
    (scratch / "objects/info/alternates").write_bytes(bytes(Path(git.env["GIT_DIR"], "objects")))
    aside = configured(git.having(GIT_OBJECT_DIRECTORY=scratch / "objects"), {"core.fsync": "none"})
    ids = _write(aside, sources)
    copy_objects(aside, git, scratch, ids.values(), "--local", "--window=0", "--compression=1")
    return ids


def _write(git: Git, sources: Mapping[str, Path], *flags: str) -> dict[str, str]:
    ids: dict[str, str] = {}
    waiting, failures = list(sources), 0
    while waiting:
        lines = b"".join(quoted(sources[path]) for path in waiting)
        done = git.run("hash-object", "-w", "--stdin-paths", *flags, input=lines, ok=range(-64, 256))
        written = done.stdout.decode().split()
        ids.update(zip(waiting, written, strict=False))
        # A running agent may delete or cut short a file while git reads it.
        stopped = waiting[len(written) :]
        waiting = [path for path in stopped if os.path.isfile(git.cwd / sources[path])]
        failures += len(waiting) == len(stopped)
        if waiting and failures == _TRIES:
            name = readable(os.fsencode(waiting[0]))
            raise GitError(f"{name} could not be stored: {readable(done.stderr[-2000:]).strip()}")
    return ids
