"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def _key(name: str, table: str | None = None) -> sa.Column[str]:
    return sa.Column(name, sa.Text, *([sa.ForeignKey(f"{table}.id")] if table else []), primary_key=True)


def _text(name: str, unique: bool = False) -> sa.Column[str]:
    return sa.Column(name, sa.Text, nullable=False, unique=unique)


def _owned(name: str, table: str, nullable: bool = False, index: bool = False) -> sa.Column[str]:
    return sa.Column(name, sa.Text, sa.ForeignKey(f"{table}.id"), nullable=nullable, index=index)


def upgrade() -> None:
    head = op.create_table("head", sa.Column("cursor", sa.BigInteger, nullable=False))
    op.bulk_insert(head, [{"cursor": 0}])
    op.create_table("shared", sa.Column("name", sa.Text, primary_key=True), _text("value"))
    op.create_table(
        "replicas", sa.Column("id", sa.Text, primary_key=True), sa.Column("beats", sa.BigInteger, nullable=False)
    )
    op.create_table("connections", sa.Column("host", sa.Text, primary_key=True), _text("replica"))
    deed = sa.text("actor IS NOT NULL")
    op.create_table(
        "events",
        sa.Column("cursor", sa.BigInteger, primary_key=True, autoincrement=False),
        _text("team"),
        sa.Column("work", sa.Text),
        sa.Column("actor", sa.Text),
        _text("entry"),
        sa.Index("events_by_team", "team", "cursor"),
        sa.Index("events_by_work", "work", "team", "cursor"),
        sa.Index("events_by_actor", "team", "actor", "cursor"),
        sa.Index("deeds", "team", "cursor", sqlite_where=deed, postgresql_where=deed),
    )
    op.create_table("teams", _key("id"), _text("name"))
    for table, more in {"members": [], "hosts": [sa.Column("doubts", sa.Boolean, nullable=False, index=True)]}.items():
        by_name = sa.Index(f"{table}_by_name", "team", "name", unique=True)
        name = sa.Column("name", sa.Text)
        op.create_table(table, _key("id"), _owned("team", "teams"), name, _text("state"), *more, by_name)
    op.create_table("projects", _key("id"), _owned("team", "teams"), _text("name"), sa.Column("terms", sa.Text))
    op.create_table("marks", _key("mark"), _key("project", "projects"))
    op.create_table(
        "documents",
        _key("team", "teams"),
        _key("kind"),
        _key("name"),
        _owned("author", "members"),
        _text("state"),
        sa.Index("documents_by_kind", "kind", "name"),
    )
    op.create_table(
        "attachments",
        _key("id"),
        _owned("team", "teams"),
        _owned("project", "projects"),
        _owned("author", "members", index=True),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        _text("state"),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    holder = sa.Column("holder", sa.Text, primary_key=True, index=True)
    op.create_table("attachment_uses", _key("attachment", "attachments"), holder)
    op.create_table(
        "links",
        _key("project", "projects"),
        _key("host", "hosts"),
        _text("haves"),
        _owned("member", "members", nullable=True, index=True),
        sa.Index("links_by_host", "host"),
    )
    op.create_table(
        "one_time_keys",
        _key("host", "hosts"),
        _key("id"),
        sa.Column("key", sa.LargeBinary, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
        sa.Column("transfer", sa.Text, index=True),
    )
    op.create_table(
        "secrets",
        _key("digest"),
        _text("id", unique=True),
        _owned("member", "members", index=True),
        sa.Column("expires", sa.Double),
        _text("state"),
    )
    op.create_table(
        "works",
        _key("id"),
        _owned("team", "teams"),
        _owned("project", "projects"),
        sa.Column("position", sa.BigInteger, nullable=False, unique=True),
        sa.Column("idempotency_key", sa.Text, unique=True),
        _text("status"),
        sa.Column("deadline", sa.Double, index=True),
        sa.Column("unsettled", sa.Boolean, nullable=False, index=True),
        sa.Column("behind", sa.Boolean, nullable=False, index=True),
        sa.Column("awaits", sa.Text, index=True),
        sa.Column("watched", sa.Boolean, nullable=False),
        sa.Column("advised", sa.Boolean, nullable=False, index=True),
        sa.Column("comparer", sa.Text),
        _text("state"),
        sa.Index("works_by_project", "project", "position"),
        sa.Index("works_by_status", "status", "project", "position"),
        sa.Index("watched_works", "watched", "project", "position"),
        sa.Index("works_by_comparer", "comparer", "project"),
    )
    position = sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False)
    op.create_table("work_words", position, _text("words"))
    number = sa.Column("number", sa.Integer, primary_key=True, autoincrement=False)
    op.create_table("comments", _key("work", "works"), number, _text("state"))
    op.create_table(
        "assignments",
        _key("host", "hosts"),
        _key("work", "works"),
        sa.Column("slots", sa.Integer, nullable=False),
        sa.Column("turn", sa.Double),
        sa.Column("message", sa.LargeBinary, nullable=False),
        sa.Index("assignments_by_work", "work"),
    )
