"""Checkpoints of an attempt that is under way: as its files change, and with its conversation when it is to move."""

import asyncio
import sqlite3
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial

from plait_host_agent.holdings import watching
from plait_host_agent.holdings.copies import Copy
from plait_host_agent.journal import Begun
from plait_host_agent.running import checkpoints
from plait_host_agent.running.progress import Progress
from plait_host_agent.running.steering import Steering
from plait_host_agent.site import Site
from plait_proto.errors import PlaitError
from plait_proto.v1 import host_pb2 as pb

# Each new end of the transcript is a note, which stays until the work is discarded.
_TAIL_SECONDS = 30


class Rolling:
    def __init__(self, site: Site, begun: Begun) -> None:
        self._site, self._begun, self._count = site, begun, 0
        self._turn = asyncio.Lock()

    async def follow(self, copy: Copy) -> None:
        tail, tail_at = "", 0.0
        async with aclosing(watching.snapshots(copy)) as snapshots:
            async for snapshot in snapshots:
                if time.monotonic() - tail_at > _TAIL_SECONDS:
                    tail, tail_at = "", time.monotonic()
                # The last checkpoint decides whether the attempt's work is safe. These only come sooner.
                with suppress(PlaitError, OSError, sqlite3.Error):
                    make = partial(checkpoints.rolled, self._site, self._begun, snapshot=snapshot, tail=tail)
                    tail = (await self._report(make)).item.transcript

    async def pack_when_asked(self, steering: Steering, progress: Progress, pack: Callable[[], Awaitable[str]]) -> None:
        asked = 0
        while True:
            asked = await steering.until(lambda: steering.order.pack > asked and steering.order.pack)  # noqa: B023
            await progress.until_steered(asked)
            try:
                make = partial(checkpoints.packed, self._site, self._begun, conversation=await pack())
                await self._report(make, asked)
            except (PlaitError, OSError, sqlite3.Error):
                with suppress(sqlite3.Error):
                    await self._report(lambda _: pb.Rolled(fault="its files could not be checkpointed"), asked)

    async def _report(self, make: Callable[[int], pb.Rolled], packed: int = 0) -> pb.Rolled:
        async with self._turn:
            self._count += 1
            rolled = await asyncio.to_thread(make, self._count)
            rolled.attempt_id, rolled.fence = self._begun.id, self._begun.fence
            rolled.number, rolled.packed = self._count, packed
            holding = rolled.item if rolled.HasField("item") else None
            self._site.journal.report(pb.Report(work_id=self._begun.work, rolled=rolled), holding)
            return rolled
