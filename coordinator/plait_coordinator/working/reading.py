"""Reading code and notes for a member, from whichever host holds them. Here it is decided who may see code."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress
from functools import cache

from plait_coordinator.relay import Relay
from plait_coordinator.rules.model.attempt import Attempt, Status
from plait_coordinator.rules.model.item import Item
from plait_coordinator.rules.model.team import Member
from plait_coordinator.rules.model.warning import warning_key
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import queries, rights
from plait_coordinator.rules.rounds import rooms
from plait_coordinator.rules.shown import actions, shapes, views
from plait_coordinator.team.projects import Projects
from plait_proto.errors import Kind, PlaitError, refused
from plait_proto.ids import Digest, HostId, ItemId
from plait_proto.v1 import host_pb2 as pb

Chunks = AsyncGenerator[bytes, None]


class Reader:
    def __init__(self, member: Member, relay: Relay, projects: Projects) -> None:
        self._member, self._relay, self._projects = member, relay, projects

    async def view(self, work: Work, round: int | None = None) -> shapes.Work:
        """The work with its paths and errors filled in, as far as their holders are online."""
        if round and round != len(work.rounds):
            view = await asyncio.to_thread(views.view, work := work.as_of(round))  # nothing can be done to it
        else:
            (view,) = await asyncio.to_thread(self.listed, [work])
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.warnings(work, view))
            for agent, shown in zip(work.round.agents, view.agents, strict=False):
                if agent.current:
                    tasks.create_task(self._fill_agent(work, agent.current.id, shown))
                    for ask, asked in zip(agent.current.open_asks, shown.asks, strict=True):
                        tasks.create_task(self._fill_ask(work, agent.current.host, ask.note, asked))
            if combination := work.round.integration():
                tasks.create_task(self._fill_result(work, combination.id, view.result))
        return view

    def listed(self, works: list[Work]) -> list[shapes.Work]:
        """With what the member can do, and nothing from a host."""
        fleet = cache(self._projects.fleet)
        return [actions.fill(self._member, work, views.view(work), fleet(work.project)) for work in works]

    async def warnings(self, work: Work, view: shapes.Work) -> list[shapes.WorkWarning]:
        """Fills the view's in, and gives them."""
        with suppress(PlaitError):
            found = (await self._findings(work)).warnings if view.warnings else ()
            files = {warning_key(f.warning.kind, (party.id for party in f.warning.agents)): f.files for f in found}
            for warning in (warning for warning in view.warnings if warning.id in files):
                warning.paths = [file.path for file in files[warning.id]]
                warning.files = _files(files[warning.id]) if warning.kind == "would_conflict" else None
        return view.warnings

    async def claims(self, work: Work) -> list[shapes.Claim]:
        found = {claim.warning.agents[0].id: claim for claim in (await self._findings(work)).claims}
        return [
            shapes.Claim(
                work=work.id, agent=a.name, status=a.status, count=c.warning.count, paths=[f.path for f in c.files]
            )
            for a in work.round.in_order()
            if not a.left_out and (c := found.get(a.id))
        ]

    async def _findings(self, work: Work) -> pb.Findings:
        holders = [work.watch.last_host] if work.watch.last_host else list(work.keepers)
        return pb.Findings.FromString(await self.read(work, holders, pb.Query(findings=True)))

    async def rounds(self, work: Work, before: int | None, limit: int) -> list[shapes.Round]:
        """Oldest first, with each agent's report as far as its holders are online."""
        last = min(len(work.rounds), (before or len(work.rounds) + 1) - 1)
        made = {each.round: each.number for each in rooms.versions(work)} if work.room else {}
        works = [work.as_of(number) for number in range(max(last - limit, 0) + 1, last + 1)]
        shown = await asyncio.to_thread(lambda: [self.listed([w])[0] if w is work else views.view(w) for w in works])
        at_once = asyncio.Semaphore(8)

        async def fill(agent: shapes.Agent, attempt: Attempt) -> None:
            async with at_once:
                with suppress(PlaitError):
                    agent.report = (await whole(self.report(work, attempt))).decode(errors="replace")
                if attempt.status is Status.FAILED:
                    await self._fill_agent(work, attempt.id, agent)

        pairs = [
            pair
            for w, view in zip(works, shown, strict=True)
            for pair in zip(view.agents, w.round.agents, strict=False)
        ]
        await asyncio.gather(*(fill(agent, own.current) for agent, own in pairs if own.current and not own.person))
        parts = "agents", "contests", "supervision", "result"
        return [
            shapes.Round(
                **dict(v.round), **{name: getattr(v, name) for name in parts}, version=made.get(v.round.number)
            )
            for v in shown
            if v.agents or v.round.text
        ]

    def checkpoint(self, work: Work, attempt: Attempt) -> Item:
        return queries.checkpoint(work, attempt, self._relay)

    def diff(self, work: Work, attempt: Attempt | None, binary: bool) -> Chunks:
        """An attempt's own change, or the combined result."""
        item = self.checkpoint(work, attempt) if attempt else queries.result(work)
        old = work.commit(attempt.start) if attempt else work.base
        span = pb.Range(old=old or "", new=item.commit or "", binary=binary)
        return self.ask(work, item.holders, pb.Query(diff=span))

    def transcript(self, work: Work, attempt: Attempt, follow: bool, tail: int) -> Chunks:
        holders = work.items[attempt.id].holders if attempt.id in work.items else [attempt.host]
        query = pb.Transcript(attempt_id=attempt.id, follow=follow, tail=tail)
        return self.ask(work, holders, pb.Query(transcript=query))

    def report(self, work: Work, attempt: Attempt, prompt: bool = False) -> Chunks:
        if item := work.items.get(attempt.id):
            return self._note(work, item, item.prompt if prompt else item.report)
        raise refused("That attempt has not made its report yet.")

    def log(self, work: Work, id: str, follow: bool) -> Chunks:
        """Of a run of the project's commands."""
        trial = work.round.trial_log
        if item := work.items.get(ItemId(id)) or (trial if trial and trial.id == id else None):
            return self._note(work, item, item.transcript)
        if not (host := next((run.host for run in work.round.runs if run.id == id), None)):
            raise PlaitError("That run has no log: it has not begun, or no longer counts.", kind=Kind.NOT_FOUND)
        return self.ask(work, [host], pb.Query(transcript=pb.Transcript(attempt_id=id, follow=follow)))

    async def of_project(self, project: str, host: HostId, query: pb.Query) -> bytes:
        rights.require_code(self._member, project)
        query.project_id = project
        return await self._relay.read(host, query)

    async def read(self, work: Work, holders: list[HostId], query: pb.Query) -> bytes:
        return await whole(self.ask(work, holders, query))

    def _note(self, work: Work, item: Item, digest: Digest | None) -> Chunks:
        return self.ask(work, item.holders, pb.Query(note=digest) if digest else None)

    async def ask(self, work: Work, holders: list[HostId], query: pb.Query | None) -> Chunks:
        rights.require_code(self._member, work.project)
        if query is None:
            return
        queries.require_open(work)
        query.work_id, query.project_id = work.id, work.project
        online = [host for host in holders if host in self._relay]
        if not online:
            fleet = await asyncio.to_thread(self._projects.fleet, work.project)
            names = " or ".join(fleet[holder].name for holder in holders)
            raise PlaitError("No host that holds this is online.", f"Run `plait up` on {names}.", Kind.UNAVAILABLE)
        for host in online:
            async with aclosing(self._relay.ask(host, query)) as chunks:
                try:
                    first = await anext(chunks, b"")
                except PlaitError:
                    if host == online[-1]:
                        raise
                    continue
                yield first
                async for chunk in chunks:
                    yield chunk
                return

    async def _details(self, work: Work, id: ItemId) -> pb.Details | None:
        if (item := work.items.get(id)) and item.details:
            with suppress(PlaitError):
                return pb.Details.FromString(await self.read(work, item.holders, pb.Query(note=item.details)))
        return None

    async def _fill_agent(self, work: Work, attempt: ItemId, shown: shapes.Agent) -> None:
        if details := await self._details(work, attempt):
            shown.error = details.error or None
            shown.omissions = [shapes.Omission(path=entry.path, why=entry.why) for entry in details.omissions]

    async def _fill_ask(self, work: Work, host: HostId, note: Digest, shown: shapes.Ask) -> None:
        with suppress(PlaitError):
            asked = pb.AskDetails.FromString(await self.read(work, [host], pb.Query(note=note)))
            shown.text, shown.detail, shown.like = asked.text, asked.detail or None, asked.like or None
            shown.options = list(asked.options)

    async def _fill_result(self, work: Work, combination: ItemId, shown: shapes.Result) -> None:
        if details := await self._details(work, combination):
            shown.error = details.error or None
        if details and shown.conflict:
            shown.conflict.paths = [file.path for file in details.conflicts]
            shown.conflict.files = _files(details.conflicts)


async def whole(chunks: Chunks) -> bytes:
    return b"".join([chunk async for chunk in chunks])


def _files(files: Iterable[pb.ConflictedFile]) -> list[shapes.ConflictedFile]:
    return [shapes.ConflictedFile(path=f.path, kind=f.kind, lines=[(s.first, s.last) for s in f.lines]) for f in files]
