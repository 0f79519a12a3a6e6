"""Reports that arrive while others are being stored share the next transaction."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from plait_coordinator.hosts import Hosts, Reports
from plait_coordinator.store.database import DatabaseAway
from plait_proto.ids import HostId
from plait_proto.v1 import host_pb2 as pb

_MOST_HOSTS = 50  # in one transaction, for which people's commands wait
_GATHER_SECONDS = 0.05


class Reporting:
    def __init__(self, hosts: Hosts) -> None:
        self._hosts, self._turn = hosts, asyncio.Lock()
        self._next: tuple[list[Reports], asyncio.Task[bool]] | None = None
        self._urgent, self._crowded = asyncio.Event(), False

    async def store(self, host: HostId, batch: Sequence[pb.Report]) -> None:
        if not self._next or len(self._next[0]) == _MOST_HOSTS:
            self._next = (group := list[Reports]()), asyncio.create_task(self._store(group))
            # Its hosts may all have gone by the time it fails, and then nobody takes the error.
            self._next[1].add_done_callback(lambda task: task.cancelled() or task.exception())
        group, stored = self._next
        group.append((host, batch))
        if not all(report.HasField("running") for report in batch) or len(group) == _MOST_HOSTS:
            self._urgent.set()
        if not await asyncio.shield(stored):
            # Each by itself, so that only the host at fault gets the error.
            await asyncio.to_thread(self._hosts.reported, host, batch)

    async def _store(self, group: list[Reports]) -> bool:
        async with self._turn:
            # Where hosts report all the time, a transaction for each few would take all the time that there is.
            if self._crowded:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_GATHER_SECONDS):
                        await self._urgent.wait()
            if self._next and self._next[0] is group:
                self._next = None
                self._urgent.clear()
            self._crowded = len(group) > 1
            try:
                await asyncio.to_thread(self._hosts.all_reported, group)
            except DatabaseAway:
                raise
            except Exception:
                return False
            return True
