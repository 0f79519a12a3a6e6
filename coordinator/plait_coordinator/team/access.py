"""Secrets: how a request or a new machine comes to act as a member. Only digests are stored."""

import getpass
import re
import secrets
from datetime import timedelta

from plait_coordinator.rules.model.fleet import Host
from plait_coordinator.rules.model.split import checked_name
from plait_coordinator.rules.model.team import Member, Purpose, Role, Secret, Team
from plait_coordinator.store.records import Records
from plait_coordinator.transactions import State, Transaction
from plait_proto.errors import Kind, PlaitError, refused
from plait_proto.ids import HostId, MemberId, TeamId, new_id
from plait_proto.wire import fingerprint

INVITATION_LIFE = timedelta(hours=1)
MAX_SECRETS = 1000  # of one member


class Access:
    def __init__(self, state: State) -> None:
        self._state = state

    def member(self, token: str, purpose: Purpose = "token") -> Member | None:
        return self.holder(fingerprint(token.encode()), purpose)

    def holder(self, digest: str, purpose: Purpose) -> Member | None:
        with self._state.reading() as records:
            secret = records.secret(digest, purpose)
            return _holder(records, secret) if secret and not secret.expired(self._state.clock()) else None

    def accepts(self, token: str) -> bool:
        return self.member(token) is not None

    def new_token(self) -> str:
        """For the coordinator's own home. The first one makes a team of one, of which its user need know nothing."""
        with self._state.transaction() as transaction:
            operator = next((member for member in transaction.records.members() if member.operator), None)
            if not operator:
                name = re.sub(r"[^A-Za-z0-9]+", "-", _user()).strip("-")[:40] or "admin"
                operator = found_team(transaction, name, name, operator=True)
            transaction.actor = operator
            return issue(transaction, "token", operator, name="the coordinator's home")[1]

    def enrol(self, code: str, name: str, identity_key: bytes) -> tuple[Host, str]:
        """The new host and an API token for its CLI. A refused name does not use the invitation up."""
        with self._state.transaction() as transaction:
            records = transaction.records
            owner = redeem(transaction, "invitation", code, "join code", "Ask for a new one with `plait host invite`.")
            if records.has_host_named(owner.team, name):
                hint = f"Choose another with --name. If this machine replaces it, first run `plait host revoke {name}`."
                raise refused(f"There is a host named {name!r} already.", hint)
            host = Host(
                id=HostId(new_id("h")),
                team=owner.team,
                name=checked_name(name),
                owner=owner.person,
                identity_key=identity_key.hex(),
                seen_at=transaction.now,
            )
            records.add_host(host)
            transaction.record("host.enrolled", host, host=host.name, fingerprint=host.fingerprint)
            return host, issue(transaction, "token", owner, name=f"commands on {name}", host=host.id)[1]


def found_team(transaction: Transaction, name: str, admin: str, operator: bool = False) -> Member:
    team = Team(id=TeamId(new_id("t")), name=name)
    first = Member(id=MemberId(new_id("m")), team=team.id, name=admin, role=Role.ADMIN, operator=operator)
    transaction.records.add_team(team, first)
    transaction.record("team.created", first, name=name, admin=admin)
    return first


def issue(
    transaction: Transaction,
    purpose: Purpose,
    member: Member,
    life: timedelta | None = None,
    name: str = "",
    host: HostId | None = None,
) -> tuple[Secret, str]:
    """What is stored, and the secret itself, which cannot be had again."""
    now, text = transaction.now, secrets.token_urlsafe(24)
    if sum(not (each.used or each.expired(now)) for each in transaction.records.secrets(member.id)) >= MAX_SECRETS:
        raise refused(f"{member.name} has {MAX_SECRETS} tokens and codes, which is the limit.", "Revoke some.")
    # Whoever has a stolen machine must not outlast its revocation by a token that they made there.
    of_host, host = (
        bool(host),
        host or (actor.through if (actor := transaction.actor) and actor.id == member.id else None),
    )
    ends = now + life if life else None
    secret = Secret(
        id=new_id("k"),
        purpose=purpose,
        member=member.id,
        name=name,
        host=host,
        of_host=of_host,
        created_at=now,
        expires_at=ends,
    )
    transaction.records.add_secret(fingerprint(text.encode()), secret)
    transaction.record(f"{purpose}.issued", member, id=secret.id, member=member.name, name=name)
    return secret, text


def redeem(transaction: Transaction, purpose: Purpose, text: str, what: str, hint: str) -> Member:
    """Use up a secret that serves once. The rest of the transaction is its member's doing."""
    secret = transaction.records.secret(fingerprint(text.encode()), purpose)
    if not secret or secret.used or secret.expired(transaction.now):
        fault = "is not known here" if not secret else "was used already" if secret.used else "has expired"
        raise PlaitError(f"This {what} {fault}.", hint, Kind.UNAUTHORIZED)
    secret.used = True
    transaction.records.save_secret(secret)
    transaction.actor = _holder(transaction.records, secret)
    return transaction.actor


def _holder(records: Records, secret: Secret) -> Member:
    return records.member(secret.member).model_copy(update={"through": secret.host})


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""
