"""What hosts tell the coordinator, and what their silence means. Each method is one transaction."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import groupby

from google.protobuf.json_format import MessageToDict

from plait_coordinator.bus import CONNECTIONS
from plait_coordinator.rules.hosts import exchange, observing, reports
from plait_coordinator.rules.model.fleet import Host, Offer, Presence
from plait_coordinator.rules.model.item import Transfer
from plait_coordinator.rules.shown import events
from plait_coordinator.rules.shown.attention import of_hosts
from plait_coordinator.transactions import State, Transaction
from plait_proto.errors import PlaitError
from plait_proto.ids import HostId
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import KEY_LIFE

KEY_STOCK = 64
# A key that is handed out must outlive the package that is sealed to it.
_KEY_SHELF_LIFE = KEY_LIFE - timedelta(days=2)


class Hosts:
    def __init__(self, state: State, replica: str = "") -> None:
        self._state, self.replica = state, replica

    def all(self) -> list[Host]:
        with self._state.reading() as records:
            return records.hosts()

    def get(self, id: str) -> Host:
        with self._state.reading() as records:
            return records.host(id)

    def desired(self, id: HostId) -> tuple[pb.Desired, int]:
        """What should be true on the host, and how many one-time keys it should publish."""
        with self._state.reading() as records:
            stock = records.keys_in_stock(records.host(id).id)
            return records.desired(id), KEY_STOCK - stock if stock < KEY_STOCK // 2 else 0

    def connected(self, id: HostId, offer: pb.Offer) -> None:
        with self._state.transaction() as transaction:
            host = transaction.records.host(id)
            _take_offer(transaction, host, offer)
            transaction.records.connect(id, self.replica)
            transaction.wake.add(CONNECTIONS)
            behind = transaction.records.flagged_works("behind", id) if host.presence is Presence.LOST else []
            _set_presence(transaction, host, Presence.ONLINE)
            for work_id in dict.fromkeys([*transaction.records.flagged_works("unsettled", id), *behind]):
                with transaction.changing(work_id) as (work, _):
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

    def disconnected(self, id: HostId, replica: str | None = None) -> None:
        with self._state.transaction() as transaction:
            if transaction.records.disconnect(id, replica or self.replica):
                transaction.wake.add(CONNECTIONS)
                with suppress(PlaitError):  # it may have left because it was revoked
                    _set_presence(transaction, transaction.records.host(id), Presence.OFFLINE)

    def renew_leases(self) -> None:
        """Time in which the coordinator or its database was down is no host's silence."""
        with self._state.transaction() as transaction:
            connected = transaction.records.connections()
            for host in transaction.records.hosts():
                if host.presence is not Presence.LOST and host.id not in connected:
                    _set_presence(transaction, host, Presence.OFFLINE)

    def check_leases(self, seconds: float) -> None:
        def overdue(host: Host) -> bool:
            return host.presence is Presence.OFFLINE and self._state.clock() - host.seen_at > timedelta(seconds=seconds)

        if any(map(overdue, self.all())):
            with self._state.transaction() as transaction:
                for host in filter(overdue, transaction.records.hosts()):
                    _set_presence(transaction, host, Presence.LOST)

    def send_notices(self) -> None:
        """Those that had to wait their turn. They are tried on a copy, so that with none due nothing is written."""
        with self._state.reading() as records:
            due = [
                work.id
                for work in records.works_with("unsettled", None, 1000)
                if any(warning.note for warning in work.watch.warnings)
                and observing.observe(work, records.fleet(work.project, work.id), self._state.clock())
            ]
        for id in due:
            with self._state.transaction() as transaction, transaction.changing(id):
                pass

    def expire(self) -> None:
        with self._state.transaction() as transaction:
            transaction.wake |= transaction.records.expire_keys(transaction.now)
            # Kept for a while, so that whoever brings one is told that it has expired.
            transaction.records.drop_secrets_expired_by(transaction.now - timedelta(days=30))
            transaction.revisit("unsettled")
        self._state.packages.expire(transaction.now)

    def published(self, id: HostId, keys: Sequence[pb.OneTimeKey]) -> None:
        with self._state.transaction() as transaction:
            awaited = not transaction.records.keys_in_stock(id)
            transaction.records.add_keys(id, keys[:KEY_STOCK], transaction.now + _KEY_SHELF_LIFE)
            if awaited:
                transaction.revisit("unsettled", id)
                transaction.revisit("behind", id)

    def reported(self, id: HostId, batch: Sequence[pb.Report]) -> None:
        with self._state.transaction() as transaction:
            transaction.records.host(id)  # what a revoked host says counts for nothing
            if any(report.transfer_failed.fault == pb.FAULT_UNKNOWN_KEY for report in batch):
                # Keys are lost together, so the rest of its stock is no better.
                transaction.records.drop_stock(id)
                transaction.wake.add(id)
            for work_id, group in groupby(batch, key=lambda report: report.work_id):
                # A work that this database never had, as after a restore, must not block the host's journal.
                with suppress(PlaitError), transaction.changing(work_id) as (work, fleet):
                    for report in group if id in fleet else ():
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


def _offer(offer: pb.Offer) -> Offer:
    return Offer.model_validate(MessageToDict(offer, preserving_proto_field_name=True))


def _take_offer(transaction: Transaction, host: Host, offer: pb.Offer) -> None:
    before, host.offer = host.model_copy(), _offer(offer)
    if host.offer.doubts:
        peers = [peer for peer in transaction.records.hosts() if peer.team == host.team and peer.id != host.id]
        known, now = (events.waiting(of_hosts([each, *peers])) for each in (before, host))
        transaction.events += events.raised(host.team, known, now)


def _set_presence(transaction: Transaction, host: Host, presence: Presence) -> None:
    if presence is not host.presence:
        transaction.record(f"host.{presence}", host, host=host.name)
    if presence is not Presence.LOST:
        host.seen_at = transaction.now
    host.presence = presence
    transaction.records.save_host(host)
    if presence is not Presence.ONLINE:
        transaction.revisit("unsettled", host.id)
    if presence is Presence.LOST:
        transaction.revisit("watched", host.id)
