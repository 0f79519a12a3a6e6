"""API tokens, invitations, and the enrolment that turns an invitation into a host."""

import secrets
from datetime import timedelta

from plait_coordinator.rules.fleet import Host
from plait_coordinator.rules.split import safe_name
from plait_coordinator.store.records import Purpose
from plait_coordinator.transactions import State, Transaction
from plait_proto.errors import Kind, PlaitError, invalid, refused
from plait_proto.ids import HostId, new_id
from plait_proto.wire import fingerprint

INVITATION_LIFE = timedelta(hours=1)


class Access:
    def __init__(self, state: State) -> None:
        self._state = state

    def accepts(self, token: str) -> bool:
        with self._state.database.reading() as records:
            return records.has_secret(fingerprint(token.encode()), "token", self._state.clock())

    def new_token(self) -> str:
        with self._state.transaction() as transaction:
            return _issue(transaction, "token", None)

    def invite(self) -> str:
        with self._state.transaction() as transaction:
            return _issue(transaction, "invitation", INVITATION_LIFE)

    def enrol(self, secret: str, name: str, identity_key: bytes) -> tuple[Host, str]:
        """The new host and an API token for its CLI. A refused name does not use the invitation up."""
        with self._state.transaction() as transaction:
            records, digest = transaction.records, fingerprint(secret.encode())
            if not records.has_secret(digest, "invitation", transaction.now):
                hint = "Ask for a new one with `plait host invite`."
                raise PlaitError("This join code was used already, or has expired.", hint, Kind.UNAUTHORIZED)
            try:
                safe_name(name)
            except ValueError as error:
                raise invalid(f"{error}.") from None
            if any(host.name.lower() == name.lower() for host in records.hosts()):
                raise refused(f"There is a host named {name!r} already.", "Choose another with --name.")
            host = Host(id=HostId(new_id("h")), name=name, identity_key=identity_key.hex(), seen_at=transaction.now)
            records.drop_secret(digest)
            records.add_host(host)
            transaction.record("host.enrolled", host=host.id, name=name)
            return host, _issue(transaction, "token", None)


def _issue(transaction: Transaction, purpose: Purpose, life: timedelta | None) -> str:
    secret = secrets.token_urlsafe(24)
    transaction.records.add_secret(fingerprint(secret.encode()), purpose, transaction.now + life if life else None)
    transaction.record(f"{purpose}.issued")
    return secret
