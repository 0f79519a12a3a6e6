"""Every table as rows of JSON, and back, whichever the database."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sa

from plait_coordinator.store import tables
from plait_proto.errors import refused
from plait_proto.ids import WorkId

# Referenced tables come first. Replicas and their connections end with their processes.
_TABLES = {
    table.name: table for table in tables.metadata.sorted_tables if table.name not in ("replicas", "connections")
}
_BATCH_BYTES = 1 << 20


def dump(connection: sa.Connection) -> Iterator[Any]:
    """Of one instant, and holding up no writer: for each table a heading, then its rows as lists."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN")  # its driver opens no transaction for reading
    else:
        connection.execution_options(isolation_level="REPEATABLE READ")
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")  # the disk may be slow
    for table in _TABLES.values():
        yield {"table": table.name, "columns": table.c.keys()}
        at_once = 8 if any(isinstance(column.type, sa.LargeBinary) for column in table.c) else 200
        with connection.execute(table.select().execution_options(yield_per=at_once)) as rows:
            for row in rows:
                yield [b64encode(value).decode() if isinstance(value, bytes) else value for value in row]


def load(connection: sa.Connection, lines: Iterable[Any]) -> None:
    connection.execute(tables.head.delete())  # which locks it, so that no other writer comes between
    if any(connection.scalar(sa.select(sa.exists().select_from(table))) for table in _TABLES.values()):
        hint = "Name an empty one with --database, or set PLAIT_HOME to a new folder. Restore before the first start."
        raise refused("The database has data, and a restore never overwrites any.", hint)
    table, size = tables.head, 0
    columns: list[sa.Column[Any]] = []
    batch: list[dict[str, Any]] = []
    for line in lines:
        if batch and (isinstance(line, dict) or size > _BATCH_BYTES):
            connection.execute(table.insert(), batch)
            batch, size = [], 0
        if isinstance(line, dict):
            table = _TABLES[line["table"]]
            columns = [table.c[name] for name in line["columns"]]
        else:
            batch.append({column.name: _value(column, value) for column, value in zip(columns, line, strict=True)})
            size += sum(len(str(value)) for value in line)
    if batch:
        connection.execute(table.insert(), batch)


def forget_keys(connection: sa.Connection) -> None:
    connection.execute(tables.one_time_keys.delete())


def works_on_hosts(connection: sa.Connection) -> list[WorkId]:
    works = tables.works.c
    assigned = works.id.in_(sa.select(tables.assignments.c.work))
    query = sa.select(works.id).where(works.status.not_in(("closed", "discarded")) | assigned)
    return list(connection.scalars(query.order_by(works.position)))


def _value(column: sa.Column[Any], value: Any) -> Any:
    return b64decode(value) if value is not None and isinstance(column.type, sa.LargeBinary) else value
