"""Works, their comments and assignments, and the ledger."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Literal, NamedTuple, get_args

import sqlalchemy as sa

from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import searching
from plait_coordinator.rules.shown.events import Entry, Event
from plait_coordinator.rules.shown.shapes import Comment
from plait_coordinator.store.scope import Query, Scope
from plait_coordinator.store.tables import (
    assignments,
    comments,
    events,
    head,
    links,
    work_words,
    works,
)
from plait_proto.errors import Kind, PlaitError
from plait_proto.ids import HostId, ProjectId, WorkId

# Something is under way or about to be; something waits only for hosts that are past their lease; its writers
# are compared with others; the observer may have something to tell one of them.
Flag = Literal["unsettled", "behind", "watched", "advised"]
# Building a statement costs more than running it, so those that each report needs are built once.
_ADVANCE = head.update().values(cursor=head.c.cursor + sa.bindparam("count")).returning(head.c.cursor)
_ENTRY = events.c.cursor, events.c.entry
_WORK = sa.select(works.c.team, works.c.state).where(works.c.id == sa.bindparam("work"))
_WORKS = sa.select(works.c.id, works.c.state).where(works.c.id.in_(sa.bindparam("ids", expanding=True)))
_KNOWN = _WORKS.with_only_columns(works.c.id)
_SAVE = works.update().where(works.c.id == sa.bindparam("work"))


class Order(NamedTuple):
    """What a work has to do with one host."""

    slots: int
    turn: float | None  # set while it waits for a slot there
    message: bytes


_OF_THE_WORK = assignments.c.work == sa.bindparam("work")
_ORDERS = sa.select(assignments.c.host, *(assignments.c[name] for name in Order._fields)).where(_OF_THE_WORK)
_UNASSIGN = assignments.delete().where(_OF_THE_WORK)


def _positions(condition: sa.ColumnElement[bool]) -> Query:
    """Asked apart, or the database would go through all of a project's works in order to spare itself a sort."""
    return sa.select(works.c.position).where(condition).correlate(None)


def _listed(member: str | None) -> str:
    return f"<{member or ''}>"


@cache
def _entries_after(of_team: bool, of_work: bool) -> Query:
    within = (events.c[name] == sa.bindparam(name) for name, on in (("team", of_team), ("work", of_work)) if on)
    query = sa.select(*_ENTRY).where(events.c.cursor > sa.bindparam("after"), *within)
    return query.order_by("cursor").limit(sa.bindparam("limit"))


class WorkRecords(Scope):
    def cursor(self) -> int:
        return int(self._run(sa.select(head.c.cursor)).scalar_one())

    def append(self, new: Sequence[Event], now: datetime) -> None:
        last = self._run(_ADVANCE, {"count": len(new)}).scalar_one()
        entries = [Entry(**dict(event), cursor=n, at=now) for n, event in enumerate(new, last - len(new) + 1)]
        rows = [{"cursor": e.cursor, "team": e.team, "work": e.work, "entry": e.model_dump_json()} for e in entries]
        self._insert(events, [{**row, "actor": e.actor and e.actor.lower()} for row, e in zip(rows, new, strict=True)])

    def entries(self, after: int, work: WorkId | None, limit: int) -> list[Entry]:
        return [Entry.model_validate_json(entry) for _, entry in self.stored_entries(after, work, limit)]

    def stored_entries(self, after: int, work: WorkId | None, limit: int) -> Sequence[tuple[int, str]]:
        values = {"after": after, "team": self._team, "work": work, "limit": limit}
        return self._run(_entries_after(bool(self._team), bool(work)), values).all()

    def deeds(self, before: int | None, work: WorkId | None, actor: str | None, limit: int) -> list[Entry]:
        query = self._select(*_ENTRY).order_by(events.c.cursor.desc())
        query = query.where(events.c.actor == actor.lower() if actor else events.c.actor.is_not(None))
        query = query.where(events.c.cursor < (before or 2**63 - 1))  # the bound makes SQLite take the right index
        rows = self._run((query.where(events.c.work == work) if work else query).limit(limit))
        return [Entry.model_validate_json(entry) for _, entry in rows]

    def work(self, id: str) -> Work:
        return Work.model_validate_json(self.stored_work(id))

    def stored_work(self, id: str) -> str:
        if (found := self._run(_WORK, {"work": id}).first()) and self._team in (None, found.team):
            return str(found.state)
        raise PlaitError(f"There is no work {id[:80]!r}.", "List them with `plait works`.", Kind.NOT_FOUND)

    def work_with_key(self, key: str) -> Work | None:
        return next(iter(self._works(works.c.idempotency_key == key)), None)

    def works(
        self, project: ProjectId | None, statuses: Collection[str], before: WorkId | None, limit: int, query: str = ""
    ) -> list[Work]:
        """Newest first."""
        conditions = [works.c.project == project] if project else []
        if statuses:
            conditions.append(works.c.position.in_(_positions(works.c.status.in_(statuses))))
        if words := searching.words(query):
            holds = (work_words.c.words.contains(word, autoescape=True) for word in words)
            conditions.append(works.c.position.in_(sa.select(work_words.c.position).where(*holds)))
        if before:
            conditions.append(works.c.position < self._select(works.c.position).filter_by(id=before).scalar_subquery())
        return self._works(*conditions, limit=limit)

    def works_awaiting(self, member: str | None, project: ProjectId | None, limit: int) -> list[Work]:
        """With no member, those that need anyone."""
        waits = works.c.awaits > ""
        if member:
            waits &= sa.or_(*(works.c.awaits.contains(_listed(name), autoescape=True) for name in (member, None)))
        within = [works.c.project == project] if project else []
        return self._works(works.c.position.in_(_positions(waits)), *within, limit=limit)

    def works_with(self, flag: Flag, project: ProjectId | None, limit: int) -> list[Work]:
        return self._works(works.c[flag] == sa.true(), *([works.c.project == project] if project else []), limit=limit)

    def _works(self, *conditions: sa.ColumnElement[bool], limit: int = 1) -> list[Work]:
        query = self._select(works.c.state).where(*conditions).order_by(works.c.position.desc()).limit(limit)
        return [Work.model_validate_json(state) for state in self._column(query)]

    def flagged_works(self, flag: Flag, host: HostId | None) -> list[WorkId]:
        """Oldest first, among the projects that the host has linked."""
        query = self._select(works.c.id).where(works.c[flag] == sa.true()).order_by(works.c.position)
        if host:
            query = query.where(works.c.project.in_(sa.select(links.c.project).filter_by(host=host)))
        return self._column(query)

    def overdue_works(self, now: datetime) -> list[WorkId]:
        return self._column(sa.select(works.c.id).where(works.c.deadline <= now.timestamp()))

    def limited_works(self, project: ProjectId) -> list[WorkId]:
        """Those that its policy or its spending can hold up, or let go on."""
        held = works.c.status.in_(["running", "paused", "needs_input"]) | (works.c.unsettled == sa.true())
        return self._column(
            sa.select(works.c.id).where(works.c.project == project, works.c.position.in_(_positions(held)))
        )

    def watched_works(self, project: ProjectId) -> list[WorkId]:
        """Newest first."""
        query = sa.select(works.c.id).where(works.c.watched == sa.true(), works.c.project == project)
        return self._column(query.order_by(works.c.position.desc()))

    def add_work(self, work: Work, key: str | None) -> None:
        row = {
            "id": work.id,
            "team": work.team,
            "project": work.project,
            "position": self.cursor(),
            "idempotency_key": key,
        }
        self._insert(works, [{**row, "state": "", "status": "", **dict.fromkeys(get_args(Flag), False)}])
        self._insert(work_words, [{"position": row["position"], "words": searching.index(work.id, work.request)}])

    def save_work(self, work: Work, status: str, flags: Mapping[Flag, bool], awaits: Collection[str | None]) -> str:
        """`awaits` names the members whose attention it needs, with None for any editor."""
        row = {"state": work.model_dump_json(), "status": status, **{str(flag): on for flag, on in flags.items()}}
        more = {
            "awaits": "".join(map(_listed, awaits)) or None,
            "comparer": work.watch.host,
            "deadline": work.deadline and work.deadline.timestamp(),
        }
        self._run(_SAVE, row | more | {"work": work.id})
        return str(row["state"])

    def known_works(self, ids: Collection[str]) -> list[WorkId]:
        found = set(self._run(_KNOWN, {"ids": list(ids)}).scalars()) if ids else ()
        return [WorkId(id) for id in ids if id in found]

    def stored_works(self, ids: Collection[str]) -> dict[str, str]:
        return {row.id: row.state for row in self._run(_WORKS, {"ids": list(ids)})} if ids else {}

    def save_progress(self, states: Mapping[str, str]) -> None:
        """After changes that leave each work's status and flags as they were."""
        if states:
            self._run(_SAVE, [{"work": id, "state": state} for id, state in states.items()])

    def assign(self, work: WorkId, new: Mapping[HostId, Order]) -> set[HostId]:
        """Returns the hosts for which it changed."""
        old = {row[0]: row[1:] for row in self._run(_ORDERS, {"work": work})}
        changed = {host for host in {*old, *new} if old.get(host) != new.get(host)}
        if changed:
            self._run(_UNASSIGN, {"work": work})
            self._insert(assignments, [{"host": host, "work": work, **order._asdict()} for host, order in new.items()])
        return changed

    def comments(self, work: WorkId) -> list[Comment]:
        rows = self._column(sa.select(comments.c.state).filter_by(work=work).order_by(comments.c.number))
        return list(map(Comment.model_validate_json, rows))

    def count_comments(self, work: WorkId) -> int:
        return self._run(sa.select(sa.func.max(comments.c.number)).filter_by(work=work)).scalar() or 0

    def save_comment(self, work: WorkId, comment: Comment) -> None:
        self._run(comments.delete().filter_by(work=work, number=comment.number))
        self._insert(comments, [{"work": work, "number": comment.number, "state": comment.model_dump_json()}])
