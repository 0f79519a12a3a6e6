"""The one way in which state changes: rules run, and their outcome is stored with its events or not at all."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from plait_coordinator.bus import LEDGER, Bus
from plait_coordinator.packages import Packages
from plait_coordinator.rules import events, exchange, scheduling, views
from plait_coordinator.rules.assignments import assignments
from plait_coordinator.rules.attention import FORGOTTEN_AFTER, attention
from plait_coordinator.rules.events import Event
from plait_coordinator.rules.fleet import Fleet, Presence
from plait_coordinator.rules.work import Work
from plait_coordinator.store.database import Database
from plait_coordinator.store.records import Flag, Records
from plait_proto.ids import HostId, WorkId


@dataclass
class Transaction:
    records: Records
    now: datetime
    events: list[Event] = field(default_factory=list)
    wake: set[str] = field(default_factory=set)
    spent_packages: set[str] = field(default_factory=set)

    def record(self, kind: str, work: WorkId | None = None, **data: Any) -> None:
        self.events.append(Event(kind=kind, work=work, data=data))

    def add(self, work: Work, fleet: Fleet, key: str | None) -> None:
        self.records.add_work(work, key)
        self._advance(work, fleet, None)

    @contextmanager
    def changing(self, id: str) -> Iterator[tuple[Work, Fleet]]:
        """A work to apply rules to. Afterwards it is scheduled and stored."""
        work = self.records.work(id)
        fleet = self.records.fleet(work.project, work.id)
        before = views.view(work)
        transfers = {transfer.id for transfer in work.transfers}
        slots = {host: scheduling.slots(work, host) for host in fleet}
        yield work, fleet
        self._advance(work, fleet, before)
        self.spent_packages |= transfers - {transfer.id for transfer in work.transfers}
        for host, taken in slots.items():
            if scheduling.slots(work, host) < taken:
                self.revisit("queued", host)

    def revisit(self, flag: Flag, host: HostId | None = None) -> None:
        """Schedule again the works that a change to this host, or the passing of time, can affect."""
        for id in self.records.flagged_works(flag, host):
            if flag == "queued" and host and self.records.is_full(host):
                return
            with self.changing(id):
                pass

    def _advance(self, work: Work, fleet: Fleet, before: views.Work | None) -> None:
        scheduling.advance(work, fleet, self.now)
        for transfer in work.transfers:
            if not transfer.key and (key := self.records.take_key(transfer.receiver, transfer.id)):
                transfer.key = key.hex()
                self.wake.add(transfer.receiver)
        orders = {
            host: (scheduling.slots(work, host), assignment.SerializeToString())
            for host, assignment in assignments(work, fleet).items()
        }
        after = views.view(work)
        awaited = {fleet[host].presence is Presence.LOST for host in (*orders, *exchange.shortages(work))}
        flags: dict[Flag, bool] = {
            "queued": work.queued,
            "unsettled": work.moving or False in awaited,
            "behind": True in awaited,
        }
        flags["noticeable"] = any(attention(after, self.now + 2 * FORGOTTEN_AFTER))
        self.records.save_work(work, after.status, flags)
        self.wake |= {work.id, *self.records.assign(work.id, orders)}
        self.events += events.changes(before, after)


@dataclass
class State:
    database: Database
    packages: Packages
    bus: Bus = field(default_factory=Bus)
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        with self.database.writing() as records:
            transaction = Transaction(records, self.clock())
            yield transaction
            if transaction.spent_packages:
                transaction.wake |= records.drop_keys(transaction.spent_packages)
            if transaction.events:
                records.append(transaction.events, transaction.now)
                transaction.wake.add(LEDGER)
        self.packages.delete(transaction.spent_packages)
        self.bus.publish(transaction.wake)
