"""Handing files to a person on a host, and taking back what they did: a conflict, an agent's copy or the result."""

import asyncio

from plait_coordinator.rules.hosts import exchange
from plait_coordinator.rules.model.attempt import Editing, Status
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import editing, queries
from plait_coordinator.team.projects import Projects
from plait_coordinator.working.reading import Reader
from plait_coordinator.working.works import Works
from plait_proto.errors import Kind, PlaitError, refused
from plait_proto.ids import HostId, ItemId
from plait_proto.v1 import host_pb2 as pb


class Takeover:
    def __init__(self, works: Works, projects: Projects, reader: Reader) -> None:
        self._works, self._projects, self._reader = works, projects, reader

    async def deliver(self, work: Work, item: ItemId, host: HostId) -> None:
        """Returns once the host holds the item."""

        def arrived(work: Work) -> bool:
            queries.require_open(work)
            if item not in work.items:
                raise refused("A newer checkpoint has taken the place of that one.", "Try again.")
            if host in work.items[item].holders:
                return True
            fleet = self._projects.fleet(work.project)
            checks = exchange.hopeless, exchange.distrust, exchange.delay
            if why := next(filter(None, (check(work, host, [item], fleet) for check in checks)), None):
                raise PlaitError(f"That cannot be brought to {fleet[host].name} now: {why}.", kind=Kind.UNAVAILABLE)
            return False

        await asyncio.to_thread(self._works.deliver, work, item, host)
        await self._works.until(work.id, arrived)

    async def open_conflict(self, id: str, host: HostId) -> str:
        """A folder on the host that holds the conflict, markers and all."""
        work = await asyncio.to_thread(self._works.open_by_hand, id, host)
        conflict = work.items[work.round.opened[host]]
        await self.deliver(work, conflict.id, host)
        query = pb.Query(open_conflict=conflict.message())
        return (await self._reader.read(work, [host], query)).decode()

    async def close_conflict(self, id: str, host: HostId) -> Work:
        work = await asyncio.to_thread(self._works.driven_at, id, host)
        if not (conflict := work.round.opened.get(host)):
            raise refused("No conflict is open on this host.", "Run `plait resolve --by-hand` first.")
        query = pb.Query(close_conflict=work.items[conflict].message())
        resolution = pb.Item.FromString(await self._reader.read(work, [host], query))
        return await asyncio.to_thread(self._works.add_resolution, id, conflict, resolution, host)

    async def open_copy(self, id: str, agent: str, host: HostId) -> pb.Opened:
        """Returns once nothing of the agent runs in it."""
        turn = editing.opened(await asyncio.to_thread(self._works.begin_editing, id, agent, host), agent, host)

        def at_rest(work: Work) -> bool:
            found = work.round.attempt(turn.copy_id)
            if not self._projects.fleet(work.project)[host].online:
                raise PlaitError("This host is not connected.", "Run `plait up`.", Kind.UNAVAILABLE)
            return not found or found[1].released or (found[1].status is Status.PAUSED and not found[1].resumes_at)

        work = await self._works.until(id, at_rest)
        if (found := work.round.attempt(turn.copy_id)) and found[1].released:
            work = await asyncio.to_thread(self._works.begin_editing, id, agent, host)
            turn = editing.opened(work, agent, host)
        for item in (turn.start, turn.source):
            if item and item in work.items:
                await self.deliver(work, item, host)
        query = pb.Query(open_copy=_edit(work, turn))
        return pb.Opened.FromString(await self._reader.read(work, [host], query))

    async def close_copy(self, id: str, agent: str, host: HostId, person: str) -> tuple[int, bool]:
        """How many files the person changed, and whether that became part of the work."""
        work = await asyncio.to_thread(self._works.driven_at, id, host)
        turn = editing.opened(work, agent, host)
        counts = editing.counts(work, agent, turn)
        edit = _edit(work, turn)
        edit.person, edit.item_id, edit.keep_copy = person, turn.item, not counts
        query = pb.Query(close_copy=edit)
        edited = pb.Edited.FromString(await self._reader.read(work, [host], query))
        await asyncio.to_thread(self._works.end_editing, id, agent, host, person, edited)
        return edited.edited, counts


def _edit(work: Work, turn: Editing) -> pb.Edit:
    source = work.items[turn.source].message() if turn.source and turn.source in work.items else None
    start, local_files = work.commit(turn.start) or "", work.project_file.local_files
    return pb.Edit(copy_id=turn.copy_id, start=start, source=source, local_files=local_files)
