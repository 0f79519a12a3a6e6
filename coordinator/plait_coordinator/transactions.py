"""The one way in which state changes: rules run, and their outcome is stored with its events or not at all."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from plait_coordinator.bus import LEDGER, Bus
from plait_coordinator.packages import Packages
from plait_coordinator.rules.hosts import placement, scheduling, watching
from plait_coordinator.rules.hosts.assignments import assignments, is_task
from plait_coordinator.rules.model.fleet import Fleet, Host, Presence
from plait_coordinator.rules.model.limits import NO_TERMS
from plait_coordinator.rules.model.team import Member, Role
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import rights
from plait_coordinator.rules.shown import events, views
from plait_coordinator.rules.shown.attention import attention
from plait_coordinator.rules.shown.events import Event, Parts
from plait_coordinator.store.database import Database
from plait_coordinator.store.documents import READ_MARKS, ROOMS, room_key
from plait_coordinator.store.records import Records
from plait_coordinator.store.works import Flag, Order
from plait_proto.ids import HostId, ProjectId, WorkId

# How the works that changed last looked, each with the stored text that it follows from. It halves a change's views.
_shown: OrderedDict[str, tuple[str, Parts]] = OrderedDict()
_MOST_SHOWN = 100


@dataclass
class Transaction:
    records: Records
    now: datetime
    actor: Member | None
    events: list[Event] = field(default_factory=list)
    wake: set[str] = field(default_factory=set)
    spent_packages: set[str] = field(default_factory=set)
    _due: OrderedDict[WorkId, None] = field(default_factory=OrderedDict)
    _reassigned: set[HostId] = field(default_factory=set)

    def record(self, kind: str, about: Work | Host | Member, /, **data: Any) -> None:
        work, actor = about.id if isinstance(about, Work) else None, self.actor and self.actor.name
        self.events.append(Event(kind=kind, team=about.team, work=work, actor=actor, data=data))

    def add(self, work: Work, fleet: Fleet, key: str | None) -> None:
        self.records.add_work(work, key)
        self.records.refer(work.id, work.attachments)
        self._advance(work, fleet, {})
        for id in self.records.watched_works(work.project)[watching.MAX_WATCHED :]:
            with self.changing(id) as (old, _):
                old.watch.retired = True

    @contextmanager
    def changing(self, id: str) -> Iterator[tuple[Work, Fleet]]:
        """A work to apply rules to. Afterwards it is scheduled and stored."""
        work = Work.model_validate_json(stored := self.records.stored_work(id))
        fleet = self.records.fleet(work.project, work.id)
        seen, before = _shown.pop(id, ("", {}))
        before = before if seen == stored else events.parts_of(views.view(work))
        was_open, work.terms = not work.discarded, self.records.terms(work.project)
        transfers = {transfer.id for transfer in work.transfers}
        attachments = work.attachments_in_use
        yield work, fleet
        if work.attachments_in_use != attachments:
            self.records.refer(work.id, work.attachments_in_use)
        if work.discarded:
            self.records.drop_document(READ_MARKS, work.id)
        if work.room and work.discarded and was_open:
            self.records.drop_document(ROOMS, room_key(work.project, work.room.name))
        self._advance(work, fleet, before)
        self.spent_packages |= transfers - {transfer.id for transfer in work.transfers}

    def revisit(self, flag: Flag, host: HostId) -> None:
        """Schedule again the works that a change to this host can affect: at the end, and each only once."""
        self._due |= dict.fromkeys(self.records.flagged_works(flag, host))

    def reconsider(self, project: ProjectId) -> None:
        self._due |= dict.fromkeys(self.records.limited_works(project))

    def follow_up(self) -> None:
        """Schedule the works that are due, and give each free slot to the first work in line."""
        while self._due or self._reassigned:
            if id := next(iter(self._due), None) or self.records.next_to_serve(self._reassigned.pop()):
                self._due.pop(id, None)
                with self.changing(id):
                    pass

    def _advance(self, work: Work, fleet: Fleet, before: Parts) -> None:
        comparer, terms = work.watch.host, work.terms
        scheduling.advance(work, fleet, self.now)
        if work.terms != terms:
            self.records.save_terms(work.project, work.terms)
            if work.terms.exhausted != terms.exhausted:
                self.reconsider(work.project)
        if work.watch.host not in (None, comparer) and not fleet[HostId(work.watch.host or "")].compares:
            self._due |= {id: None for id in self.records.watched_works(work.project) if id != work.id}
        for transfer in work.transfers:
            if not transfer.key and (key := self.records.take_key(transfer.receiver, transfer.id)):
                transfer.key = key.hex()
                self.wake.add(transfer.receiver)
        messages = assignments(work, fleet)
        waiting = [a.queued_for for a in work.round.agents] + [r.queued_for for r in work.round.runs if not r.ended]
        queued = {host for hosts in waiting for host in hosts}
        orders = {
            host: Order(
                placement.slots(work, host),
                work.turn if host in queued else None,
                messages[host].SerializeToString() if host in messages else b"",
            )
            for host in {*messages, *queued}
        }
        after = views.view(work)
        tasked = [host for host, assignment in messages.items() if is_task(assignment)]
        awaited = {fleet[host].presence is Presence.LOST for host in (*tasked, *work.short)}
        known, work.raised = work.raised, list(entries := events.waiting(attention(after, self.now)))
        awaits = {entry.member for entry in entries.values()}
        flags: dict[Flag, bool] = {
            "unsettled": work.active or work.watch.blind or False in awaited or work.waits_for_a_host,
            "behind": True in awaited,
            "watched": bool(work.watch.host),
            "advised": work.active and any(warning.note for warning in work.watch.warnings),
        }
        _shown[work.id] = self.records.save_work(work, after.status, flags, awaits), (parts := events.parts_of(after))
        if len(_shown) > _MOST_SHOWN:
            _shown.popitem(last=False)
        self._reassigned |= (changed := self.records.assign(work.id, orders))
        self.wake |= {work.id, *changed}
        work.terms = NO_TERMS
        self.events += [*events.changes(work.team, work.id, before, parts), *events.raised(work.team, known, entries)]


@dataclass
class State:
    """For a member it holds only their team. With none it holds all, for what hosts and the passing of time do."""

    database: Database
    packages: Packages
    bus: Bus = field(default_factory=Bus)
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    member: Member | None = None

    def acting(self, member: Member) -> "State":
        return replace(self, member=member)

    @property
    def caller(self) -> Member:
        assert self.member
        return self.member

    def reading(self) -> AbstractContextManager[Records]:
        return self.database.reading(self.member.team if self.member else None)

    @contextmanager
    def transaction(self, role: Role = Role.ADMIN) -> Iterator[Transaction]:
        """`role` is the least that a member needs, so a change for which nobody chose one is for admins."""
        if self.member:
            rights.require_role(self.member, role)
        wake: set[str] = set()
        try:
            with self.database.writing(self.member.team if self.member else None) as records:
                transaction = Transaction(records, self.clock(), self.member)
                yield transaction
                transaction.follow_up()
                if transaction.spent_packages:
                    transaction.wake |= records.drop_keys(transaction.spent_packages)
                if transaction.events:
                    records.append(transaction.events, transaction.now)
                    transaction.wake |= {LEDGER, *(event.team for event in transaction.events)}
                wake = transaction.wake
        finally:
            self.bus.publish(wake)  # a commit whose answer was lost may have been stored
        self.packages.delete(transaction.spent_packages)
