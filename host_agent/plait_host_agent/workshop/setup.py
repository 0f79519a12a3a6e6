"""Setting a copy up. Of those with the same inputs one goes first, so that the rest find its downloads and folders."""

import os
import re
import time
from dataclasses import replace

from plait_host_agent.holdings.copies import Copy, remove_tree
from plait_host_agent.workshop import cache
from plait_host_agent.workshop.commands import TIMED_OUT, Bench, Done, in_thread
from plait_host_agent.workshop.turns import turn
from plait_integration.snapshots.rules import is_junk
from plait_proto.project_file import SETUP
from plait_proto.v1 import host_pb2 as pb

# These begin by deleting what is installed.
_FROM_SCRATCH = re.compile(r"\bnpm (ci|clean-install)\b")


async def run(bench: Bench, assignment: pb.Assignment | None) -> Done:
    """Until it has passed, the copy's snapshots hold none of its changes. With no assignment, nothing is cached."""
    command, began = bench.project.setup or "", time.monotonic()
    bench.copy.begin_setup()
    done = await (_cached(bench, command, assignment) if assignment else bench.run(SETUP, command))
    if not done.failed:
        await in_thread(bench.copy.end_setup)
    return replace(done, seconds=time.monotonic() - began)


async def _cached(bench: Bench, command: str, assignment: pb.Assignment) -> Done:
    copy, budget = bench.copy, int(bench.equipment.config.host.setup_cache_gb * 1e9)
    key = await in_thread(cache.key, copy, bench.project, assignment.guest, bench.confined)
    entry, before = cache.Entry(bench.equipment.folders.setups / key), await in_thread(copy.new)
    first = turn("setup", key)
    if first.locked():
        bench.transcript.write("notice", "Waiting for another copy's setup, which has the same inputs.")
    async with first:
        if not (first.completed or entry.path.exists()):
            done = await bench.run(SETUP, command)
            # Only from files that no agent has written: setup can run any of them.
            if not done.failed and copy.laid == assignment.base.commit:
                made = await in_thread(_made, copy, before)
                unwanted = ("node_modules",) if _FROM_SCRATCH.search(command) else ()
                wanted = [path for path in made if not (is_junk(path) or path.endswith(unwanted))]
                await in_thread(entry.save, copy, wanted, budget)
            first.completed = True
            return done
    try:
        expected = await in_thread(entry.restore, copy)
    except (OSError, ValueError):
        expected = []
        await in_thread(_undo, copy, before)
    if not expected:
        return await bench.run(SETUP, command)
    bench.transcript.write("notice", "Its dependencies were restored from the setup cache.")
    done = await bench.run(SETUP, command)
    worked = not done.failed and all(os.path.lexists(copy.path / path) for path in expected)
    if worked or done.reason == TIMED_OUT or bench.exceeded:
        return done
    bench.transcript.write("notice", "Setup did not do its work on top of the cache, so it runs again without it.")
    await in_thread(_undo, copy, before)
    done = await bench.run(SETUP, command)
    if not done.failed and copy.laid == assignment.base.commit:
        await in_thread(cache.forget, entry.path)
        await in_thread(entry.save, copy, [], budget)
    return done


def _made(copy: Copy, before: set[str]) -> list[str]:
    return sorted(copy.new() - before)


def _undo(copy: Copy, before: set[str]) -> None:
    for path in _made(copy, before):
        remove_tree(copy.path / path)
