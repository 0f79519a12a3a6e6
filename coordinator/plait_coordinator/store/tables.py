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

events = Table(
    "events",
    metadata,
    Column("cursor", BigInteger, primary_key=True, autoincrement=False),
    Column("work", Text),
    Column("entry", Text, nullable=False),
    Index("events_by_work", "work", "cursor"),
)

projects = Table("projects", metadata, Column("id", Text, primary_key=True), Column("name", Text, nullable=False))

# Commit ids and digests by which another clone is known to be the same project.
marks = Table(
    "marks",
    metadata,
    Column("mark", Text, primary_key=True),
    Column("project", Text, ForeignKey("projects.id"), primary_key=True),
)

personas = Table("personas", metadata, Column("name", Text, primary_key=True), Column("state", Text, nullable=False))

hosts = Table(
    "hosts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("state", Text, nullable=False),
)

links = Table(
    "links",
    metadata,
    Column("project", Text, ForeignKey("projects.id"), primary_key=True),
    Column("host", Text, ForeignKey("hosts.id"), primary_key=True),
    Column("haves", Text, nullable=False),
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

# API tokens and the secrets of join codes, as digests.
secrets = Table(
    "secrets",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("purpose", Text, nullable=False),
    Column("expires", Double),
)

works = Table(
    "works",
    metadata,
    Column("id", Text, primary_key=True),
    Column("project", Text, ForeignKey("projects.id"), nullable=False),
    Column("position", BigInteger, nullable=False, unique=True),
    Column("idempotency_key", Text, unique=True),
    Column("state", Text, nullable=False),
    Column("status", Text, nullable=False),
    # So that a change among the hosts visits only the works that it can affect.
    Column("queued", Boolean, nullable=False, index=True),
    Column("unsettled", Boolean, nullable=False, index=True),
    Column("behind", Boolean, nullable=False, index=True),
    Column("noticeable", Boolean, nullable=False, index=True),
    Index("works_by_project", "project", "position"),
)

# What each work asks of each host, stored with the state that it follows from.
assignments = Table(
    "assignments",
    metadata,
    Column("host", Text, ForeignKey("hosts.id"), primary_key=True),
    Column("work", Text, ForeignKey("works.id"), primary_key=True),
    Column("slots", Integer, nullable=False),
    Column("message", LargeBinary, nullable=False),
    Index("assignments_by_work", "work"),
)
