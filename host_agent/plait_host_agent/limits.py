"""Limits on each agent's memory, processes and time, kept by one sampler for the whole host.

The kernel's own do not fit: cgroups need delegation, and RLIMIT_AS breaks Node and Go, which reserve far more than they
use. A burst between two samples meets the sandbox's ceiling on tasks, or makes the agent the kernel's first victim.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import psutil

from plait_host_agent import processes
from plait_host_agent.config import LimitsConfig

SAMPLE_SECONDS = 2.0


@dataclass(eq=False)
class Guard:
    marker: str
    limits: LimitsConfig
    waiting: Callable[[], object]  # while it holds, time does not count
    tell: Callable[[str], None]
    reached: str = ""  # why its processes were killed
    _worked: float = 0
    _seen_at: float = field(default_factory=time.monotonic)

    def judge(self, count: int, memory: int) -> str:
        limits, before, self._seen_at = self.limits, self._seen_at, time.monotonic()
        if count and not self.waiting():
            # A longer gap means that this host was frozen or asleep.
            self._worked += min(self._seen_at - before, 5 * SAMPLE_SECONDS)
        if count > limits.processes:
            return _reason(f"{limits.processes} processes", "processes")
        if memory > self.memory:
            return _reason(f"{self.memory / 1e9:.3g} GB of memory", "memory_gb")
        return _reason(f"{limits.minutes:g} minutes", "minutes") if self._worked > 60 * limits.minutes else ""

    @property
    def memory(self) -> float:
        return self.limits.memory_gb * 1e9 if self.limits.memory_gb else _host_memory() / 2


_guards: set[Guard] = set()
_sampler: asyncio.Task[None] | None = None


@asynccontextmanager
async def enforced(
    marker: str, limits: LimitsConfig, waiting: Callable[[], object], tell: Callable[[str], None]
) -> AsyncIterator[Guard]:
    """Within the block, what carries `marker` is killed at a limit, just after `tell` has been given the reason."""
    global _sampler
    _sampler = _sampler or asyncio.create_task(_sample())
    _guards.add(guard := Guard(marker, limits, waiting, tell))
    try:
        yield guard
    finally:
        _guards.remove(guard)
        if not _guards:
            _sampler.cancel()
            _sampler = None


async def _sample() -> None:
    while True:
        await asyncio.sleep(SAMPLE_SECONDS)
        with suppress(OSError, RuntimeError):  # the host may be out of files or threads just now
            for guard, (members, memory) in (await asyncio.to_thread(_measure, list(_guards))).items():
                if guard in _guards and (reason := guard.reached or guard.judge(len(members), memory)):
                    guard.reached = reason
                    guard.tell(reason)
                    processes.kill(members)  # with no grace, in which it would go on growing


def _measure(guards: Collection[Guard]) -> dict[Guard, tuple[list[psutil.Process], int]]:
    found, measured = processes.census(), {}
    for guard in guards:
        # An agent's MCP servers have markers that extend its own.
        members = [each for marker in found if f"{marker}-".startswith(f"{guard.marker}-") for each in found[marker]]
        memory = sum(_memory(each, exact=False) for each in members)
        if memory > guard.memory and len(members) <= guard.limits.processes:
            memory = sum(_memory(each, exact=True) for each in members)
        measured[guard] = members, memory
    return measured


def _memory(process: psutil.Process, exact: bool) -> int:
    """The resident size counts a shared page once for each forked worker. The exact share is slow to read."""
    if exact:
        with suppress(psutil.Error, AttributeError):  # only Linux has it
            return int(process.memory_full_info().pss)
    with suppress(psutil.Error):
        return int(process.memory_info().rss)
    return 0


@cache
def _host_memory() -> int:
    total = int(psutil.virtual_memory().total)
    with suppress(OSError, ValueError):  # a container's own
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def _reason(limit: str, setting: str) -> str:
    return f"it reached the limit of {limit}, which is `limits.{setting}` in its host's config.toml"
