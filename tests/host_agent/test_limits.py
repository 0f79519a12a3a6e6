"""Every script here is bounded, so that a broken limit fails a test and harms nothing."""

import asyncio
import sys
import uuid

import pytest

from plait_host_agent import limits, processes
from plait_host_agent.config import LimitsConfig

HOG = f"{sys.executable} -Ic 'import time; held = b\"x\" * 80_000_000; time.sleep(30)'"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SAMPLE_SECONDS", 0.05)

    async def run(script, waiting=False, suffix="", **settings):
        marker, env = uuid.uuid4().hex, {"PATH": "/usr/bin:/bin"}
        started = processes.spawn(
            ["sh", "-c", script], cwd=tmp_path, env=env, marker=marker + suffix, stdout=len, stderr=len
        )
        async with limits.enforced(marker, LimitsConfig(**settings), lambda: waiting, len) as guard, started as child:
            return await child.wait(), guard.reached

    return run


@pytest.mark.parametrize("by_limit", {processes._MARK_BY_LIMIT, False})
async def test_only_the_one_that_reaches_a_limit_is_killed_and_told_the_setting(run, monkeypatch, by_limit):
    monkeypatch.setattr(processes, "_MARK_BY_LIMIT", by_limit)
    orphans = f"for _ in 1 2 3 4 5 6; do ({sys.executable} -ISc 'import os,time; os.setsid(); time.sleep(30)' &); done"
    memory, count, time, modest = await asyncio.gather(
        run(HOG, memory_gb=0.05, suffix="-mcp-docs-0"),
        run(f"{orphans}; sleep 30", processes=6),
        run("sleep 30", minutes=0.002),
        run("sleep 0.5", memory_gb=0.05, processes=6),
    )
    assert memory[0] == count[0] == time[0] == -9 and modest == (0, "")
    assert "0.05 GB of memory, which is `limits.memory_gb`" in memory[1]
    assert "6 processes, which is `limits.processes`" in count[1]
    assert "0.002 minutes, which is `limits.minutes`" in time[1]


async def test_time_spent_waiting_for_a_person_does_not_count(run):
    assert await run("sleep 0.4", waiting=True, minutes=0.001) == (0, "")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a process's share")
async def test_memory_that_is_shared_or_only_reserved_does_not_add_up(run):
    script = (
        "import mmap, os, time; a = mmap.mmap(-1, 1 << 29); b = b'x' * 40_000_000; os.fork(); os.fork(); time.sleep(.5)"
    )
    assert await run(f'{sys.executable} -ISc "{script}"', memory_gb=0.12) == (0, "")
