"""A backup is gzipped lines of JSON: a header, the tables, and the SHA-256 of all the lines before."""

import gzip
import hashlib
import json
import os
import tempfile
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import chain, islice
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from plait_coordinator.rules.hosts import restoring
from plait_coordinator.rules.model.fleet import Presence
from plait_coordinator.settings import Settings
from plait_coordinator.store import dumps, tables
from plait_coordinator.store.database import Database
from plait_coordinator.store.records import Records
from plait_coordinator.transactions import Transaction
from plait_proto.errors import PlaitError, invalid, refused

FORMAT = 1
# These say where one installation stores things, and can hold its passwords.
_PLACES = {"database", "redis", "packages"}


class Header(BaseModel, hide_input_in_errors=True):
    plait_backup: int = FORMAT
    revision: str = tables.REVISION
    version: str
    taken_at: datetime
    settings: dict[str, Any]


def back_up(folder: Path, file: Path) -> Header:
    settings = Settings.saved(folder)
    if not settings or not (settings.database or (folder / "plait.db").exists()):
        raise refused("No coordinator has run in this home.", "Run this on the coordinator's machine, in its home.")
    if os.path.lexists(file) or not file.parent.is_dir():
        raise invalid(f"{file} exists already, or its folder does not.", "Name a new file in a folder that exists.")
    header = Header(
        version=version("plait"),
        taken_at=datetime.now(UTC),
        settings=settings.model_dump(mode="json", exclude=_PLACES),
    )
    with (
        _connected(folder, settings, migrate=False) as connection,
        tempfile.TemporaryDirectory(dir=file.parent, prefix=f".{file.name}.") as scratch,
    ):
        partial, digest = Path(scratch, "backup"), hashlib.sha256()
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as raw:
            with gzip.GzipFile("", "wb", 3, raw) as packed:
                for each in chain([header.model_dump(mode="json")], dumps.dump(connection)):
                    packed.write(line := json.dumps(each).encode() + b"\n")
                    digest.update(line)
                packed.write(digest.hexdigest().encode())
            raw.flush()
            os.fsync(raw.fileno())
        partial.replace(file)
    return header


def check(file: Path) -> Header:
    """Reads all of it, so that a bad one is refused before anything is made."""
    if not file.is_file():
        raise invalid(f"{file} is not a file.", "Name one that `plait backup` wrote.")
    with _reading(file):
        first = next(lines := _lines(file))
        if (theirs := (first["plait_backup"], int(first["revision"]))) > (ours := (FORMAT, int(tables.REVISION))):
            raise invalid(f"{file} was written by a newer Plait.", "Upgrade Plait on this machine.")
        header = Header.model_validate(first)
        deque(lines, 0)
    if theirs != ours:
        raise invalid(f"{file} has an older schema.", f"Restore it with Plait {header.version}, then upgrade.")
    return header


def restore(folder: Path, file: Path, header: Header, database: str | None) -> Settings:
    """In one transaction. What this home has set for itself already stays."""
    with _reading(file):
        settings = Settings.saved(folder) or Settings.model_validate(header.settings)
    settings = settings.having(database=database or None)
    with _connected(folder, settings, migrate=True) as connection, connection.begin():
        with _reading(file):
            dumps.load(connection, islice(_lines(file), 1, None))
        _catch_up(connection)
        settings.save(folder)
    return settings


def _catch_up(connection: sa.Connection) -> None:
    """The hosts have gone on since the backup, and have spent one-time keys that it still lists."""
    dumps.forget_keys(connection)
    transaction = Transaction(records := Records(connection, None), datetime.now(UTC), None)
    for host in records.hosts():
        if host.presence is not Presence.LOST:
            host.presence, host.seen_at = Presence.OFFLINE, transaction.now
            records.save_host(host)
    era = f"x{os.urandom(3).hex()}"
    for id in dumps.works_on_hosts(connection):
        with transaction.changing(id) as (work, _):
            restoring.restored(work, era, transaction.now)
    transaction.follow_up()
    records.append(transaction.events, transaction.now)


def _lines(file: Path) -> Iterator[Any]:
    digest = hashlib.sha256()
    with gzip.open(file) as packed:
        while (line := packed.readline()).endswith(b"\n"):
            digest.update(line)
            yield json.loads(line)
    if line != digest.hexdigest().encode():
        raise ValueError("the digest differs")


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, gzip.BadGzipFile, zlib.error, ValueError, LookupError, TypeError):
        hint = "Nothing was restored. Copy it again, or use another."
        raise invalid(f"{file} is cut short, altered, or no backup of Plait.", hint) from None


@contextmanager
def _connected(folder: Path, settings: Settings, migrate: bool) -> Iterator[sa.Connection]:
    try:
        with (
            closing(Database(settings.database_url(folder), migrate)) as database,
            database.engine.connect() as connection,
        ):
            yield connection
    except sa.exc.DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]  # further lines can quote a row
        raise PlaitError(f"The database failed: {cause}", "Nothing was kept. Put that right, and try again.") from None
