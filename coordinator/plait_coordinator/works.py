"""What people can do with works. Each method is one transaction."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated, Self

from pydantic import Field, model_validator

from plait_coordinator.rules import commands, queries
from plait_coordinator.rules.fleet import Fleet, by_preference
from plait_coordinator.rules.split import AgentSpec, Preset, Reference, Text, preset
from plait_coordinator.rules.work import ItemId, Work
from plait_coordinator.store.records import Records
from plait_coordinator.transactions import State
from plait_proto.documents import Document
from plait_proto.errors import invalid, refused
from plait_proto.ids import COMMIT, ID, Commit, HostId, ProjectId, WorkId, new_id
from plait_proto.v1 import host_pb2 as pb


class Team(Document):
    agents: list[AgentSpec] = []


class NewAgents(Document):
    team: Team
    harness: Reference | None = Field(default=None, description="For agents that name none.")


class NewWork(Document):
    project: Annotated[ProjectId, Field(pattern=ID)] | None = Field(
        description="Only a preview may have none. In a preview, `host` need not have linked it yet."
    )
    request: Text
    preset: Preset | None = Field(default=None, description="Default: implement-test-review, unless a team is given.")
    team: Team | None = None
    harness: Reference | None = Field(default=None, description="For agents that name none.")
    host: Annotated[HostId, Field(pattern=ID)] | None = Field(
        default=None, description="The host that has the base, where agents run unless they name another."
    )
    base: Annotated[Commit, Field(pattern=COMMIT)] | None = Field(
        default=None, description="Default: the commit that the host's checkout is at."
    )
    uncommitted: bool = Field(default=False, description="The base is a snapshot of uncommitted edits.")

    @model_validator(mode="after")
    def _one_split(self) -> Self:
        if self.preset and self.team:
            raise ValueError("give a preset or a team, not both")
        return self


class Resolution(Document):
    """One of the three ways on that need no editing."""

    skip: Reference | None = None
    order: list[Reference] | None = Field(default=None, max_length=64)
    redo: Reference | None = None

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give exactly one of skip, order and redo")
        return self


def origin(new: NewWork, fleet: Fleet) -> HostId:
    return _linked(new.host or next((host.id for host in by_preference(fleet, HostId(""))), None), fleet)


def _linked(host: HostId | None, fleet: Fleet) -> HostId:
    if not host or host not in fleet:
        raise invalid("That host has not linked this project.", "Run `plait link` in its checkout.")
    return host


class Works:
    def __init__(self, state: State) -> None:
        self._state = state

    def get(self, id: str) -> Work:
        with self._state.database.reading() as records:
            return records.work(id)

    def newest(
        self, project: ProjectId | None, statuses: Collection[str], before: WorkId | None, limit: int
    ) -> list[Work]:
        with self._state.database.reading() as records:
            return records.works(project, statuses, before, limit)

    def preview(self, new: NewWork) -> Work:
        with self._state.database.reading() as records:
            return _drafted(new, _fleet(records, new, preview=True), self._state.clock())

    def fleet(self, new: NewWork, preview: bool) -> Fleet:
        with self._state.database.reading() as records:
            return _fleet(records, new, preview)

    def create(self, new: NewWork, key: str | None = None) -> Work:
        with self._state.transaction() as transaction:
            if key and (work := transaction.records.work_with_key(key)):
                if (work.project, work.request) != (new.project, new.request):
                    raise refused("That idempotency key was used for another request.")
                return work
            fleet = _fleet(transaction.records, new, preview=False)
            work = _drafted(new, fleet, transaction.now)
            transaction.record("work.created", work.id, project=work.project, base=work.round.base)
            transaction.records.mark(work.project, [work.round.base])
            transaction.add(work, fleet, key)
            return work

    def add_agents(self, id: str, new: NewAgents) -> Work:
        with self._command(id, "add", agents=[agent.name for agent in new.team.agents]) as (work, fleet, _):
            commands.add_agents(work, new.team.agents, new.harness, fleet)
        return work

    def stop(self, id: str, agent: str) -> Work:
        if queries.is_integration(id, agent):
            raise refused("The integration agent runs no process, so there is nothing to stop.")
        with self._command(id, "stop", agent=agent) as (work, _, now):
            commands.stop(work, agent, now)
        return work

    def start_again(self, id: str, agent: str, fresh: bool) -> Work:
        with self._command(id, "start", agent=agent, fresh=fresh) as (work, _, now):
            if queries.is_integration(id, agent):
                commands.retry(work)
            else:
                commands.start_again(work, agent, fresh, now)
        return work

    def resolve(self, id: str, how: Resolution) -> Work:
        with self._command(id, "resolve", **how.model_dump(exclude_none=True)) as (work, _, now):
            if how.skip is not None:
                commands.leave_out(work, how.skip, now)
            elif how.redo is not None:
                commands.redo(work, how.redo, now)
            else:
                commands.reorder(work, how.order or [])
        return work

    def open_by_hand(self, id: str, host: HostId) -> Work:
        with self._command(id, "open", host=host) as (work, fleet, _):
            commands.open_by_hand(work, _linked(host, fleet))
        return work

    def add_resolution(self, id: str, conflict: ItemId, resolution: pb.Item, host: HostId) -> Work:
        with self._command(id, "resolve", by_hand=resolution.commit) as (work, _, _):
            commands.add_resolution(work, conflict, resolution, host)
        return work

    def deliver(self, id: str, item: ItemId, host: HostId) -> Work:
        with self._command(id, "deliver", item=item, host=host) as (work, fleet, _):
            commands.deliver(work, item, _linked(host, fleet))
        return work

    def discard(self, id: str) -> Work:
        with self._command(id, "discard") as (work, fleet, _):
            commands.discard(work, fleet)
        return work

    @contextmanager
    def _command(self, id: str, name: str, **data: object) -> Iterator[tuple[Work, Fleet, datetime]]:
        with self._state.transaction() as transaction, transaction.changing(id) as (work, fleet):
            queries.require_open(work)
            transaction.record(f"command.{name}", work.id, **data)
            yield work, fleet, transaction.now


def _fleet(records: Records, new: NewWork, preview: bool) -> Fleet:
    if not new.project and not preview:
        raise invalid("A work needs a project.", "Run `plait link` in its checkout.")
    fleet = records.fleet(records.project(new.project).id) if new.project else {}
    return {new.host: records.host(new.host), **fleet} if preview and new.host else fleet


def _drafted(new: NewWork, fleet: Fleet, now: datetime) -> Work:
    assert new.base
    agents = new.team.agents if new.team else preset(new.preset or "implement-test-review")
    id, project, host = WorkId(new_id("w")), new.project or ProjectId(""), origin(new, fleet)
    return commands.create(id, project, new.request, new.base, new.uncommitted, agents, new.harness, host, fleet, now)
