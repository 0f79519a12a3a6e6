"""Previews as one member has them. Hosts know which they run: nothing of them is stored here but who did what."""

import asyncio
import re
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from typing import Literal

from pydantic import BaseModel, Field

from plait_coordinator.cluster.lending import Pipe
from plait_coordinator.relay import Relay
from plait_coordinator.rules.model.attempt import Attempt
from plait_coordinator.rules.model.fleet import Fleet, Host, named
from plait_coordinator.rules.model.item import Item
from plait_coordinator.rules.model.team import Person, Role
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import queries, rights
from plait_coordinator.team.projects import Projects
from plait_coordinator.transactions import State
from plait_coordinator.working.reading import Chunks, Reader
from plait_coordinator.working.takeover import Takeover
from plait_proto.documents import Document
from plait_proto.errors import Kind, PlaitError, refused
from plait_proto.ids import HostId, ProjectId, WorkId, work_of
from plait_proto.parts import Reference
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import fingerprint

# Its work, its host and what it shows. So a request finds its way by its host name alone, and a restart keeps that.
PREVIEW_ID = r"w[0-9a-f]{10}-h[0-9a-f]{10}-[0-9a-z]{6}"


class NewPreview(Document):
    agent: Reference | None = Field(default=None, description="Default: the combined result.")
    host: Reference | None = Field(default=None, description="Default: one that has the files.")


class RunningPreview(BaseModel):
    id: str
    work: WorkId
    agent: str | None = Field(description="Null for the combined result.")
    commit: str = Field(description="Whose files it has now.")
    host: str
    starter: Person
    state: Literal["starting", "running", "failed", "stopped"]
    reason: str | None = Field(description="Why it ended.")

    @property
    def live(self) -> bool:
        return self.state in ("starting", "running")


class Previews:
    def __init__(self, state: State, relay: Relay, projects: Projects, reader: Reader, takeover: Takeover) -> None:
        self._state, self._me, self._relay = state, state.caller, relay
        self._projects, self._reader, self._takeover = projects, reader, takeover

    async def all(self, project: ProjectId | None, work: WorkId | None) -> list[RunningPreview]:
        async def on(host: Host) -> list[RunningPreview]:
            with suppress(PlaitError):
                query = pb.Query(project_id=project or "", work_id=work or "", preview=pb.PreviewQuery(list=True))
                return await self._told(host, query)
            return []

        hosts = await asyncio.to_thread(self._hosts, project, work)
        return [preview for some in await asyncio.gather(*map(on, hosts)) for preview in some]

    async def get(self, id: str, wait: bool = False) -> RunningPreview:
        _, host = await asyncio.to_thread(self._place, id)
        (found,) = await self._told(host, pb.Query(preview=pb.PreviewQuery(id=id, wait=wait)))
        return found

    async def start(self, id: str, new: NewPreview) -> RunningPreview:
        """Or find the one that runs, which an editor's call also brings up to date."""
        work = await asyncio.to_thread(self._work, id)
        rights.require_code(self._me, work.project)
        queries.require_open(work)
        if not work.project_file.preview:
            hint = 'Add a line such as preview = "npm run dev -- --port $PORT" to plait.toml, and start a new work.'
            raise refused("This work was confirmed with no preview command.", hint)
        name = None if not new.agent or queries.is_integration(id, new.agent) else work.round.agent(new.agent).name
        fleet = await asyncio.to_thread(self._projects.fleet, work.project)
        wanted = named(fleet, new.host).name if new.host else None
        running = (each for each in await self.all(work.project, work.id) if each.live and each.agent == name)
        if found := next((each for each in running if wanted in (None, each.host)), None):
            with suppress(PlaitError):  # as when there is no new result yet
                return await self._order(work, name, fleet, found.host)
            return found
        started = await self._order(work, name, fleet, wanted)
        await asyncio.to_thread(self._record, "preview.started", work, started)
        return started

    async def stop(self, id: str) -> RunningPreview:
        """Returns once its processes are gone."""
        work, host = await asyncio.to_thread(self._place, id)
        before = await self.get(id)
        if self._me.id not in (before.starter.id, host.owner.id) and self._me.role is not Role.ADMIN:
            rights.require_driver(self._me, work, steers=False)
        (stopped,) = await self._told(host, pb.Query(preview=pb.PreviewQuery(id=id, stop=True)))
        if before.live:
            await asyncio.to_thread(self._record, "preview.stopped", work, stopped)
        return stopped

    async def log(self, id: str) -> Chunks:
        host = await asyncio.to_thread(self.visible, id)
        async with aclosing(self._relay.ask(host, pb.Query(preview=pb.PreviewQuery(id=id, log=True)))) as chunks:
            async for chunk in chunks:
                yield chunk

    def visible(self, id: str) -> HostId:
        """Where it runs, for a member who may see it."""
        work, host = self._place(id)
        rights.require_code(self._me, work.project)
        queries.require_open(work)
        return host.id

    def tunnel(self, id: str, host: HostId) -> AbstractAsyncContextManager[Pipe]:
        """`host` is from `visible`."""
        return self._relay.tunnel(host, pb.Query(preview=pb.PreviewQuery(id=id, tunnel=True)))

    async def forward(self, name: str | None, tls: bool) -> tuple[Host, int]:
        """A host of the member's own, and a loopback port there that leads to this coordinator."""
        for host in await asyncio.to_thread(self._hosts, None, None):
            if host.owner.id == self._me.id and name in (None, host.id, host.name):
                return host, int(await self._relay.read(host.id, pb.Query(preview=pb.PreviewQuery(forward=tls))))
        hint = "Run `plait up` on your machine, or have `plait preview-domain` run on the coordinator's."
        raise refused("Previews have no domain here, and no host of yours is online to forward one.", hint)

    async def _order(self, work: Work, agent: str | None, fleet: Fleet, on: str | None) -> RunningPreview:
        rights.require_role(self._me, Role.EDITOR)
        attempt = queries.attempt(work, agent, None) if agent else None
        item = self._reader.checkpoint(work, attempt) if attempt else queries.result(work)
        host = self._choose(work, attempt, item, fleet, on)
        if host.id not in item.holders:
            await self._takeover.deliver(work, item.id, host.id)
        order = pb.PreviewOrder(
            agent=agent or "",
            attempt_id=attempt.id if attempt else "",
            commit=item.commit or "",
            project_file=work.project_file.model_dump_json(),
            guest="" if host.owner.id in (work.driver.id, self._me.id) else work.driver.id,
            starter_id=self._me.id,
            starter=self._me.name,
        )
        id = f"{work.id}-{host.id}-{fingerprint(agent.encode())[:6] if agent else 'result'}"
        query = pb.Query(project_id=work.project, work_id=work.id, preview=pb.PreviewQuery(id=id, start=order))
        (started,) = await self._told(host, query)
        return started

    def _choose(self, work: Work, attempt: Attempt | None, item: Item, fleet: Fleet, on: str | None) -> Host:
        """A running agent's host has each checkpoint first. Files are brought only to the member's own."""

        def own(host: Host) -> bool:
            return host.owner.id == self._me.id

        hosts = [host for host in fleet.values() if host.online and not host.closed and on in (None, host.name)]
        if able := [host for host in hosts if own(host) or (host.takes(work) and host.id in item.holders)]:
            source = attempt.host if attempt and attempt.live else None
            return min(able, key=lambda host: (host.id != source, host.id not in item.holders, not own(host)))
        hint = "It needs an online host that is yours, or that takes this work and has its files. See `plait hosts`."
        raise refused(f"{on} cannot run this preview." if on else "No host can run this preview.", hint)

    async def _told(self, host: Host, query: pb.Query) -> list[RunningPreview]:
        return [
            RunningPreview.model_validate(
                {
                    **{field: getattr(each, field) or None for field in ("id", "agent", "commit", "state", "reason")},
                    "work": work_of(each.id),
                    "host": host.name,
                    "starter": {"id": each.starter_id, "name": each.starter},
                }
            )
            for each in pb.Previews.FromString(await self._relay.read(host.id, query)).previews
        ]

    def _work(self, id: str) -> Work:
        with self._state.reading() as records:
            return records.work(id)

    def _place(self, id: str) -> tuple[Work, Host]:
        if not re.fullmatch(PREVIEW_ID, id):
            raise PlaitError(f"There is no preview {id!r}.", "List them with `plait previews`.", Kind.NOT_FOUND)
        with self._state.reading() as records:
            return records.work(work_of(id)), records.host(id.split("-")[1])

    def _hosts(self, project: ProjectId | None, work: WorkId | None) -> list[Host]:
        with self._state.reading() as records:
            project = records.work(work).project if work else project
            return [host for host in (records.fleet(project).values() if project else records.hosts()) if host.online]

    def _record(self, kind: str, work: Work, preview: RunningPreview) -> None:
        with self._state.transaction(Role.VIEWER) as transaction:
            transaction.record(kind, work, **preview.model_dump(include={"id", "agent", "host"}, exclude_none=True))
