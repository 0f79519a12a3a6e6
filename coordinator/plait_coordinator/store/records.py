"""Every query, within one transaction."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, get_args

import sqlalchemy as sa
from pydantic import BaseModel

from plait_coordinator.rules.events import Entry, Event
from plait_coordinator.rules.fleet import Host
from plait_coordinator.rules.split import Persona
from plait_coordinator.rules.work import Work
from plait_coordinator.store.tables import (
    assignments,
    events,
    head,
    hosts,
    links,
    marks,
    one_time_keys,
    personas,
    projects,
    secrets,
    works,
)
from plait_proto.errors import Kind, PlaitError
from plait_proto.ids import Commit, HostId, ProjectId, WorkId
from plait_proto.v1 import host_pb2 as pb

# An agent waits for a slot; something is under way; something waits only for hosts that are past their lease;
# something may need a person.
Flag = Literal["queued", "unsettled", "behind", "noticeable"]
Purpose = Literal["token", "invitation"]


class Project(BaseModel):
    id: ProjectId
    name: str
    hosts: list[HostId] = []


class Records:
    def __init__(self, connection: sa.Connection) -> None:
        self._run = connection.execute

    def _column(self, query: sa.Select[Any]) -> list[Any]:
        return list(self._run(query).scalars())

    def _insert(self, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self._run(table.insert(), rows)

    # The ledger

    def cursor(self) -> int:
        return int(self._run(sa.select(head.c.cursor)).scalar_one())

    def append(self, new: Sequence[Event], now: datetime) -> None:
        last = self._run(head.update().values(cursor=head.c.cursor + len(new)).returning(head.c.cursor)).scalar_one()
        entries = [Entry(**dict(event), cursor=n, at=now) for n, event in enumerate(new, last - len(new) + 1)]
        self._insert(events, [{"cursor": e.cursor, "work": e.work, "entry": e.model_dump_json()} for e in entries])

    def entries(self, after: int, work: WorkId | None, limit: int) -> list[Entry]:
        query = sa.select(events.c.entry).where(events.c.cursor > after).order_by(events.c.cursor).limit(limit)
        rows = self._column(query.where(events.c.work == work) if work else query)
        return [Entry.model_validate_json(row) for row in rows]

    # Works

    def work(self, id: str) -> Work:
        if found := self._works(works.c.id == id):
            return found[0]
        raise PlaitError(f"There is no work {id[:80]!r}.", "List them with `plait works`.", Kind.NOT_FOUND)

    def work_with_key(self, key: str) -> Work | None:
        return next(iter(self._works(works.c.idempotency_key == key)), None)

    def works(
        self, project: ProjectId | None, statuses: Collection[str], before: WorkId | None, limit: int
    ) -> list[Work]:
        """Newest first."""
        conditions = [works.c.project == project] if project else []
        if statuses:
            conditions.append(works.c.status.in_(statuses))
        if before:
            conditions.append(works.c.position < sa.select(works.c.position).filter_by(id=before).scalar_subquery())
        return self._works(*conditions, limit=limit)

    def noticeable_works(self, project: ProjectId | None, limit: int) -> list[Work]:
        return self._works(
            works.c.noticeable == sa.true(), *([works.c.project == project] if project else []), limit=limit
        )

    def _works(self, *conditions: sa.ColumnElement[bool], limit: int = 1) -> list[Work]:
        query = sa.select(works.c.state).where(*conditions).order_by(works.c.position.desc()).limit(limit)
        return [Work.model_validate_json(state) for state in self._column(query)]

    def flagged_works(self, flag: Flag, host: HostId | None) -> list[WorkId]:
        """Oldest first, among the projects that the host has linked."""
        query = sa.select(works.c.id).where(works.c[flag] == sa.true()).order_by(works.c.position)
        if host:
            query = query.where(works.c.project.in_(sa.select(links.c.project).filter_by(host=host)))
        return self._column(query)

    def add_work(self, work: Work, key: str | None) -> None:
        row = {"id": work.id, "project": work.project, "position": self.cursor(), "idempotency_key": key}
        self._insert(works, [{**row, "state": "", "status": "", **dict.fromkeys(get_args(Flag), False)}])

    def save_work(self, work: Work, status: str, flags: Mapping[Flag, bool]) -> None:
        row = {"state": work.model_dump_json(), "status": status, **{str(flag): on for flag, on in flags.items()}}
        self._run(works.update().where(works.c.id == work.id), row)

    def assign(self, work: WorkId, new: Mapping[HostId, tuple[int, bytes]]) -> set[HostId]:
        """Store each host's slots and assignment for a work. Returns the hosts for which they changed."""
        columns = assignments.c.host, assignments.c.slots, assignments.c.message
        old = {row[0]: (row[1], row[2]) for row in self._run(sa.select(*columns).filter_by(work=work))}
        changed = {host for host in {*old, *new} if old.get(host) != new.get(host)}
        if changed:
            self._run(assignments.delete().filter_by(work=work))
            rows = [{"host": host, "work": work, "slots": n, "message": data} for host, (n, data) in new.items()]
            self._insert(assignments, rows)
        return changed

    def desired(self, host: HostId) -> pb.Desired:
        messages = self._column(sa.select(assignments.c.message).filter_by(host=host).order_by(assignments.c.work))
        linked = self._column(sa.select(links.c.project).filter_by(host=host).order_by(links.c.project))
        keys = self._column(sa.select(one_time_keys.c.id).filter_by(host=host).order_by(one_time_keys.c.id))
        return pb.Desired(assignments=map(pb.Assignment.FromString, messages), project_ids=linked, key_ids=keys)

    # Hosts

    def hosts(self) -> list[Host]:
        return list(map(Host.model_validate_json, self._column(sa.select(hosts.c.state).order_by(hosts.c.name))))

    def host(self, id: str) -> Host:
        if found := self._column(sa.select(hosts.c.state).filter_by(id=id)):
            return Host.model_validate_json(found[0])
        raise PlaitError(f"There is no host {id[:80]!r}.", "List them with `plait hosts`.", Kind.NOT_FOUND)

    def add_host(self, host: Host) -> None:
        self._insert(hosts, [{"id": host.id, "name": host.name.lower(), "state": host.model_dump_json()}])

    def save_host(self, host: Host) -> None:
        self._run(hosts.update().filter_by(id=host.id), {"state": host.model_dump_json()})

    def fleet(self, project: ProjectId, apart_from: str = "") -> dict[HostId, Host]:
        """The hosts that have linked a project, with the slots taken by works other than `apart_from`."""
        found = {}
        for state, haves, busy in self._run(_FLEET, {"project": project, "work": apart_from}):
            host = Host.model_validate_json(state)
            host.haves, host.busy = haves.split(), busy or 0
            found[host.id] = host
        return found

    def is_full(self, host: HostId) -> bool:
        taken = self._run(sa.select(sa.func.sum(assignments.c.slots)).filter_by(host=host)).scalar()
        return (taken or 0) >= max(self.host(host).offer.max_agents, 1)

    def add_keys(self, host: HostId, keys: Iterable[pb.OneTimeKey], expires: datetime) -> None:
        row = {"host": host, "expires": expires.timestamp()}
        self._insert(one_time_keys, [{**row, "id": key.id, "key": key.SerializeToString()} for key in keys])

    def keys_in_stock(self, host: HostId) -> int:
        return len(self._column(sa.select(one_time_keys.c.id).filter_by(host=host, transfer=None)))

    def take_key(self, host: HostId, transfer: str) -> bytes | None:
        stock = sa.select(one_time_keys.c.id).filter_by(host=host, transfer=None)
        oldest = stock.order_by(one_time_keys.c.expires).limit(1).scalar_subquery()
        taken = one_time_keys.update().filter_by(host=host, id=oldest).values(transfer=transfer)
        return self._run(taken.returning(one_time_keys.c.key)).scalar()

    def drop_stock(self, host: HostId) -> None:
        self._run(one_time_keys.delete().filter_by(host=host, transfer=None))

    def drop_keys(self, transfers: Collection[str]) -> set[HostId]:
        """Returns the hosts whose keys they were."""
        spent = one_time_keys.delete().where(one_time_keys.c.transfer.in_(transfers))
        return set(self._run(spent.returning(one_time_keys.c.host)).scalars())

    # Projects

    def projects(self, id: str | None = None) -> list[Project]:
        query = sa.select(projects.c.id, projects.c.name, links.c.host).outerjoin(links).order_by(projects.c.name)
        found: dict[str, Project] = {}
        for project, name, host in self._run(query.where(projects.c.id == id) if id else query):
            found.setdefault(project, Project(id=project, name=name)).hosts.extend([host] if host else [])
        return list(found.values())

    def project(self, id: str) -> Project:
        if found := self.projects(id or "-"):
            return found[0]
        raise PlaitError(f"There is no project {id[:80]!r}.", "Run `plait link` in its checkout.", Kind.NOT_FOUND)

    def project_marked(self, any_of: Collection[str]) -> ProjectId | None:
        """The project that shares the most marks."""
        query = sa.select(marks.c.project).where(marks.c.mark.in_(any_of)).group_by(marks.c.project)
        return self._run(query.order_by(sa.func.count().desc(), marks.c.project).limit(1)).scalar()

    def add_project(self, project: Project) -> None:
        self._insert(projects, [{"id": project.id, "name": project.name}])

    def mark(self, project: ProjectId, new: Collection[str]) -> None:
        known = self._column(sa.select(marks.c.mark).where(marks.c.project == project, marks.c.mark.in_(new)))
        self._insert(marks, [{"project": project, "mark": mark} for mark in set(new) - set(known)])

    def link(self, project: ProjectId, host: HostId, haves: Sequence[Commit]) -> None:
        self._run(links.delete().filter_by(project=project, host=host))
        self._insert(links, [{"project": project, "host": host, "haves": " ".join(haves)}])

    # Personas

    def personas(self) -> dict[str, Persona]:
        rows = self._run(sa.select(personas.c.name, personas.c.state).order_by(personas.c.name))
        return {name: Persona.model_validate_json(state) for name, state in rows}

    def save_persona(self, name: str, persona: Persona | None) -> None:
        self._run(personas.delete().filter_by(name=name.lower()))
        self._insert(personas, [{"name": name.lower(), "state": persona.model_dump_json()}] if persona else [])

    # Secrets

    def add_secret(self, digest: str, purpose: Purpose, expires: datetime | None) -> None:
        self._insert(secrets, [{"digest": digest, "purpose": purpose, "expires": expires and expires.timestamp()}])

    def has_secret(self, digest: str, purpose: Purpose, now: datetime) -> bool:
        fresh = sa.or_(secrets.c.expires.is_(None), secrets.c.expires > now.timestamp())
        return bool(self._column(sa.select(secrets.c.digest).filter_by(digest=digest, purpose=purpose).where(fresh)))

    def drop_secret(self, digest: str) -> None:
        self._run(secrets.delete().filter_by(digest=digest))

    def expire(self, now: datetime) -> set[HostId]:
        """Drop secrets and one-time keys past their time. Returns the hosts that lost keys."""
        self._run(secrets.delete().where(secrets.c.expires <= now.timestamp()))
        old = one_time_keys.delete().filter_by(transfer=None).where(one_time_keys.c.expires <= now.timestamp())
        return set(self._run(old.returning(one_time_keys.c.host)).scalars())


_BUSY = sa.select(sa.func.sum(assignments.c.slots)).where(
    assignments.c.host == hosts.c.id, assignments.c.work != sa.bindparam("work")
)
_FLEET = (
    sa.select(hosts.c.state, links.c.haves, _BUSY.scalar_subquery())
    .join_from(hosts, links)
    .where(links.c.project == sa.bindparam("project"))
)
