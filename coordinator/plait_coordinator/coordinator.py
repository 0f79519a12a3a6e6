"""The coordinator's parts put together, and the commands that need a host's help as well as a transaction."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import aclosing, suppress
from pathlib import Path

from plait_coordinator.access import Access
from plait_coordinator.authority import Authority
from plait_coordinator.hosts import Hosts
from plait_coordinator.ledger import Ledger
from plait_coordinator.packages import Packages
from plait_coordinator.projects import Projects
from plait_coordinator.reading import Reader
from plait_coordinator.relay import Relay
from plait_coordinator.rules import exchange, queries
from plait_coordinator.rules.work import ItemId, Work
from plait_coordinator.settings import Settings
from plait_coordinator.store.database import Database
from plait_coordinator.transactions import State
from plait_coordinator.works import NewAgents, NewWork, Works, origin
from plait_proto.errors import Kind, PlaitError, refused
from plait_proto.ids import Commit, HostId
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
        self.reader = Reader(self.relay, self.projects)

    def invite(self, address: str | None = None) -> JoinCode:
        settings = self.settings
        secret = self.access.invite()
        return JoinCode(address or settings.address, settings.enrolment_port, self.authority.fingerprint, secret)

    async def preview(self, new: NewWork) -> Work:
        return await self._plan(new, self.works.preview, preview=True)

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
        work = await asyncio.to_thread(self.works.get, id)
        fleet = await asyncio.to_thread(self.projects.fleet, work.project)
        return await self._with_fresh_offers(fleet, work.origin, lambda: self.works.add_agents(id, new))

    async def stop(self, id: str, agent: str) -> Work:
        """Returns once the agent's processes are gone, unless its host is away."""
        work = await asyncio.to_thread(self.works.stop, id, agent)

        def gone(work: Work) -> bool:
            left = [a for a in work.round.agent(agent).attempts if not a.released and not a.live]
            return not any(attempt.host in self.relay.connections for attempt in left)

        with suppress(TimeoutError):
            return await asyncio.wait_for(self._until(id, gone), _STOP_SECONDS)
        return work

    async def deliver(self, work: Work, item: ItemId, host: HostId) -> None:
        """Returns once the host holds the item."""

        def arrived(work: Work) -> bool:
            queries.require_open(work)
            if host in work.items[item].holders:
                return True
            fleet = self.projects.fleet(work.project)
            if why := exchange.hopeless(work, host, [item], fleet) or exchange.delay(work, host, [item], fleet):
                raise PlaitError(f"That cannot be brought to {fleet[host].name} now: {why}.", kind=Kind.UNAVAILABLE)
            return False

        queries.require_open(work)
        if host not in work.items[item].holders:
            await asyncio.to_thread(self.works.deliver, work.id, item, host)
        await self._until(work.id, arrived)

    async def open_conflict(self, id: str, host: HostId) -> str:
        """A folder on the host that holds the conflict, markers and all."""
        work = await asyncio.to_thread(self.works.open_by_hand, id, host)
        conflict = work.items[work.round.opened[host]]
        await self.deliver(work, conflict.id, host)
        query = pb.Query(project_id=work.project, work_id=work.id, open_conflict=conflict.message())
        return (await self.relay.read(host, query)).decode()

    async def close_conflict(self, id: str, host: HostId) -> Work:
        work = await asyncio.to_thread(self.works.get, id)
        if not (conflict := work.round.opened.get(host)):
            raise refused("No conflict is open on this host.", "Run `plait resolve --by-hand` first.")
        query = pb.Query(project_id=work.project, work_id=work.id, close_conflict=work.items[conflict].message())
        resolution = pb.Item.FromString(await self.relay.read(host, query))
        return await asyncio.to_thread(self.works.add_resolution, id, conflict, resolution, host)

    async def refresh_offers(self, hosts: Iterable[HostId], probe: bool) -> None:
        async def refresh(host: HostId) -> None:
            with suppress(PlaitError):
                offer = pb.Offer.FromString(await self.relay.read(host, pb.Query(offer=probe)))
                await asyncio.to_thread(self.hosts.offered, host, offer)

        await asyncio.gather(*map(refresh, hosts))

    async def _with_fresh_offers(self, hosts: Iterable[HostId], first: HostId, act: Callable[[], Work]) -> Work:
        """People declare a harness, or sign in to one, and use it straight away. Probing is slow, so it comes last."""
        await self.refresh_offers([first], probe=False)
        try:
            return await asyncio.to_thread(act)
        except PlaitError as error:
            if error.kind is not Kind.INVALID:
                raise
        await self.refresh_offers(hosts, probe=True)
        return await asyncio.to_thread(act)

    async def _until(self, id: str, condition: Callable[[Work], bool]) -> Work:
        async with aclosing(self.state.bus.changes(id)) as changes:
            async for _ in changes:
                work = await asyncio.to_thread(self.works.get, id)
                if await asyncio.to_thread(condition, work):
                    return work
        raise PlaitError("The coordinator is shutting down.", kind=Kind.UNAVAILABLE)
