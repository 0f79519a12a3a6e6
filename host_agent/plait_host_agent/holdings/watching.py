"""Snapshots of a copy while its agent works."""

import asyncio
import os
import time
from collections.abc import AsyncGenerator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import structlog

from plait_host_agent.holdings.copies import Copy
from plait_host_agent.holdings.writes import Writes
from plait_integration.snapshots.capture import READ_BY_GIT
from plait_integration.snapshots.snapshot import Snapshot, Trail
from plait_integration.worktrees.listings import is_folder
from plait_proto.errors import PlaitError

START_SECONDS = 0.5
# Snapshots may take this share of the time, and so many seconds more in a burst.
SHARE, BURST_SECONDS = 0.15, 1.5
# Systems drop events in silence, so every file is looked at now and then: after so many times what that takes.
AFTER_WRITES, UNWATCHED, IDLE = 50, 200, 3000
LEAST_SECONDS = 0.02
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.1, 60
log = structlog.get_logger()


async def snapshots(copy: Copy) -> AsyncGenerator[Snapshot, None]:
    """A snapshot whenever the files differ from the last one, or at first from what the copy was handed over with.

    Closing does not wait. A snapshot under way only reads the copy, under a name that recycling takes away.
    """
    await asyncio.sleep(START_SECONDS)
    # Not the loop's own threads, which are few and do the work that someone waits on.
    thread = ThreadPoolExecutor(1, "snapshots")
    try:
        with closing(Writes(copy.path)) as writes:
            changes = _changes(copy, writes)
            while snapshot := await asyncio.get_running_loop().run_in_executor(thread, next, changes, None):
                yield snapshot
    finally:
        thread.shutdown(wait=False)


def _changes(copy: Copy, writes: Writes) -> Iterator[Snapshot]:
    trail: Trail | None = None
    written: set[str] = {""}
    retry, rested_at, full_at = _FIRST_RETRY_SECONDS, 0.0, 0.0
    full_seconds = LEAST_SECONDS
    while not writes.closed.is_set():
        began, snapshot = time.monotonic(), None
        try:
            trail = trail or copy.trail()
            before = trail.tree
            written |= writes.cover(trail.folders)
            full = "" in written or trail.suspects is None or began >= full_at or not writes.can_cover(trail.folders)
            trail.suspects = None if full else written.union(trail.suspects or ())
            looked = time.monotonic()
            snapshot = copy.snapshot(trail=trail)
        except Exception as error:  # mostly, files changed under it
            if retry == _FIRST_RETRY_SECONDS and not isinstance(error, PlaitError | OSError):
                log.exception("a rolling snapshot broke", copy=copy.id)
            full_at, retry = time.monotonic() + retry, min(2 * retry, _LAST_RETRY_SECONDS)
        now = time.monotonic()
        rested_at = max(rested_at, began - BURST_SECONDS / SHARE) + (now - began) / SHARE
        due = full_at
        if trail and snapshot:
            retry, written = _FIRST_RETRY_SECONDS, set()
            watchable = writes.can_cover(trail.folders)
            if full:
                full_seconds = max(now - looked, LEAST_SECONDS)
                full_at = now + full_seconds * (IDLE if watchable else UNWATCHED)
            else:
                full_at = min(full_at, now + full_seconds * AFTER_WRITES)
            due = now if watchable and not writes.covers(trail.folders) else full_at
            if snapshot.tree != before:
                yield snapshot
        writes.closed.wait(rested_at - time.monotonic())
        written |= _await_writes(copy, writes, trail.ignored if trail else set(), due)


def _await_writes(copy: Copy, writes: Writes, ignored: set[str], until: float) -> set[str]:
    while True:
        written = {path for path in writes.take(until - time.monotonic()) if _counts(copy, path, ignored)}
        if written or writes.closed.is_set() or time.monotonic() >= until:
            return written


def _counts(copy: Copy, path: str, ignored: set[str]) -> bool:
    names = path.split("/")
    if ".git" in names or any("/".join(names[:depth]) + "/" in ignored for depth in range(1, len(names))):
        return False
    if os.path.basename(path) in READ_BY_GIT or not (path in ignored or f"{path}/" in ignored):
        return True
    # A pattern can ignore a folder and not a file of the same name.
    return path + "/" * is_folder(copy.path / path) not in ignored
