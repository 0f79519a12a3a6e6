"""What people can do with hosts: look at them, say whose work they take, drain them and revoke them."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Self

from pydantic import Field, model_validator

from plait_coordinator.hosts import Hosts, revoke
from plait_coordinator.relay import Relay
from plait_coordinator.rules.model.fleet import Host
from plait_coordinator.rules.model.team import Person, Role
from plait_coordinator.rules.people import rights
from plait_coordinator.transactions import State
from plait_proto.consent import Grant
from plait_proto.documents import Document
from plait_proto.errors import Kind, PlaitError, refused
from plait_proto.ids import HostId
from plait_proto.parts import Reference
from plait_proto.v1 import host_pb2 as pb


class ConsentChange(Document):
    agree: bool = Field(description="False withdraws it, and the agents that it covered leave the host.")
    work: Reference | None = Field(default=None, description="Once: this work, under its present driver.")
    member: Reference | None = Field(default=None, description="A standing rule: all that this member drives.")
    everyone: bool = Field(default=False, description="A standing rule for the whole team.")
    project: Reference | None = Field(default=None, description="Limits a standing rule.")
    unconfined: bool = Field(default=False, description="Teammates' work may run even where the host cannot confine.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = bool(self.work) + bool(self.member) + self.everyone
        if kinds > 1 or not (kinds or self.unconfined):
            raise ValueError("give one of work, member and everyone")
        if self.project and not (self.member or self.everyone):
            raise ValueError("a project limits only a standing rule")
        return self


class Hosting:
    def __init__(self, state: State, hosts: Hosts, relay: Relay) -> None:
        self._state, self._me, self._hosts, self._relay = state, state.caller, hosts, relay

    def all(self) -> list[Host]:
        with self._state.reading() as records:
            return records.hosts()

    def in_doubt(self) -> list[Host]:
        with self._state.reading() as records:
            return records.hosts_in_doubt()

    def get(self, id: str) -> Host:
        with self._state.reading() as records:
            return records.host(id)

    def own(self, id: str) -> Host:
        rights.require_own(self._me, host := self.get(id))
        return host

    async def probe(self) -> None:
        """Probes run programs, which a viewer or a commenter can ask only of their own hosts."""
        hosts = await asyncio.to_thread(self.all)
        editor = self._me.role.reaches(Role.EDITOR)
        await self.refresh([host.id for host in hosts if editor or host.owner.id == self._me.id], pb.Probes(all=True))

    async def refresh(self, hosts: Iterable[HostId], probes: pb.Probes) -> None:
        async def refresh(host: HostId) -> None:
            with suppress(PlaitError):
                await self._offer(host, pb.Query(offer=probes))

        await asyncio.gather(*map(refresh, hosts))

    async def consent(self, id: str, change: ConsentChange, driver: Person | None = None) -> Host:
        """The host keeps it, so it has to be online. `driver` is one that the work is about to have."""
        host = await asyncio.to_thread(self.own, id)
        grant = await asyncio.to_thread(self._grant, change, driver)
        grants = host.offer.consent.grants
        if grant and not (change.agree or change.work) and any(g.covers(grant) and g != grant for g in grants):
            raise refused("A wider rule would still cover that.", "Withdraw that one: see `plait consent list`.")
        if not host.online:
            raise PlaitError(f"{host.name} is offline.", "Run `plait up` there.", Kind.UNAVAILABLE)
        message = pb.ConsentChange(unconfined=change.agree if change.unconfined else None)
        if grant:
            (message.add if change.agree else message.remove).CopyFrom(pb.Grant(**grant.model_dump()))
        await self._offer(host.id, pb.Query(consent=message))
        return await asyncio.to_thread(self._record_consent, host, change)

    def drain(self, id: str, draining: bool) -> Host:
        with self._state.transaction(Role.VIEWER) as transaction:
            rights.require_own_or_admin(self._me, (host := transaction.records.host(id)).owner.id)
            host.draining = draining
            transaction.records.save_host(host)
            transaction.record("host.draining" if draining else "host.undrained", host, host=host.name)
            transaction.revisit("unsettled", host.id)
            return host

    def revoke(self, id: str) -> Host:
        with self._state.transaction(Role.VIEWER) as transaction:
            rights.require_own_or_admin(self._me, (host := transaction.records.host(id)).owner.id)
            revoke(transaction, host)
            return host

    async def _offer(self, host: HostId, query: pb.Query) -> None:
        offer = pb.Offer.FromString(await self._relay.read(host, query))
        await asyncio.to_thread(self._hosts.offered, host, offer)

    def _grant(self, change: ConsentChange, driver: Person | None) -> Grant | None:
        with self._state.reading() as records:
            if change.work:
                work = records.work(change.work)
                return Grant(member=(driver or work.driver).id if change.agree else "", work=work.id)
            member = records.member_named(change.member).id if change.member else ""
            project = records.project(change.project).id if change.project else ""
            return Grant(member=member, project=project) if member or change.everyone else None

    def _record_consent(self, host: Host, change: ConsentChange) -> Host:
        kind = "consent.given" if change.agree else "consent.withdrawn"
        data = {"host": host.name, **change.model_dump(exclude_defaults=True, exclude={"agree", "work"})}
        with self._state.transaction(Role.VIEWER) as transaction:
            if change.work:
                # A no for one work holds against a standing rule too, and tells the driver to stop waiting.
                with transaction.changing(change.work) as (work, _):
                    work.declined = [id for id in work.declined if id != host.id] + [host.id] * (not change.agree)
                    transaction.record(kind, work, **data)
            else:
                transaction.record(kind, host, **data)
            return transaction.records.host(host.id)
