"""What the coordinator is told of a running attempt: states, kinds and counts."""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress

from plait_host_agent.changes import Changes
from plait_host_agent.journal import Begun, Journal
from plait_proto.v1 import host_pb2 as pb

_CALM_SECONDS = 1
# Agents that start together are then reported together, and one that ends at once only by its end.
_FIRST_SECONDS = 0.2


class Progress:
    def __init__(self, begun: Begun) -> None:
        self._work = begun.work
        self.state = pb.Running(attempt_id=begun.id, fence=begun.fence)
        self.resumes_at: float | None = None
        self._changed, self._urgent = asyncio.Event(), asyncio.Event()
        self._watchers = Changes()

    def changed(self, urgent: bool = True) -> None:
        self._changed.set()
        self._watchers.wake()
        if urgent:
            self._urgent.set()

    async def until_steered(self, steer: int) -> None:
        await self.until(lambda: self.state.steer >= steer)

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._watchers.wait()

    async def keep_reporting(self, journal: Journal) -> None:
        """Each report is a transaction on the coordinator, so what is not urgent goes at most once a second."""
        await self._calm(_FIRST_SECONDS)
        while True:
            self._changed.clear()
            self._urgent.clear()
            report = pb.Report(work_id=self._work, running=self.state)
            if self.resumes_at:
                report.running.resumes_in = max(0, round(self.resumes_at - time.time()))
            try:
                journal.report(report)
            except sqlite3.Error:  # a full disk is no reason to end the agent, nor to lose its question
                self._changed.set()
            await self._calm(_CALM_SECONDS)
            await self._changed.wait()

    async def _calm(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._urgent.wait()
