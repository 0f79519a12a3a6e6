"""Browser sessions, and the two ways to one: a link that serves once, or an account at the operator's provider."""

from dataclasses import dataclass
from datetime import timedelta

from plait_coordinator.rules.model.team import Member, Role, Secret, Team
from plait_coordinator.rules.people import rights
from plait_coordinator.team.access import issue, redeem
from plait_coordinator.transactions import State, Transaction
from plait_proto.errors import forbidden
from plait_proto.ids import new_id
from plait_proto.wire import fingerprint

LINK_LIFE = timedelta(minutes=10)
SESSION_LIFE = timedelta(days=14)


@dataclass(frozen=True)
class Account:
    """A person as a provider knows them, with an address that it has verified."""

    issuer: str
    subject: str
    email: str


class SignIn:
    def __init__(self, state: State) -> None:
        self._state = state

    def link(self, name: str | None) -> tuple[Member, str]:
        """Whom it signs in, and its secret."""
        me = self._state.caller
        with self._state.transaction(Role.VIEWER) as transaction:
            member = transaction.records.member_named(name) if name else me
            rights.require_own_or_admin(me, member.id)
            return member, issue(transaction, "link", member, LINK_LIFE, f"made by {me.name}")[1]

    def by_link(self, link: str) -> str:
        """A new session's secret."""
        with self._state.transaction() as transaction:
            member = redeem(transaction, "link", link, "link", "Get a new one with `plait sign-in`, or from an admin.")
            return issue(transaction, "session", member, SESSION_LIFE, "by a link")[1]

    def by_account(self, account: Account, team: str) -> str | list[Team]:
        """A new session's secret or, if the address is in several teams and `team` is none of them, those teams."""
        with self._state.transaction() as transaction:
            records = transaction.records
            found = {member.team: member for member in records.members() if member.email == account.email}
            if not found:
                hint = f"Ask an admin for `plait member add NAME --role ROLE --email {account.email}`."
                raise forbidden(f"No member has the address {account.email}.", hint)
            # Any team's admin can enter any address, so no team may win by being first.
            chosen = [member for member in found.values() if member.team == team or len(found) == 1]
            if not chosen:
                return sorted(map(records.team, found), key=lambda each: each.name)
            transaction.actor = member = chosen[0]
            _bind(transaction, member, account)
            return issue(transaction, "session", member, SESSION_LIFE, f"as {account.email}")[1]

    def end(self, session: str) -> None:
        with self._state.transaction() as transaction:
            if secret := transaction.records.secret(fingerprint(session.encode()), "session"):
                transaction.actor = member = transaction.records.member(secret.member)
                transaction.records.drop_secrets([secret.id])
                transaction.record("session.ended", member, id=secret.id, member=member.name)


def _bind(transaction: Transaction, member: Member, account: Account) -> None:
    """Addresses get handed on to other people; a provider's subjects do not."""
    key = fingerprint(f"{member.id} {account.email} {account.issuer}".encode())
    name = f"{account.subject} at {account.issuer}"
    if not (bound := transaction.records.secret(key, "account")):
        bound = Secret(id=new_id("k"), purpose="account", member=member.id, name=name, created_at=transaction.now)
        transaction.records.add_secret(key, bound)
        transaction.record("account.bound", member, id=bound.id, member=member.name)
    if bound.name != name:
        hint = f"If both are yours, ask an admin for `plait token revoke {bound.id}`."
        raise forbidden(f"Another account has signed in with the address {account.email} before.", hint)
