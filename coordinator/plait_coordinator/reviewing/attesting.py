"""A work's evidence, which a host that holds the work completes and signs. It only passes through here."""

import asyncio
from contextlib import suppress

from plait_coordinator.ledger import PAGE
from plait_coordinator.relay import Relay
from plait_coordinator.rules.model.item import Item
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import rights
from plait_coordinator.rules.shown import evidence
from plait_coordinator.transactions import State
from plait_coordinator.working.changing import Changing
from plait_coordinator.working.reading import Reader
from plait_proto.errors import refused
from plait_proto.evidence.record import Record
from plait_proto.ids import HostId, ItemId
from plait_proto.v1 import host_pb2 as pb

_CATCH_UP_SECONDS = 15
_MOST_SENT = 100 << 20  # under the limit on a message, which would end the host's connection


class Attesting(Changing):
    def __init__(self, state: State, relay: Relay, reader: Reader) -> None:
        super().__init__(state)
        self._relay, self._reader = relay, reader

    async def evidence(self, id: str) -> bytes:
        work, record = await asyncio.to_thread(self._record, id)
        sent = (await asyncio.to_thread(record.model_dump_json, exclude_none=True)).encode()
        if len(sent) > _MOST_SENT:
            raise refused(f"This work's record takes {len(sent) >> 20} MiB, and the limit is {_MOST_SENT >> 20}.")
        needed, wanted = evidence.sources(work, record)
        # What a keeper lacks is on its way to it, if a holder is online.
        coming = [item.id for item in (*needed, *wanted) if any(host in self._relay for host in item.holders)]
        if keepers := [host for host in work.keepers if host in self._relay]:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CATCH_UP_SECONDS):
                    work = await self.until(id, lambda now: now.discarded or _held(now, keepers, coming))
        signers = _signers(work, needed, wanted)
        return await self._reader.read(work, signers, pb.Query(attest=pb.Attest(record=sent)))

    def _record(self, id: str) -> tuple[Work, Record]:
        with self._state.reading() as records:
            rights.require_code(self._me, (work := records.work(id)).project)
            if work.discarded:
                raise refused(
                    f"The work {id} was {'closed' if work.closed else 'discarded'}, and its hosts have deleted the"
                    " prompts and changes that evidence is made from.",
                    f"Files written before then stay good. What people decided is still in `plait audit --work {id}`.",
                )
            deeds = page = records.deeds(None, work.id, None, PAGE)
            while len(page) == PAGE:
                deeds = deeds + (page := records.deeds(page[-1].cursor, work.id, None, PAGE))
        return work, evidence.record(work, reversed(deeds), self._state.clock())


def _held(work: Work, hosts: list[HostId], items: list[ItemId]) -> bool:
    return any(all(host in work.items[id].holders for id in items if id in work.items) for host in hosts)


def _signers(work: Work, needed: list[Item], wanted: list[Item]) -> list[HostId]:
    """Those that lack least come first. Among equals it is always the same one, so that a fingerprint keeps working."""

    def lacks(host: HostId) -> list[int]:
        return [sum(host not in work.items.get(item.id, item).holders for item in some) for some in (needed, wanted)]

    return sorted(work.keepers or [work.origin], key=lambda host: (lacks(host), host != work.origin, host))
