"""The coordinator as one member has it, with the commands that need a host's help as well as a transaction."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TypeVar, get_args

from plait_coordinator.hosts import Hosts
from plait_coordinator.ledger import Ledger
from plait_coordinator.relay import Relay
from plait_coordinator.reviewing.attesting import Attesting
from plait_coordinator.reviewing.marking import Marking
from plait_coordinator.reviewing.previews import Previews
from plait_coordinator.reviewing.publishing import Publishing
from plait_coordinator.reviewing.review import Review
from plait_coordinator.rules.model.fleet import named
from plait_coordinator.rules.model.team import Member, Role
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import approving, rights
from plait_coordinator.rules.people.staffing import NotOffered
from plait_coordinator.rules.shown import shapes, views
from plait_coordinator.rules.shown.attention import Attention, AttentionKind, attention, of_hosts, urgent
from plait_coordinator.store.projects import Project
from plait_coordinator.team.hosting import ConsentChange, Hosting
from plait_coordinator.team.members import Members
from plait_coordinator.team.personas import Personas, Presets
from plait_coordinator.team.projects import Projects
from plait_coordinator.team.sign_in import SignIn
from plait_coordinator.transactions import State
from plait_coordinator.webhooks.subscribing import Webhooks
from plait_coordinator.working.attachments import Attachments
from plait_coordinator.working.budgets import Budgets
from plait_coordinator.working.drafts import Drafts
from plait_coordinator.working.plans import Plans
from plait_coordinator.working.reading import Reader
from plait_coordinator.working.requests import NewWork, StartAgain
from plait_coordinator.working.resolving import Resolving
from plait_coordinator.working.rooms import Beginning, Rooms
from plait_coordinator.working.takeover import Takeover
from plait_coordinator.working.works import Works
from plait_proto.errors import refused
from plait_proto.ids import Commit, HostId, ProjectId
from plait_proto.project_file import ProjectFile
from plait_proto.v1 import host_pb2 as pb

T = TypeVar("T")
_STOP_SECONDS = 30


class Desk:
    def __init__(self, state: State, hosts: Hosts, relay: Relay) -> None:
        self.me, self._clock, self._relay = state.caller, state.clock, relay
        self._state, self._hosts = state, hosts
        self.works, self.projects, self.hosts = Works(state), Projects(state, relay), Hosting(state, hosts, relay)
        self.members, self.personas = Members(state), Personas(state)
        self.drafts, self.presets = Drafts(state), Presets(state)
        self.attachments, self.webhooks = Attachments(state), Webhooks(state)
        self.ledger, self.reader = Ledger(state), Reader(self.me, relay, self.projects)
        self.takeover, self.sign_in = Takeover(self.works, self.projects, self.reader), SignIn(state)
        self.resolving = Resolving(self.me, self.works, self.reader)
        self.review, self.publishing = Review(state, self.reader), Publishing(state, self.reader, self.takeover)
        self.read_marks, self.budgets = Marking(state), Budgets(state)
        self.plans, self.rooms = Plans(state, self.reader), Rooms(state, self.reader)
        self.attesting = Attesting(state, relay, self.reader)
        self.previews = Previews(state, relay, self.projects, self.reader, self.takeover)

    async def preview(self, new: NewWork) -> shapes.Preview:
        work = await self._plan(new, self.works.preview, preview=True)
        return views.preview(work, (await asyncio.to_thread(self.works.fleet, new, True))[0])

    async def create(self, new: NewWork, key: str | None) -> Work:
        return await self._plan(new, lambda settled: self.works.create(settled, key), preview=False)

    async def create_room(self, new: NewWork, first: Beginning) -> Work:
        then = partial(self.rooms.begin, first)
        return await self._plan(new, lambda settled: self.works.create(settled, None, then), preview=False)

    async def _plan(self, new: NewWork, act: Callable[[NewWork], Work], preview: bool) -> Work:
        """Going by what the hosts have now."""
        fleet, origin = await asyncio.to_thread(self.works.fleet, new, preview)
        host, settled = origin.id, new.model_copy(update={"host": origin.id})
        refreshing = self.hosts.refresh([host], pb.Probes())
        if new.base and new.project_file:
            await refreshing
        else:
            asking = self._relay.read(host, pb.Query(project_id=new.project or "", head=True))
            head = pb.Head.FromString((await asyncio.gather(asking, refreshing))[0])
            settled.began_on = new.began_on or (not new.base and head.branch) or None
            settled.base = new.base or Commit(head.commit)
            settled.project_file = new.project_file or ProjectFile.model_validate_json(head.project_file)
        return await self._probing(fleet, lambda: act(settled))

    async def scratch(self, host: HostId | None) -> Project:
        rights.require_role(self.me, Role.EDITOR)
        if host:
            await asyncio.to_thread(self.hosts.own, host)
        own = [h for h in await asyncio.to_thread(self.hosts.all) if h.owner.id == self.me.id and host in (None, h.id)]
        if not (online := [each for each in own if each.online]):
            raise refused("A room with no project needs a host of yours, and none is online.", "Run `plait up`.")
        return await self.projects.scratch(online[0])

    async def afresh(self) -> "Desk":
        """With what the member has linked since this request began."""

        def read() -> Member:
            with self._state.reading() as records:
                return self.me.model_copy(update={"linked": records.member(self.me.id).linked})

        return Desk(self._state.acting(await asyncio.to_thread(read)), self._hosts, self._relay)

    async def start_again(self, id: str, agent: str, how: StartAgain) -> Work:
        act = partial(self.works.start_again, id, agent, how)
        work = await (self.staffing(id, act) if how.changes or how.host else asyncio.to_thread(act))
        host = named(await asyncio.to_thread(self.projects.fleet, work.project), how.host) if how.host else None
        if not host or host.owner.id != self.me.id or host.takes(work):
            return work
        await self.hosts.consent(host.id, ConsentChange(agree=True, work=work.id))
        return await asyncio.to_thread(self.works.get, id)

    async def hand_over(self, id: str, member: str) -> Work:
        """The hosts of a driver who chooses their successor go on with the work, by a consent like any other."""
        work = await asyncio.to_thread(self.works.hand_over, id, member)
        if work.offered_to and work.driver.id == self.me.id:
            for host in (await asyncio.to_thread(self.projects.fleet, work.project)).values():
                if host.owned(work) and host.online:
                    await self.hosts.consent(host.id, ConsentChange(agree=True, work=work.id), work.offered_to)
        return work

    async def move(self, id: str, agent: str, host: str) -> Work:
        """Returns once the agent runs there, or the move has failed."""
        await asyncio.to_thread(self.works.move, id, agent, host)

        def settled(work: Work) -> bool:
            move = work.agent(agent).move
            return not (move and move.under_way and work.around(agent) is work)

        return await self.works.until(id, settled)

    async def staffing(self, id: str, act: Callable[[], T]) -> T:
        """For a command that gives an agent a harness."""
        work = await asyncio.to_thread(self.works.get, id)
        fleet = await asyncio.to_thread(self.projects.fleet, work.project)
        await self.hosts.refresh([work.origin], pb.Probes())
        return await self._probing(fleet, act)

    async def stop(self, id: str, agent: str) -> Work:
        """Returns once the agent's processes are gone, unless its host is away."""
        work = await asyncio.to_thread(self.works.stop, id, agent)

        def gone(work: Work) -> bool:
            left = [a for a in work.agent(agent).attempts if not a.released and not a.live]
            return not any(attempt.host in self._relay for attempt in left)

        return await self._within_reason(work, gone)

    async def pause(self, id: str, agent: str) -> Work:
        """Returns once the agent has halted, unless its host is away."""
        work = await asyncio.to_thread(self.works.pause, id, agent)

        def halted(work: Work) -> bool:
            attempt = work.agent(agent).current
            return not (attempt and attempt.live and attempt.pausing and attempt.host in self._relay)

        return await self._within_reason(work, halted)

    async def warnings(self, project: ProjectId | None) -> list[shapes.WorkWarning]:
        """Of open works. One that is about two of them comes once."""
        works = await asyncio.to_thread(self.works.watched, project)
        found = await asyncio.gather(*(self.reader.warnings(work, views.view(work)) for work in works))
        return list({each.id: each for some in reversed(found) for each in reversed(some)}.values())[::-1]

    async def claims(self, project: ProjectId) -> list[shapes.Claim]:
        await asyncio.to_thread(self.projects.fleet, project)
        rights.require_code(self.me, project)
        works = await asyncio.to_thread(self.works.watched, project)
        return [claim for some in await asyncio.gather(*map(self.reader.claims, works)) for claim in some]

    async def attention(self, project: ProjectId | None, limit: int, everyone: bool) -> list[Attention]:
        works = await asyncio.to_thread(self.works.wanting_attention, project, limit, everyone)
        found = list(of_hosts(await asyncio.to_thread(self.hosts.in_doubt)))
        conflicts: dict[tuple[str | None, str], Attention] = {}
        for work, plain in zip(works, await asyncio.to_thread(lambda: [*map(views.view, works)]), strict=True):
            view = await self.reader.view(work) if any(agent.asks for agent in plain.agents) else plain
            ids = (each.id for each in view.warnings if each.kind == "would_conflict" and urgent(view, each))
            for entry in attention(view, self._clock()):
                # Each of two works has their conflict, with the choices for its own agent. One driver gets it once.
                if entry.kind != "would_conflict":
                    found.append(entry)
                elif (first := conflicts.setdefault((entry.member, next(ids)), entry)) is not entry:
                    first.choices += entry.choices
        found += conflicts.values()
        others = {
            w.id
            for w in works
            if self.me.role.reaches(Role.EDITOR)
            and self.me.sees_code(w.project)
            and not approving.has_approved(w, self.me.id)
        }
        mine = [e for e in found if everyone or e.member == self.me.name or (not e.member and e.work in others)]
        return sorted(mine, key=lambda entry: get_args(AttentionKind).index(entry.kind))

    async def _probing(self, hosts: Iterable[HostId], act: Callable[[], T]) -> T:
        """People declare a harness, or sign in to one, and use it straight away. Probing is slow, so it comes last."""
        probed: set[str | None] = set()
        while True:
            try:
                return await asyncio.to_thread(act)
            except NotOffered as error:
                if error.harness in probed:
                    raise
                probed.add(error.harness)
                await self.hosts.refresh(hosts, pb.Probes(unready=True, harness=error.harness or ""))

    async def _within_reason(self, work: Work, condition: Callable[[Work], bool]) -> Work:
        with suppress(TimeoutError):
            async with asyncio.timeout(_STOP_SECONDS):
                return await self.works.until(work.id, condition)
        return work
