"""What hosts tell the coordinator, and what their silence means. Each method is one transaction."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from google.protobuf.json_format import MessageToDict

from plait_coordinator.bus import CONNECTIONS
from plait_coordinator.rules.hosts import exchange, observing, progress, reports
from plait_coordinator.rules.model.fleet import Host, Offer, Presence
from plait_coordinator.rules.model.item import Transfer
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.shown import events
from plait_coordinator.rules.shown.attention import of_hosts
from plait_coordinator.transactions import State, Transaction
from plait_proto.errors import PlaitError
from plait_proto.ids import HostId, WorkId
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import KEY_LIFE

KEY_STOCK = 64
# A key that is handed out must outlive the package that is sealed to it.
_KEY_SHELF_LIFE = KEY_LIFE - timedelta(days=2)

Reports = tuple[HostId, Sequence[pb.Report]]
# Parsing a work is half of what progress costs. One is reused only if the database still has the very same text.
_Parsed = dict[str, tuple[str, Work]]
_ByWork = dict[str, list[tuple[HostId, pb.Report]]]
_MOST_PARSED = 2000


class Hosts:
    def __init__(self, state: State, replica: str = "") -> None:
        self._state, self.replica = state, replica
        self._parsed: _Parsed = {}

    def get(self, id: str) -> Host:
        with self._state.reading() as records:
            return records.host(id)

    def desired(self, id: HostId) -> tuple[pb.Desired, int]:
        """What should be true on the host, and how many one-time keys it should publish."""
        with self._state.reading() as records:
            stock = records.keys_in_stock(records.host(id).id)
            return records.desired(id), KEY_STOCK - stock if stock < KEY_STOCK // 2 else 0

    def connected(self, *arrivals: tuple[HostId, pb.Offer]) -> None:
        with self._state.transaction() as transaction:
            records, affected = transaction.records, defaultdict(list)
            for id, offer in arrivals:
                _take_offer(transaction, host := records.host(id), offer)
                records.connect(id, self.replica)
                behind = records.flagged_works("behind", id) if host.presence is Presence.LOST else []
                _set_presence(transaction, host, Presence.ONLINE)
                for work_id in (*records.flagged_works("unsettled", id), *behind):
                    affected[work_id].append(id)
            transaction.wake.add(CONNECTIONS)
            for work_id, ids in affected.items():
                with transaction.changing(work_id) as (work, _):
                    for id in ids:
                        exchange.forgive(work, id)

    def offered(self, id: HostId, offer: pb.Offer) -> None:
        if self.get(id).offer != _offer(offer):
            with self._state.transaction() as transaction:
                _take_offer(transaction, host := transaction.records.host(id), offer)
                transaction.records.save_host(host)
                transaction.revisit("unsettled", id)

    def connections(self) -> dict[HostId, str]:
        with self._state.reading() as records:
            return records.connections()

    def disconnected(self, *ids: HostId, replica: str | None = None) -> None:
        with self._state.transaction() as transaction:
            for id in ids:
                if transaction.records.disconnect(id, replica or self.replica):
                    transaction.wake.add(CONNECTIONS)
                    with suppress(PlaitError):  # it may have left because it was revoked
                        _set_presence(transaction, transaction.records.host(id), Presence.OFFLINE)

    def renew_leases(self) -> None:
        """Time in which the coordinator or its database was down is no host's silence."""
        with self._state.transaction() as transaction:
            for host in transaction.records.absent_hosts():
                if host.presence is not Presence.LOST:
                    _set_presence(transaction, host, Presence.OFFLINE)

    def check_leases(self, seconds: float) -> None:
        def overdue(host: Host) -> bool:
            return host.presence is Presence.OFFLINE and self._state.clock() - host.seen_at > timedelta(seconds=seconds)

        with self._state.reading() as records:
            due = any(map(overdue, records.absent_hosts()))
        if due:
            with self._state.transaction() as transaction:
                for host in filter(overdue, transaction.records.absent_hosts()):
                    _set_presence(transaction, host, Presence.LOST)

    def send_notices(self) -> None:
        """Those that had to wait their turn. They are tried on a copy, so that with none due nothing is written."""
        with self._state.reading() as records:
            due = [
                work.id
                for work in records.works_with("advised", None, 1000)
                if observing.observe(work, records.fleet(work.project, work.id), self._state.clock())
            ]
            due += records.overdue_works(self._state.clock())
        for id in due:
            self.revisit(id)

    def revisit(self, id: WorkId) -> None:
        with self._state.transaction() as transaction:
            if transaction.records.known_works([id]):  # it may have been forgotten meanwhile
                with transaction.changing(id):
                    pass

    def expire(self) -> list[WorkId]:
        """Returns the works that are to be revisited, since the passing of time can affect them."""
        with self._state.transaction() as transaction:
            transaction.wake |= transaction.records.expire_keys(transaction.now)
            # Kept for a while, so that whoever brings one is told that it has expired.
            transaction.records.drop_secrets_expired_by(transaction.now - timedelta(days=30))
            works = transaction.records.flagged_works("unsettled", None)
        self._state.packages.expire(transaction.now)
        return works

    def published(self, id: HostId, keys: Sequence[pb.OneTimeKey]) -> None:
        with self._state.transaction() as transaction:
            if (stock := transaction.records.keys_in_stock(id)) < 2 * KEY_STOCK:
                transaction.records.add_keys(id, keys[:KEY_STOCK], transaction.now + _KEY_SHELF_LIFE)
            if not stock:
                transaction.revisit("unsettled", id)
                transaction.revisit("behind", id)

    def reported(self, *group: Reports) -> None:
        with self._state.transaction() as transaction:
            transaction.records.require_hosts({id for id, _ in group})  # what a revoked host says counts for nothing
            by_work: _ByWork = defaultdict(list)
            for id, batch in group:
                _check_keys(transaction, id, batch)
                for report in batch:
                    by_work[report.work_id].append((id, report))
            _take_progress(transaction, by_work, self._parsed)
            # A work that this database never had, as after a restore, must not block the host's journal.
            for work_id in transaction.records.known_works(by_work):
                with transaction.changing(work_id) as (work, fleet):
                    for id, report in by_work[work_id]:
                        if id in fleet:
                            reports.apply(work, id, report, transaction.now)

    def transfer(self, work: str, id: str) -> Transfer | None:
        with self._state.reading() as records, suppress(PlaitError):
            return next((transfer for transfer in records.work(work).transfers if transfer.id == id), None)
        return None

    def held_up(self, work_id: str, id: str, why: str) -> None:
        with self._state.transaction() as transaction, transaction.changing(work_id) as (work, _):
            for transfer in work.transfers:
                if transfer.id == id:
                    transfer.held_up = why

    def uploaded(self, work_id: str, id: str) -> None:
        with self._state.transaction() as transaction, transaction.changing(work_id) as (work, _):
            if not exchange.uploaded(work, id, transaction.now):
                transaction.spent_packages.add(id)


def revoke(transaction: Transaction, host: Host) -> None:
    """Its connection is cut, its attempts are lost, and its name is free again."""
    records = transaction.records
    host.revoked, host.presence = True, Presence.LOST
    records.save_host(host)
    records.drop_stock(host.id)
    records.drop_secrets(secret.id for secret in records.secrets(host.owner.id) if secret.host == host.id)
    transaction.record("host.revoked", host, host=host.name)
    transaction.wake.add(host.id)
    transaction.revisit("unsettled", host.id)
    transaction.revisit("behind", host.id)
    transaction.revisit("watched", host.id)


def _check_keys(transaction: Transaction, host: HostId, batch: Sequence[pb.Report]) -> None:
    if any(report.transfer_failed.fault == pb.FAULT_UNKNOWN_KEY for report in batch):
        # Keys are lost together, so the rest of its stock is no better.
        transaction.records.drop_stock(host)
        transaction.wake.add(host)


def _take_progress(transaction: Transaction, by_work: _ByWork, parsed: _Parsed) -> None:
    """Removes from `by_work` those of which nothing more is said."""
    ids = [id for id, said in by_work.items() if all(report.HasField("running") for _, report in said)]
    changed = {}
    for id, stored in transaction.records.stored_works(ids).items():
        known, work = parsed.pop(id, ("", None))
        work = work if work and known == stored else Work.model_validate_json(stored)
        if (news := progress.apply(work, by_work[id])) is not None:
            del by_work[id]
            if news:
                changed[id] = stored = work.model_dump_json()
                transaction.events += news
                transaction.wake.add(id)
            parsed[id] = stored, work
    transaction.records.save_progress(changed)
    while len(parsed) > _MOST_PARSED:
        del parsed[next(iter(parsed))]


def _offer(offer: pb.Offer) -> Offer:
    return Offer.model_validate(MessageToDict(offer, preserving_proto_field_name=True))


def _take_offer(transaction: Transaction, host: Host, offer: pb.Offer) -> None:
    before, host.offer = host.model_copy(), _offer(offer)
    if host.offer.doubts:
        peers = [peer for peer in transaction.records.hosts() if peer.team == host.team and peer.id != host.id]
        known, now = (events.waiting(of_hosts([each, *peers])) for each in (before, host))
        transaction.events += events.raised(host.team, known, now)


def _set_presence(transaction: Transaction, host: Host, presence: Presence) -> None:
    if changed := presence is not host.presence:
        transaction.record(f"host.{presence}", host, host=host.name)
    if presence is not Presence.LOST:
        host.seen_at = transaction.now
    host.presence = presence
    transaction.records.save_host(host)
    if changed and presence is not Presence.ONLINE:
        transaction.revisit("unsettled", host.id)
    if presence is Presence.LOST:
        transaction.revisit("watched", host.id)
