"""What people can do with their team: its members, and their tokens. Each method is one transaction."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from plait_coordinator.hosts import revoke
from plait_coordinator.rules.model.split import OBSERVER
from plait_coordinator.rules.model.team import Member, Role, Secret, Team
from plait_coordinator.rules.people import commands, rights
from plait_coordinator.team.access import INVITATION_LIFE, found_team, issue
from plait_coordinator.transactions import State, Transaction
from plait_proto.documents import Document
from plait_proto.errors import Kind, PlaitError, forbidden, invalid, refused
from plait_proto.ids import MemberId, new_id
from plait_proto.parts import Name, Reference, folded

MAX_MEMBERS = 10_000
Email = Annotated[str, Field(pattern=r"^$|^[^@\s\x00-\x1f]{1,200}@[^@\s\x00-\x1f]{1,200}$"), AfterValidator(str.lower)]


class MemberChange(Document):
    role: Annotated[Role, BeforeValidator(folded)] | None = None
    email: Email | None = Field(default=None, description="Empty for none.")


class NewMember(MemberChange):
    name: Name


class NewInvitation(MemberChange):
    member: Name | None = Field(default=None, description="Default: you. One who is new needs a role.")
    local: bool = Field(default=False, description="For a host on the coordinator's own machine.")


class NewToken(Document):
    name: Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,100}$")]
    days: int | None = Field(default=None, ge=1, le=36500, description="Default: until it is revoked.")


class NewTeam(Document):
    name: Name
    admin: Name


class Members:
    def __init__(self, state: State) -> None:
        self._state, self._me = state, state.caller

    def team(self) -> Team:
        with self._state.reading() as records:
            return records.team(self._me.team)

    def all(self) -> list[Member]:
        with self._state.reading() as records:
            return records.members()

    def named(self, name: str) -> Member:
        with self._state.reading() as records:
            return records.member_named(name)

    def add(self, new: NewMember) -> Member:
        with self._state.transaction() as transaction:
            return self._add(transaction, new.name, new)

    def change(self, name: Reference, change: MemberChange) -> Member:
        with self._state.transaction() as transaction:
            member = transaction.records.member_named(name)
            if change.role not in (None, Role.ADMIN):
                _require_another_admin(transaction, member)
            _apply(transaction, member, change)
            transaction.record("member.changed", member, member=member.name, **change.model_dump(exclude_none=True))
            return member

    def remove(self, name: Reference) -> Member:
        """Their tokens and hosts are revoked, and the agents of works that they drive are stopped."""
        with self._state.transaction() as transaction:
            records = transaction.records
            _require_another_admin(transaction, member := records.member_named(name))
            member.removed = True
            records.save_member(member)
            transaction.record("member.removed", member, member=member.name)
            records.drop_secrets(secret.id for secret in records.secrets(member.id))
            for id in {*records.flagged_works("unsettled", None), *records.flagged_works("behind", None)}:
                if records.work(id).driver.id == member.id:
                    with transaction.changing(id) as (work, _):
                        commands.stop_all(work, transaction.now)
            for host in records.hosts():
                if host.owner.id == member.id:
                    revoke(transaction, host)
            return member

    def allow(self, name: Reference, project: str, allowed: bool) -> Member:
        """To see a project's code without a host that has linked it."""
        with self._state.transaction() as transaction:
            member, found = transaction.records.member_named(name), transaction.records.project(project)
            member.allowed = [each for each in member.allowed if each != found.id] + [found.id] * allowed
            transaction.records.save_member(member)
            transaction.record(
                f"code.{'allowed' if allowed else 'disallowed'}", member, member=member.name, project=found.name
            )
            return member

    def invite(self, new: NewInvitation) -> tuple[Member, str]:
        """A join code's secret, for a machine of this member."""
        with self._state.transaction(Role.VIEWER) as transaction:
            name = new.member or self._me.name
            member = next((each for each in transaction.records.members() if each.name.lower() == name.lower()), None)
            rights.require_own_or_admin(self._me, member.id if member else "")
            member = member or self._add(transaction, name, new)
            if new.role not in (None, member.role) or new.email not in (None, member.email or ""):
                hint = f"Give a new member's name with --member, or change this one with `plait member edit {name}`."
                raise invalid(f"{member.name} is a member already, as {member.role}.", hint)
            return member, issue(transaction, "invitation", member, INVITATION_LIFE)[1]

    def add_team(self, new: NewTeam) -> tuple[Member, str]:
        """Its admin, and a join code's secret for them."""
        if not self._me.operator:
            raise forbidden(
                "Only the coordinator's operator can add a team.", "That is the member whom its own home acts as."
            )
        with self._state.transaction() as transaction:
            transaction.record("team.added", self._me, name=new.name)
            admin = found_team(transaction, new.name, new.admin)
            return admin, issue(transaction, "invitation", admin, INVITATION_LIFE)[1]

    def tokens(self, name: Reference | None) -> list[Secret]:
        """With sessions, and invitations and links that could still be used."""
        with self._state.reading() as records:
            member = records.member_named(name) if name else self._me
            rights.require_own_or_admin(self._me, member.id)
            return [each for each in records.secrets(member.id) if not (each.used or each.expired(self._state.clock()))]

    def new_token(self, new: NewToken) -> tuple[Secret, str]:
        with self._state.transaction(Role.VIEWER) as transaction:
            return issue(transaction, "token", self._me, timedelta(new.days) if new.days else None, new.name)

    def revoke_token(self, id: str) -> Secret:
        with self._state.transaction(Role.VIEWER) as transaction:
            if not (secret := transaction.records.secret_with_id(id)):
                raise PlaitError(f"There is no token {id!r}.", "List them with `plait token list`.", Kind.NOT_FOUND)
            rights.require_own_or_admin(self._me, secret.member)
            if secret.of_host and secret.host:
                name = transaction.records.host(secret.host).name
                message = f"Without that token, {name} would go on taking work, and its owner could not stop it there."
                raise refused(message, f"Revoke the two together: plait host revoke {name}")
            transaction.records.drop_secrets([id])
            owner = transaction.records.member(secret.member)
            transaction.record(f"{secret.purpose}.revoked", owner, id=id, member=owner.name, name=secret.name)
            return secret

    def _add(self, transaction: Transaction, name: str, change: MemberChange) -> Member:
        members = transaction.records.members()
        if any(member.name.lower() == name.lower() for member in members):
            raise refused(f"There is a member {name!r} already.", "Change them with `plait member edit`.")
        if name.lower() == OBSERVER:
            raise invalid(f"The name {name!r} is reserved: the audit has it for Plait's own observer.")
        if not change.role:
            raise invalid(f"{name} is new to the team, and needs a role.", f"Give --role: {', '.join(Role)}.")
        if len(members) >= MAX_MEMBERS:
            raise refused(f"The team has {MAX_MEMBERS:,} members, which is the limit.")
        member = Member(id=MemberId(new_id("m")), team=self._me.team, name=name, role=change.role)
        transaction.records.add_member(member)
        _apply(transaction, member, change)
        transaction.record("member.added", member, member=name, role=member.role)
        return member


def _apply(transaction: Transaction, member: Member, change: MemberChange) -> None:
    others = (other for other in transaction.records.members() if other.id != member.id)
    if change.email and (taken := next((other for other in others if other.email == change.email), None)):
        raise refused(f"That address belongs to {taken.name}.")
    member.role = change.role or member.role
    member.email = member.email if change.email is None else change.email or None
    transaction.records.save_member(member)


def _require_another_admin(transaction: Transaction, member: Member) -> None:
    if member.operator:
        raise refused(f"The coordinator's own home acts as {member.name}, who therefore stays an admin.")
    if [other.id for other in transaction.records.members() if other.role is Role.ADMIN] == [member.id]:
        raise refused(f"{member.name} is the team's last admin.", "Make another member an admin first.")
