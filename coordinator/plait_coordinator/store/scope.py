"""One transaction, and the team that it is confined to."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from plait_proto.ids import TeamId

Query = sa.Select[*tuple[Any, ...]]


class Scope:
    def __init__(self, connection: sa.Connection, team: TeamId | None) -> None:
        self._run, self._team = connection.execute, team

    def _select(self, *columns: sa.Column[Any]) -> Query:
        """Of the first column's table, only the team's rows: another team's are as if they did not exist."""
        query: Query = sa.select(*columns)
        return query.where(columns[0].table.c.team == self._team) if self._team else query

    def _column(self, query: Query) -> list[Any]:
        return list(self._run(query).scalars())

    def _insert(self, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self._run(table.insert(), rows)
