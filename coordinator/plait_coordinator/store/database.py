"""Opening the database, bringing its schema up to date, and its transactions."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from plait_coordinator.store import tables
from plait_coordinator.store.records import Records
from plait_proto.errors import PlaitError, invalid
from plait_proto.files import disk_of
from plait_proto.ids import TeamId

_LOCK_HEAD = sa.update(tables.head).values(cursor=tables.head.c.cursor).returning(tables.head.c.cursor)


# A replica that freezes with the head locked loses its session, so that the others go on.
_SESSION = "SET idle_in_transaction_session_timeout = '10s'"
_DIALLING = {"connect_timeout": "5", "keepalives_idle": "10", "keepalives_interval": "5", "tcp_user_timeout": "20000"}
AWAY = "The coordinator cannot use its database."
_MIGRATING = int.from_bytes(b"plait")


class DatabaseAway(Exception):
    """No PlaitError, which callers take for an answer, such as that a host is unknown. A write may have been stored."""

    def __init__(self, why: str, full: str = "") -> None:
        super().__init__(why)
        self.message = f"{AWAY[:-1]}: {full} is full." if full else AWAY  # `why` is only for the log


class Database:
    def __init__(self, url: str, migrate: bool = True) -> None:
        """Without `migrate`, opening it changes nothing, and any schema but this Plait's is refused."""
        address = _address(url)
        if migrate and address.drivername == "sqlite" and address.database and Path(address.database).parent.is_dir():
            Path(address.database).touch(0o600)  # it holds the authority's key
        self.shareable = address.drivername != "sqlite"
        dialled = address.set(query={**_DIALLING, **address.query}) if self.shareable else address
        self.engine = sa.create_engine(dialled, hide_parameters=True, pool_pre_ping=self.shareable)
        sa.event.listen(self.engine, "connect", _tune_postgresql if self.shareable else _tune_sqlite)
        # SQLite makes a second writer sleep and poll; this hands over at once. The database still decides.
        self._turn = threading.Lock()
        try:
            self._migrate(migrate)
        except sa.exc.DBAPIError as error:
            self.close()
            # Not its URL, whose options can hold passwords too.
            raise PlaitError(f"Cannot open the database {address.database or ''}: {error.orig}") from None
        except PlaitError:
            self.close()
            raise

    @contextmanager
    def reading(self, team: TeamId | None = None) -> Iterator[Records]:
        with _reachable(self.engine.url), self.engine.connect() as connection:
            yield Records(connection, team)

    @contextmanager
    def writing(self, team: TeamId | None = None) -> Iterator[Records]:
        with self._turn, _reachable(self.engine.url), self.engine.begin() as connection:
            connection.execute(_LOCK_HEAD).one()
            yield Records(connection, team)

    @contextmanager
    def aside(self) -> Iterator[Records]:
        """For a write that races with no other, and so need not wait its turn."""
        with _reachable(self.engine.url), self.engine.begin() as connection:
            yield Records(connection, None)

    def close(self) -> None:
        self.engine.dispose()

    def _migrate(self, allowed: bool) -> None:
        with self.engine.begin() as connection:
            if self.shareable:  # replicas may start together
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.cast(_MIGRATING, sa.BigInteger))))
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '2min'")
            found = sa.inspect(connection).has_table("alembic_version")
            revision = connection.scalar(sa.text("SELECT version_num FROM alembic_version")) if found else None
            if revision == tables.REVISION:
                return
            if revision and int(revision) > int(tables.REVISION):
                raise PlaitError("The database was written by a newer Plait.", "Upgrade Plait on this machine.")
            if not allowed:
                what = "was written by an older Plait" if revision else "is empty, or not Plait's"
                raise PlaitError(f"The database {what}.", "Only a coordinator's start changes its schema.")
            # Imported here because it costs a tenth of a second at every start.
            from alembic import command, config

            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE")  # its driver opens no transaction for a schema change
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
            command.upgrade(settings, "head")


def _address(url: str) -> sa.URL:
    try:
        address = sa.make_url(url)
        if "@" in (address.host or ""):
            raise ValueError("part of a password would be dialled, and quoted in the error")
    except (sa.exc.ArgumentError, ValueError):
        hint = "Use postgresql://USER@HOST/NAME or sqlite:///FILE. In a password, write @ as %40."
        raise invalid("That is not a database URL.", hint) from None
    if address.drivername in ("postgres", "postgresql"):
        address = address.set(drivername="postgresql+psycopg")
    if address.drivername not in ("sqlite", "postgresql+psycopg"):
        raise invalid(f"Plait runs on SQLite and PostgreSQL, not on {address.drivername}.")
    return address


@contextmanager
def _reachable(url: sa.URL) -> Iterator[None]:
    try:
        yield
    except sa.exc.TimeoutError:
        raise DatabaseAway("all its connections are busy") from None
    except sa.exc.DBAPIError as error:
        if error.connection_invalidated or isinstance(error, sa.exc.OperationalError):
            raise DatabaseAway(str(error.orig).partition("\n")[0], _full_disk(url, error.orig)) from None
        raise


def _full_disk(url: sa.URL, error: BaseException | None) -> str:
    if url.drivername != "sqlite":
        return "the disk of its PostgreSQL server" if getattr(error, "sqlstate", "") == "53100" else ""
    disk, code = disk_of(Path(url.database or "")), getattr(error, "sqlite_errorname", "")
    # SQLite calls it an I/O error when it is the log's index that cannot grow.
    full = code == "SQLITE_FULL" or (code.startswith("SQLITE_IOERR") and not shutil.disk_usage(disk).free)
    return f"its disk at {disk}" if full else ""


def _tune_postgresql(connection: Any, _record: object) -> None:
    connection.execute(_SESSION)
    connection.commit()


def _tune_sqlite(connection: Any, _record: object) -> None:
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON;")
