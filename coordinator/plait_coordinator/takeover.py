"""Handing files to a person on a host, and taking back what they did: a conflict, an agent's copy or the result."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

from plait_coordinator.bus import Bus
from plait_coordinator.projects import Projects
from plait_coordinator.relay import Relay
from plait_coordinator.rules import editing, exchange, queries
from plait_coordinator.rules.work import Editing, ItemId, Status, Work
from plait_coordinator.works import Works
from plait_proto.errors import Kind, PlaitError, refused
from plait_proto.ids import HostId
from plait_proto.v1 import host_pb2 as pb


class Takeover:
    def __init__(self, works: Works, projects: Projects, relay: Relay, bus: Bus) -> None:
        self._works, self._projects, self._relay, self._bus = works, projects, relay, bus

    async def deliver(self, work: Work, item: ItemId, host: HostId) -> None:
        """Returns once the host holds the item."""

        def arrived(work: Work) -> bool:
            queries.require_open(work)
            if host in work.items[item].holders:
                return True
            fleet = self._projects.fleet(work.project)
            if why := exchange.hopeless(work, host, [item], fleet) or exchange.delay(work, host, [item], fleet):
                raise PlaitError(f"That cannot be brought to {fleet[host].name} now: {why}.", kind=Kind.UNAVAILABLE)
            return False

        queries.require_open(work)
        if host not in work.items[item].holders:
            await asyncio.to_thread(self._works.deliver, work.id, item, host)
        await self.until(work.id, arrived)

    async def open_conflict(self, id: str, host: HostId) -> str:
        """A folder on the host that holds the conflict, markers and all."""
        work = await asyncio.to_thread(self._works.open_by_hand, id, host)
        conflict = work.items[work.round.opened[host]]
        await self.deliver(work, conflict.id, host)
        query = pb.Query(project_id=work.project, work_id=work.id, open_conflict=conflict.message())
        return (await self._relay.read(host, query)).decode()

    async def close_conflict(self, id: str, host: HostId) -> Work:
        work = await asyncio.to_thread(self._works.get, id)
        if not (conflict := work.round.opened.get(host)):
            raise refused("No conflict is open on this host.", "Run `plait resolve --by-hand` first.")
        query = pb.Query(project_id=work.project, work_id=work.id, close_conflict=work.items[conflict].message())
        resolution = pb.Item.FromString(await self._relay.read(host, query))
        return await asyncio.to_thread(self._works.add_resolution, id, conflict, resolution, host)

    async def open_copy(self, id: str, agent: str, host: HostId) -> pb.Opened:
        """Returns once nothing of the agent runs in it."""
        turn = editing.opened(await asyncio.to_thread(self._works.begin_editing, id, agent, host), agent, host)

        def at_rest(work: Work) -> bool:
            found = work.round.attempt(turn.copy_id)
            if host not in self._relay.connections:
                raise PlaitError("This host is not connected.", "Run `plait up`.", Kind.UNAVAILABLE)
            return not found or found[1].released or (found[1].status is Status.PAUSED and not found[1].resumes_at)

        work = await self.until(id, at_rest)
        if (found := work.round.attempt(turn.copy_id)) and found[1].released:
            work = await asyncio.to_thread(self._works.begin_editing, id, agent, host)
            turn = editing.opened(work, agent, host)
        for item in (turn.start, turn.source):
            if item and item in work.items:
                await self.deliver(work, item, host)
        query = pb.Query(project_id=work.project, work_id=work.id, open_copy=_edit(work, turn))
        return pb.Opened.FromString(await self._relay.read(host, query))

    async def close_copy(self, id: str, agent: str, host: HostId, person: str) -> tuple[int, bool]:
        """How many files the person changed, and whether that became part of the work."""
        work = await asyncio.to_thread(self._works.get, id)
        turn = editing.opened(work, agent, host)
        counts = editing.counts(work, agent, turn)
        edit = _edit(work, turn)
        edit.person, edit.item_id, edit.keep_copy = person, turn.item, not counts
        query = pb.Query(project_id=work.project, work_id=work.id, close_copy=edit)
        edited = pb.Edited.FromString(await self._relay.read(host, query))
        await asyncio.to_thread(self._works.end_editing, id, agent, host, person, edited)
        return edited.edited, counts

    async def until(self, id: str, condition: Callable[[Work], bool]) -> Work:
        async with aclosing(self._bus.changes(id)) as changes:
            async for _ in changes:
                work = await asyncio.to_thread(self._works.get, id)
                if await asyncio.to_thread(condition, work):
                    return work
        raise PlaitError("The coordinator is shutting down.", kind=Kind.UNAVAILABLE)


def _edit(work: Work, turn: Editing) -> pb.Edit:
    source = work.items[turn.source].message() if turn.source and turn.source in work.items else None
    return pb.Edit(copy_id=turn.copy_id, start=work.commit(turn.start) or "", source=source)
