"""Teams, members and their secrets."""

from collections.abc import Iterable
from datetime import datetime

import sqlalchemy as sa

from plait_coordinator.rules.model.team import Member, Purpose, Secret, Team
from plait_coordinator.store.scope import Scope
from plait_coordinator.store.tables import links, members, secrets, teams
from plait_proto.documents import suggest
from plait_proto.errors import Kind, PlaitError
from plait_proto.ids import MemberId, TeamId


class TeamRecords(Scope):
    def team(self, id: TeamId) -> Team:
        return Team(id=id, name=self._run(sa.select(teams.c.name).filter_by(id=id)).scalar_one())

    def add_team(self, team: Team, first: Member) -> None:
        self._insert(teams, [team.model_dump()])
        self.add_member(first)

    def members(self) -> list[Member]:
        return self._members(members.c.name.is_not(None))

    def member(self, id: MemberId) -> Member:
        return self._members(members.c.id == id)[0]

    def member_named(self, name: str) -> Member:
        """By name or id."""
        key = name.lower().replace("\0", "")
        if found := self._members(members.c.name.is_not(None), sa.or_(members.c.name == key, members.c.id == key)):
            return found[0]
        hint = suggest(name, (member.name for member in self.members()[:50]))
        raise PlaitError(f"There is no member {name[:80]!r}.", hint, Kind.NOT_FOUND)

    def _members(self, *conditions: sa.ColumnElement[bool]) -> list[Member]:
        query = self._select(members.c.id, members.c.state, links.c.project).outerjoin_from(members, links)
        found: dict[str, Member] = {}
        for id, state, project in self._run(query.where(*conditions).distinct().order_by(members.c.id)):
            found.setdefault(id, Member.model_validate_json(state)).linked.extend([project] if project else [])
        return sorted(found.values(), key=lambda member: member.name.lower())

    def add_member(self, member: Member) -> None:
        self._insert(members, [{"id": member.id, "team": member.team, **_member_row(member)}])

    def save_member(self, member: Member) -> None:
        self._run(members.update().filter_by(id=member.id), _member_row(member))

    def add_secret(self, digest: str, secret: Secret) -> None:
        row = {"digest": digest, "id": secret.id, "member": secret.member, "state": secret.model_dump_json()}
        self._insert(secrets, [{**row, "expires": secret.expires_at and secret.expires_at.timestamp()}])

    def save_secret(self, secret: Secret) -> None:
        self._run(secrets.update().filter_by(id=secret.id), {"state": secret.model_dump_json()})

    def secret(self, digest: str, purpose: Purpose) -> Secret | None:
        return next((each for each in self._secrets(secrets.c.digest == digest) if each.purpose == purpose), None)

    def secret_with_id(self, id: str) -> Secret | None:
        return next(iter(self._secrets(secrets.c.id == id, secrets.c.member.in_(self._select(members.c.id)))), None)

    def secrets(self, member: MemberId) -> list[Secret]:
        return sorted(self._secrets(secrets.c.member == member), key=lambda secret: secret.created_at)

    def _secrets(self, *conditions: sa.ColumnElement[bool]) -> list[Secret]:
        return list(map(Secret.model_validate_json, self._column(sa.select(secrets.c.state).where(*conditions))))

    def drop_secrets(self, ids: Iterable[str]) -> None:
        self._run(secrets.delete().where(secrets.c.id.in_(list(ids))))

    def drop_secrets_expired_by(self, time: datetime) -> None:
        self._run(secrets.delete().where(secrets.c.expires <= time.timestamp()))


def _member_row(member: Member) -> dict[str, str | None]:
    return {
        "name": None if member.removed else member.name.lower(),
        "state": member.model_dump_json(exclude={"linked"}),
    }
