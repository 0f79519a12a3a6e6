"""Reports that arrive while others are being stored share the next transaction."""

import asyncio
from collections.abc import Sequence

from plait_coordinator.batching import Batches
from plait_coordinator.hosts import Hosts, Reports
from plait_coordinator.store.database import DatabaseAway
from plait_proto.ids import HostId
from plait_proto.v1 import host_pb2 as pb

_MOST_HOSTS = 50  # in one transaction, for which people's commands wait
_GATHER_SECONDS = 0.05


class Reporting:
    def __init__(self, hosts: Hosts) -> None:
        self._hosts, self._batches = hosts, Batches(self._stored, _MOST_HOSTS, _GATHER_SECONDS)

    async def store(self, host: HostId, batch: Sequence[pb.Report]) -> None:
        if not await self._batches.join((host, batch), urgent=not all(each.HasField("running") for each in batch)):
            # Each by itself, so that only the host at fault gets the error.
            await asyncio.to_thread(self._hosts.reported, host, batch)

    def _stored(self, group: list[Reports]) -> bool:
        try:
            self._hosts.all_reported(group)
        except DatabaseAway:
            raise
        except Exception:
            return False
        return True
