"""The coordinator's parts put together, and the commands that need a host's help as well as a transaction."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import get_args

from plait_coordinator.access import Access
from plait_coordinator.authority import Authority
from plait_coordinator.hosts import Hosts
from plait_coordinator.ledger import Ledger
from plait_coordinator.packages import Packages
from plait_coordinator.personas import Personas
from plait_coordinator.projects import Projects
from plait_coordinator.reading import Reader
from plait_coordinator.relay import Relay
from plait_coordinator.requests import NewAgents, NewWork, StartAgain
from plait_coordinator.rules import views
from plait_coordinator.rules.attention import Attention, AttentionKind, attention
from plait_coordinator.rules.staffing import NotOffered
from plait_coordinator.rules.work import Work
from plait_coordinator.settings import Settings
from plait_coordinator.store.database import Database
from plait_coordinator.takeover import Takeover
from plait_coordinator.transactions import State
from plait_coordinator.works import Works, origin
from plait_proto.errors import PlaitError
from plait_proto.ids import Commit, HostId, ProjectId
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import JoinCode

_STOP_SECONDS = 30


class Coordinator:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self.settings = settings
        self.authority = Authority(folder / "authority.pem")
        database = Database(settings.database or f"sqlite:///{folder / 'plait.db'}")
        self.state = State(database, Packages(folder / "packages"))
        self.access, self.hosts = Access(self.state), Hosts(self.state)
        self.projects, self.works = Projects(self.state), Works(self.state)
        self.ledger, self.relay = Ledger(self.state), Relay()
        self.reader, self.personas = Reader(self.relay, self.projects), Personas(self.state)
        self.takeover = Takeover(self.works, self.projects, self.relay, self.state.bus)

    def invite(self, address: str | None = None) -> JoinCode:
        settings = self.settings
        secret = self.access.invite()
        return JoinCode(address or settings.address, settings.enrolment_port, self.authority.fingerprint, secret)

    async def preview(self, new: NewWork) -> views.Preview:
        work = await self._plan(new, self.works.preview, preview=True)
        return views.preview(work, await asyncio.to_thread(self.works.fleet, new, True))

    async def create(self, new: NewWork, key: str | None) -> Work:
        return await self._plan(new, lambda settled: self.works.create(settled, key), preview=False)

    async def _plan(self, new: NewWork, act: Callable[[NewWork], Work], preview: bool) -> Work:
        """Going by what the hosts have now."""
        fleet = await asyncio.to_thread(self.works.fleet, new, preview)
        host, head = origin(new, fleet), pb.Query(project_id=new.project or "", head=True)
        base = new.base or Commit((await self.relay.read(host, head)).decode())
        settled = new.model_copy(update={"host": host, "base": base})
        return await self._with_fresh_offers(fleet, host, lambda: act(settled))

    async def add_agents(self, id: str, new: NewAgents) -> Work:
        return await self._staffing(id, lambda: self.works.add_agents(id, new))

    async def start_again(self, id: str, agent: str, how: StartAgain) -> Work:
        act = partial(self.works.start_again, id, agent, how)
        return await (self._staffing(id, act) if how.changes else asyncio.to_thread(act))

    async def _staffing(self, id: str, act: Callable[[], Work]) -> Work:
        work = await asyncio.to_thread(self.works.get, id)
        fleet = await asyncio.to_thread(self.projects.fleet, work.project)
        return await self._with_fresh_offers(fleet, work.origin, act)

    async def stop(self, id: str, agent: str) -> Work:
        """Returns once the agent's processes are gone, unless its host is away."""
        work = await asyncio.to_thread(self.works.stop, id, agent)

        def gone(work: Work) -> bool:
            left = [a for a in work.round.agent(agent).attempts if not a.released and not a.live]
            return not any(attempt.host in self.relay.connections for attempt in left)

        return await self._within_reason(work, gone)

    async def pause(self, id: str, agent: str) -> Work:
        """Returns once the agent has halted, unless its host is away."""
        work = await asyncio.to_thread(self.works.pause, id, agent)

        def halted(work: Work) -> bool:
            attempt = work.round.agent(agent).current
            return not (attempt and attempt.live and attempt.pausing and attempt.host in self.relay.connections)

        return await self._within_reason(work, halted)

    async def attention(self, project: ProjectId | None, limit: int) -> list[Attention]:
        works = await asyncio.to_thread(self.works.wanting_attention, project, limit)
        found: list[Attention] = []
        for work in works:
            asking = any(attempt.open_asks for _, attempt in work.round.attempts())
            found += attention(await self.reader.view(work) if asking else views.view(work), self.state.clock())
        return sorted(found, key=lambda entry: get_args(AttentionKind).index(entry.kind))

    async def refresh_offers(self, hosts: Iterable[HostId], probes: pb.Probes) -> None:
        async def refresh(host: HostId) -> None:
            with suppress(PlaitError):
                offer = pb.Offer.FromString(await self.relay.read(host, pb.Query(offer=probes)))
                await asyncio.to_thread(self.hosts.offered, host, offer)

        await asyncio.gather(*map(refresh, hosts))

    async def _with_fresh_offers(self, hosts: Iterable[HostId], first: HostId, act: Callable[[], Work]) -> Work:
        """People declare a harness, or sign in to one, and use it straight away. Probing is slow, so it comes last."""
        await self.refresh_offers([first], pb.Probes())
        probed: set[str | None] = set()
        while True:
            try:
                return await asyncio.to_thread(act)
            except NotOffered as error:
                if error.harness in probed:
                    raise
                probed.add(error.harness)
                await self.refresh_offers(hosts, pb.Probes(unready=True, harness=error.harness or ""))

    async def _within_reason(self, work: Work, condition: Callable[[Work], bool]) -> Work:
        with suppress(TimeoutError):
            async with asyncio.timeout(_STOP_SECONDS):
                return await self.takeover.until(work.id, condition)
        return work
