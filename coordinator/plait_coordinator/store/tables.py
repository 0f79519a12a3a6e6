"""The schema. A change here needs a migration, and a test compares the two."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

REVISION = "1"
metadata = MetaData()

# One row. Every writer locks it first, so cursors are committed in order and a reader never skips an event.
head = Table("head", metadata, Column("cursor", BigInteger, nullable=False))

# What every replica must have alike, such as the certificate authority.
shared = Table("shared", metadata, Column("name", Text, primary_key=True), Column("value", Text, nullable=False))

replicas = Table(
    "replicas", metadata, Column("id", Text, primary_key=True), Column("beats", BigInteger, nullable=False)
)

connections = Table(
    "connections", metadata, Column("host", Text, primary_key=True), Column("replica", Text, nullable=False)
)

events = Table(
    "events",
    metadata,
    Column("cursor", BigInteger, primary_key=True, autoincrement=False),
    Column("team", Text, nullable=False),
    Column("work", Text),
    Column("actor", Text),
    Column("entry", Text, nullable=False),
    Index("events_by_team", "team", "cursor"),
    # With the team, or SQLite would choose between this index and the team's by the order in which they were made.
    Index("events_by_work", "work", "team", "cursor"),
    Index("events_by_actor", "team", "actor", "cursor"),
    # Only of events with an actor. The migration says so: here, that would load PostgreSQL's dialect at every start.
    Index("deeds", "team", "cursor"),
)

teams = Table("teams", metadata, Column("id", Text, primary_key=True), Column("name", Text, nullable=False))


def _team(primary_key: bool = False) -> Column[str]:
    return Column("team", Text, ForeignKey("teams.id"), nullable=False, primary_key=primary_key)


def _named(table: str, *more: Column[bool]) -> Table:
    """`name` is in lower case, and null once the member is removed or the host revoked, which frees it."""
    columns = Column("id", Text, primary_key=True), _team(), Column("name", Text), Column("state", Text, nullable=False)
    return Table(table, metadata, *columns, *more, Index(f"{table}_by_name", "team", "name", unique=True))


members, hosts = _named("members"), _named("hosts", Column("doubts", Boolean, nullable=False, index=True))

projects = Table(
    "projects",
    metadata,
    Column("id", Text, primary_key=True),
    _team(),
    Column("name", Text, nullable=False),
    Column("terms", Text),
)

# Commit ids and digests by which another clone is known to be the same project.
marks = Table(
    "marks",
    metadata,
    Column("mark", Text, primary_key=True),
    Column("project", Text, ForeignKey("projects.id"), primary_key=True),
)

documents = Table(
    "documents",
    metadata,
    _team(primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("author", Text, ForeignKey("members.id"), nullable=False),
    Column("state", Text, nullable=False),
    Index("documents_by_kind", "kind", "name"),
)

attachments = Table(
    "attachments",
    metadata,
    Column("id", Text, primary_key=True),
    _team(),
    Column("project", Text, ForeignKey("projects.id"), nullable=False),
    Column("author", Text, ForeignKey("members.id"), nullable=False, index=True),
    Column("size", Integer, nullable=False),
    Column("at", Double, nullable=False),
    Column("state", Text, nullable=False),
    Column("content", LargeBinary, nullable=False),  # last, or SQLite would read through it to reach the others
)

attachment_uses = Table(
    "attachment_uses",
    metadata,
    Column("attachment", Text, ForeignKey("attachments.id"), primary_key=True),
    Column("holder", Text, primary_key=True, index=True),  # a work or a draft
)

links = Table(
    "links",
    metadata,
    Column("project", Text, ForeignKey("projects.id"), primary_key=True),
    Column("host", Text, ForeignKey("hosts.id"), primary_key=True),
    Column("haves", Text, nullable=False),
    # Who sees the project's code by it: the host's owner, until the host is revoked.
    Column("member", Text, ForeignKey("members.id"), index=True),
    Index("links_by_host", "host"),
)

one_time_keys = Table(
    "one_time_keys",
    metadata,
    Column("host", Text, ForeignKey("hosts.id"), primary_key=True),
    Column("id", Text, primary_key=True),
    Column("key", LargeBinary, nullable=False),
    Column("expires", Double, nullable=False),
    Column("transfer", Text, index=True),
)

secrets = Table(
    "secrets",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("member", Text, ForeignKey("members.id"), nullable=False, index=True),
    Column("expires", Double),
    Column("state", Text, nullable=False),
)

works = Table(
    "works",
    metadata,
    Column("id", Text, primary_key=True),
    _team(),
    Column("project", Text, ForeignKey("projects.id"), nullable=False),
    Column("position", BigInteger, nullable=False, unique=True),
    Column("idempotency_key", Text, unique=True),
    Column("status", Text, nullable=False),
    Column("deadline", Double, index=True),
    # So that a change among the hosts visits only the works that it can affect.
    Column("unsettled", Boolean, nullable=False, index=True),
    Column("behind", Boolean, nullable=False, index=True),
    Column("awaits", Text, index=True),
    Column("watched", Boolean, nullable=False),
    Column("advised", Boolean, nullable=False, index=True),
    Column("comparer", Text),
    Column("state", Text, nullable=False),  # last, as an attachment's content is
    Index("works_by_project", "project", "position"),
    # Most works are over, and what asks for the others must not go through them.
    Index("works_by_status", "status", "project", "position"),
    Index("watched_works", "watched", "project", "position"),
    Index("works_by_comparer", "comparer", "project"),
)

# Apart from the works, so that a search reads through none of their states.
work_words = Table(
    "work_words",
    metadata,
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("words", Text, nullable=False),
)

comments = Table(
    "comments",
    metadata,
    Column("work", Text, ForeignKey("works.id"), primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("state", Text, nullable=False),
)

# What each work asks of each host, stored with the state that it follows from.
assignments = Table(
    "assignments",
    metadata,
    Column("host", Text, ForeignKey("hosts.id"), primary_key=True),
    Column("work", Text, ForeignKey("works.id"), primary_key=True),
    Column("slots", Integer, nullable=False),
    Column("turn", Double),  # set while the work waits for a slot there
    Column("message", LargeBinary, nullable=False),
    Index("assignments_by_work", "work"),
)
