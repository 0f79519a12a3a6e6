"""What people can do with works. Each method is one transaction."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from plait_coordinator.rules.hosts import checking, moving, placement
from plait_coordinator.rules.model.attempt import Reply, Status
from plait_coordinator.rules.model.fleet import Fleet, Host, named
from plait_coordinator.rules.model.planning import Planning
from plait_coordinator.rules.model.room import Room
from plait_coordinator.rules.model.split import Choice
from plait_coordinator.rules.model.team import Role
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import commands, editing, queries, rights, steering
from plait_coordinator.rules.people.staffing import Defaults
from plait_coordinator.rules.rounds import planning, rivals, supervising
from plait_coordinator.store.documents import ROOMS, RoomId, room_key
from plait_coordinator.store.projects import scratch_mark
from plait_coordinator.store.records import Records
from plait_coordinator.team.personas import PERSONAS, preset
from plait_coordinator.transactions import Transaction
from plait_coordinator.working import drafts
from plait_coordinator.working.changing import Changing
from plait_coordinator.working.requests import HandOff, NewAgents, NewWork, Resolution, StartAgain
from plait_proto.errors import invalid, refused
from plait_proto.ids import Commit, HostId, ItemId, ProjectId, WorkId, new_id
from plait_proto.v1 import host_pb2 as pb


class Works(Changing):
    def newest(
        self, project: ProjectId | None, statuses: Collection[str], before: WorkId | None, limit: int, query: str = ""
    ) -> list[Work]:
        with self._state.reading() as records:
            return records.works(project, statuses, before, limit, query)

    def wanting_attention(self, project: ProjectId | None, limit: int, everyone: bool) -> list[Work]:
        with self._state.reading() as records:
            return records.works_awaiting(None if everyone else self._me.name, project, limit)

    def watched(self, project: ProjectId | None) -> list[Work]:
        with self._state.reading() as records:
            return records.works_with("watched", project, 1000)

    def preview(self, new: NewWork) -> Work:
        with self._state.reading() as records:
            return self._drafted(records, new, *self._fleet(records, new, preview=True), self._state.clock())

    def fleet(self, new: NewWork, preview: bool) -> tuple[Fleet, Host]:
        """The hosts that a new work could use, and the one that it comes from."""
        with self._state.reading() as records:
            return self._fleet(records, new, preview)

    def create(
        self, new: NewWork, key: str | None = None, then: Callable[[Transaction, WorkId], Work] | None = None
    ) -> Work:
        key = key and f"{self._me.id} {key}"
        with self._state.transaction(Role.EDITOR) as transaction:
            fleet, origin = self._fleet(transaction.records, new, preview=False)
            if key and (work := transaction.records.work_with_key(key)):
                if (work.project, work.request) != (new.project, new.request):
                    raise refused("That idempotency key was used for another request.")
                return work
            work = self._drafted(transaction.records, new, fleet, origin, transaction.now)
            if new.draft:
                drafts.remove(transaction, new.draft, work.id)
            transaction.record("work.created", work, project=work.project, base=work.round.base)
            transaction.records.mark(work.project, [work.round.base])
            transaction.add(work, fleet, key)
            if work.room:
                transaction.records.save_document(
                    ROOMS, room_key(work.project, work.room.name), self._me, RoomId(id=work.id)
                )
            return then(transaction, work.id) if then else work

    def hand_over(self, id: str, name: str | None) -> Work:
        """With no name, an offer is turned down or taken back."""
        with self._state.reading() as records:
            to = records.member_named(name) if name else None
        verb = "end_offer" if not to else "take_over" if to.id == self._me.id else "hand_over"
        with self._change(id, verb, to=to and to.name) as (work, _, _):
            rights.require_hand_over(self._me, work, to)
            work.offered_to = None
            if to:
                commands.hand_over(work, to, self._me)
        return work

    def add_agents(self, id: str, new: NewAgents) -> Work:
        with self._command(id, "add", agents=[agent.name for agent in new.team.agents]) as (work, fleet, _):
            commands.add_agents(work, new.team.agents, self._defaults(new), fleet)
        return work

    def hand_off(self, id: str, how: HandOff) -> Work:
        with self._command(id, "hand_off", **how.model_dump(include={"harness", "persona"})) as (work, fleet, now):
            agents = how.team.agents if how.team else ()
            supervising.hand_off(work, how.text, agents, self._defaults(how), self._me.name, fleet, now)
        return work

    def prefer(self, id: str, agent: str, attempt: int) -> Work:
        with self._command(id, "prefer", agent=agent, attempt=attempt) as (work, _, now):
            commands.prefer(work, agent, attempt, now)
        return work

    def choose(self, id: str, agent: str) -> Work:
        with self._command(id, "choose", agent=agent) as (work, _, now):
            rivals.choose(work, agent, now)
        return work

    def weigh(self, id: str, contest: str | None, merge: bool, by: Choice) -> Work:
        with self._command(id, "merge" if merge else "judge", contest=contest) as (work, fleet, now):
            task, defaults = rivals.contest(work, contest), self._defaults(by)
            rivals.merge(work, task, defaults, fleet, now) if merge else rivals.judge(work, task, defaults, fleet)
        return work

    def stop(self, id: str, agent: str) -> Work:
        with self._halting(id, "stop", agent) as (work, _, now):
            commands.stop(work, agent, now)
        return work

    def start_again(self, id: str, agent: str, how: StartAgain) -> Work:
        with self._change(id, "start", agent=agent, **how.model_dump(exclude_defaults=True)) as (work, fleet, now):
            if queries.is_integration(id, agent):
                rights.require_driver(self._me, work)
                commands.retry(work)
                return work
            found, host = work.round.agent(agent), named(fleet, how.host) if how.host else None
            rights.require_start(self._me, work, found, host, how.changes or how.fresh)
            if host and host.owner.id == self._me.id and not (host.takes(work) or host.online):
                raise refused(f"{host.name} is offline, so it cannot be given your consent.", "Run `plait up` there.")
            if not (host and found.status is Status.WAITING):
                commands.start_again(work, agent, how.fresh, now)
            if how.changes or host:
                commands.change_settings(work, agent, self._defaults(how), fleet, host)
        return work

    def move(self, id: str, agent: str, host: str) -> Work:
        with self._command(id, "move", agent=agent, host=host) as (work, fleet, _):
            moving.begin(work, agent, named(fleet, host))
        return work

    def defer(self, id: str, agent: str, after: str) -> Work:
        with self._command(id, "defer", agent=agent, after=after) as (work, _, now):
            commands.defer(work, agent, after, now)
        return work

    def set_observer(self, id: str, on: bool) -> Work:
        with self._command(id, "observer", on=on) as (work, _, _):
            work.observed = on
        return work

    def guide(self, id: str, agent: str, text: str, attachments: Sequence[str] = ()) -> Work:
        """From anyone but the driver, it is a proposal."""
        verb = "guide" if rights.drives(self._me, self.get(id)) else "propose"
        with self._change(id, verb, agent=agent) as (work, fleet, now), self._state.reading() as records:
            self._say(work, agent, text, (), fleet, now, records.attachments(work.project, attachments))
        return work

    def accept(self, id: str, proposal: str, text: str | None) -> Work:
        with self._command(id, "accept_proposal", proposal=proposal) as (work, fleet, now):
            steering.accept(work, proposal, text, self._me.name, fleet, now)
        return work

    def decline(self, id: str, proposal: str, reason: str | None) -> Work:
        with self._command(id, "decline_proposal", proposal=proposal) as (work, _, _):
            steering.decline(work, proposal, reason, self._me.name)
        return work

    def pause(self, id: str, agent: str) -> Work:
        with self._halting(id, "pause", agent) as (work, _, _):
            steering.pause(work, agent)
        return work

    def resume(self, id: str, agent: str) -> Work:
        with self._halting(id, "resume", agent) as (work, _, _):
            steering.resume(work, agent)
        return work

    def reply(self, id: str, agent: str, ask: str | None, reply: Reply) -> Work:
        with self._change(id, "reply", agent=agent, ask=ask, **reply.model_dump()) as (work, fleet, _):
            rights.require_reply(self._me, work, queries.tool_agent(work, agent), reply, fleet)
            steering.reply(work, agent, ask, reply)
        return work

    def driven_at(self, id: str, host: HostId) -> Work:
        """The work, if the member may edit its files on that host."""
        with self._state.reading() as records:
            rights.require_driver(self._me, work := records.work(id))
            self._own(records.fleet(work.project), host)
            return work

    def begin_editing(self, id: str, agent: str, host: HostId) -> Work:
        with self._command(id, "open", agent=agent, host=host) as (work, fleet, _):
            editing.begin(work, agent, self._own(fleet, host))
        return work

    def abandon_editing(self, id: str, agent: str) -> Work:
        with self._command(id, "abandon", agent=agent) as (work, _, _):
            editing.abandon(work, agent)
        return work

    def end_editing(self, id: str, agent: str, host: HostId, person: str, edited: pb.Edited) -> None:
        with self._command(id, "edit", agent=agent, person=person, files=edited.edited) as (work, fleet, now):
            editing.end(work, agent, fleet[host], person, edited, now)

    def note_applied(self, id: str, commit: Commit, branch: str | None = None) -> Work:
        with self._change(id, "apply", commit=commit) as (work, _, _):
            rights.require_code(self._me, work.project)
            # A teammate who tries the result out has not settled it for the driver.
            counts = rights.drives(self._me, work) and (item := checking.result(work)) and item.commit == commit
            # A branch of a result that is in the checkout already does not open the work again.
            if counts and (work.applied_as or not work.applied):
                work.applied_to, work.applied_as = work.state_of_writers, branch
        return work

    def resolve(self, id: str, how: Resolution) -> Work:
        with self._command(id, "resolve", **how.model_dump(exclude_none=True)) as (work, _, now):
            if how.skip is not None:
                commands.leave_out(work, how.skip, now)
            elif how.regenerate:
                commands.regenerate(work)
            elif how.redo is not None:
                commands.redo(work, how.redo, now)
            else:
                commands.reorder(work, how.order or [])
        return work

    def open_by_hand(self, id: str, host: HostId) -> Work:
        with self._command(id, "open", host=host) as (work, fleet, _):
            commands.open_by_hand(work, self._own(fleet, host).id)
        return work

    def add_resolution(self, id: str, conflict: ItemId, resolution: pb.Item, host: HostId) -> Work:
        with self._command(id, "resolve", by_hand=resolution.commit) as (work, _, _):
            commands.add_resolution(work, conflict, resolution, host)
        return work

    def deliver(self, work: Work, item: ItemId, host: HostId) -> None:
        with self._state.reading() as records:
            name = self._own(records.fleet(work.project), host).name
        if host not in work.items[item].holders:
            with self._change(work.id, "deliver", item=item, host=name) as (changed, _, _):
                if item in changed.items:
                    commands.deliver(changed, item, host)

    def discard(self, id: str, closing: bool = False) -> Work:
        with self._change(id, "close" if closing else "discard") as (work, fleet, _):
            rights.require_driver(self._me, work, steers=False)
            commands.discard(work, fleet, closing)
        return work

    @contextmanager
    def _halting(self, id: str, name: str, agent: str) -> Iterator[tuple[Work, Fleet, datetime]]:
        with self._change(id, name, agent=agent) as (work, fleet, now):
            rights.require_halt(self._me, work, queries.tool_agent(work, agent), fleet)
            yield work, fleet, now

    def _fleet(self, records: Records, new: NewWork, preview: bool) -> tuple[Fleet, Host]:
        rights.require_role(self._me, Role.EDITOR)
        if not new.project and not preview:
            raise invalid("A work needs a project.", "Run `plait link` in its checkout.")
        fleet = records.fleet(project := records.project(new.project).id) if new.project else {}
        if not preview:
            # An agent reads the code, and does what its driver says with it.
            rights.require_code(self._me, project)
        elif new.host and new.host not in fleet:
            rights.require_own(self._me, host := records.host(new.host))
            fleet[host.id] = host
        if new.host:
            return fleet, named(fleet, new.host)
        me, hosts = self._me.id, [host for host in fleet.values() if not host.revoked]
        if not hosts:
            raise invalid("No host has linked this project.", "Run `plait link` in its checkout.")
        willing = {
            host.id for host in hosts if host.offer.consent.given(me, new.project or "", "", host.confines(None))
        }
        return fleet, min(
            hosts, key=lambda h: (h.owner.id != me and h.id not in willing, not h.online, h.owner.id != me, h.name)
        )

    def _drafted(self, records: Records, new: NewWork, fleet: Fleet, origin: Host, now: datetime) -> Work:
        assert new.base
        id, project = WorkId(new_id("w")), new.project or ProjectId("")
        work = commands.create(id, project, new.request, new.base, new.uncommitted, self._me, origin, now)
        work.terms, work.budget = records.terms(project), new.limits
        work.branch, work.project_file = new.branch, new.project_file or work.project_file
        work.began_on, work.fixes_itself = new.began_on, new.preset == "implement-test-review-fix"
        work.attachments = records.attachments(project, new.attachments)
        work.observed = work.project_file.observer if new.observer is None else new.observer
        defaults = Defaults(new, records.documents(PERSONAS))
        if new.supervision:
            work.supervision = new.supervision.model_copy(update={"verifier": defaults.below(new.supervision.verifier)})
        if new.room:
            scratch = records.project_marked([scratch_mark(origin.id)]) == project
            work.room, work.round.kind = Room(name=new.room, scratch=scratch), "talk"
            if records.document(ROOMS, room_key(project, new.room)):
                raise refused(f"The project has a room {new.room!r} already.", "See `plait rooms`.")
        elif new.plan:
            work.planning = Planning(planner=defaults.below(new.plan.planner), workers=defaults.below(Choice()))
            planning.begin(work, "spec" if new.plan.spec else "plan", fleet, now)
        else:
            agents = new.team.agents if new.team else preset(records, new.preset or "implement-test-review")
            supervising.staff(work, agents, defaults, fleet)
        placement.choose_keepers(work, fleet)
        return work
