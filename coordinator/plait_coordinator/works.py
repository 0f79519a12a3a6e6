"""What people can do with works. Each method is one transaction."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime

from plait_coordinator.requests import NewAgents, NewWork, Resolution, StartAgain
from plait_coordinator.rules import commands, editing, queries, steering
from plait_coordinator.rules.fleet import Fleet, by_preference
from plait_coordinator.rules.split import Choice, preset
from plait_coordinator.rules.staffing import Defaults
from plait_coordinator.rules.work import ItemId, Reply, Work
from plait_coordinator.store.records import Records
from plait_coordinator.transactions import State
from plait_proto.errors import invalid, refused
from plait_proto.ids import Commit, HostId, ProjectId, WorkId, new_id
from plait_proto.v1 import host_pb2 as pb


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

    def wanting_attention(self, project: ProjectId | None, limit: int) -> list[Work]:
        with self._state.database.reading() as records:
            return records.noticeable_works(project, limit)

    def preview(self, new: NewWork) -> Work:
        with self._state.database.reading() as records:
            return _drafted(records, new, _fleet(records, new, preview=True), self._state.clock())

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
            work = _drafted(transaction.records, new, fleet, transaction.now)
            transaction.record("work.created", work.id, project=work.project, base=work.round.base)
            transaction.records.mark(work.project, [work.round.base])
            transaction.add(work, fleet, key)
            return work

    def add_agents(self, id: str, new: NewAgents) -> Work:
        with self._command(id, "add", agents=[agent.name for agent in new.team.agents]) as (work, fleet, _):
            commands.add_agents(work, new.team.agents, self._defaults(new), fleet)
        return work

    def stop(self, id: str, agent: str) -> Work:
        if queries.is_integration(id, agent):
            raise refused("The integration agent runs no process, so there is nothing to stop.")
        with self._command(id, "stop", agent=agent) as (work, _, now):
            commands.stop(work, agent, now)
        return work

    def start_again(self, id: str, agent: str, how: StartAgain) -> Work:
        with self._command(id, "start", agent=agent, **how.model_dump(exclude_none=True)) as (work, fleet, now):
            if queries.is_integration(id, agent):
                commands.retry(work)
            else:
                commands.start_again(work, agent, how.fresh, now)
                if how.changes:
                    commands.change_settings(work, agent, self._defaults(how), fleet)
        return work

    def guide(self, id: str, agent: str, text: str) -> Work:
        with self._command(id, "guide", agent=agent) as (work, fleet, now):
            steering.guide(work, agent, text, fleet, now)
        return work

    def pause(self, id: str, agent: str) -> Work:
        with self._command(id, "pause", agent=agent) as (work, _, _):
            steering.pause(work, agent)
        return work

    def resume(self, id: str, agent: str) -> Work:
        with self._command(id, "resume", agent=agent) as (work, _, _):
            steering.resume(work, agent)
        return work

    def reply(self, id: str, agent: str, ask: str | None, reply: Reply) -> Work:
        with self._command(id, "reply", agent=agent, ask=ask, **reply.model_dump()) as (work, _, _):
            steering.reply(work, agent, ask, reply)
        return work

    def begin_editing(self, id: str, agent: str, host: HostId) -> Work:
        with self._command(id, "open", agent=agent, host=host) as (work, fleet, _):
            editing.begin(work, agent, fleet[_linked(host, fleet)])
        return work

    def abandon_editing(self, id: str, agent: str) -> Work:
        with self._command(id, "abandon", agent=agent) as (work, _, _):
            editing.abandon(work, agent)
        return work

    def end_editing(self, id: str, agent: str, host: HostId, person: str, edited: pb.Edited) -> None:
        with self._command(id, "edit", agent=agent, person=person, files=edited.edited) as (work, fleet, now):
            editing.end(work, agent, fleet[host], person, edited, now)

    def note_applied(self, id: str, commit: Commit) -> Work:
        with self._command(id, "apply", commit=commit) as (work, _, _):
            work.applied = commit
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

    def _defaults(self, choice: Choice) -> Defaults:
        with self._state.database.reading() as records:
            return Defaults(choice, records.personas())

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


def _drafted(records: Records, new: NewWork, fleet: Fleet, now: datetime) -> Work:
    assert new.base
    agents = new.team.agents if new.team else preset(new.preset or "implement-test-review")
    id, project, host = WorkId(new_id("w")), new.project or ProjectId(""), origin(new, fleet)
    return commands.create(
        id, project, new.request, new.base, new.uncommitted, agents, Defaults(new, records.personas()), host, fleet, now
    )
