"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def _key(name: str, table: str | None = None) -> sa.Column[str]:
    return sa.Column(name, sa.Text, *([sa.ForeignKey(f"{table}.id")] if table else []), primary_key=True)


def _text(name: str, unique: bool = False) -> sa.Column[str]:
    return sa.Column(name, sa.Text, nullable=False, unique=unique)


def upgrade() -> None:
    head = op.create_table("head", sa.Column("cursor", sa.BigInteger, nullable=False))
    op.bulk_insert(head, [{"cursor": 0}])
    op.create_table(
        "events",
        sa.Column("cursor", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("work", sa.Text),
        _text("entry"),
        sa.Index("events_by_work", "work", "cursor"),
    )
    op.create_table("projects", _key("id"), _text("name"))
    op.create_table("marks", _key("mark"), _key("project", "projects"))
    op.create_table("personas", _key("name"), _text("state"))
    op.create_table("hosts", _key("id"), _text("name", unique=True), _text("state"))
    op.create_table(
        "links", _key("project", "projects"), _key("host", "hosts"), _text("haves"), sa.Index("links_by_host", "host")
    )
    op.create_table(
        "one_time_keys",
        _key("host", "hosts"),
        _key("id"),
        sa.Column("key", sa.LargeBinary, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
        sa.Column("transfer", sa.Text, index=True),
    )
    op.create_table("secrets", _key("digest"), _text("purpose"), sa.Column("expires", sa.Double))
    op.create_table(
        "works",
        _key("id"),
        sa.Column("project", sa.Text, sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("position", sa.BigInteger, nullable=False, unique=True),
        sa.Column("idempotency_key", sa.Text, unique=True),
        _text("state"),
        _text("status"),
        sa.Column("queued", sa.Boolean, nullable=False, index=True),
        sa.Column("unsettled", sa.Boolean, nullable=False, index=True),
        sa.Column("behind", sa.Boolean, nullable=False, index=True),
        sa.Column("noticeable", sa.Boolean, nullable=False, index=True),
        sa.Index("works_by_project", "project", "position"),
    )
    op.create_table(
        "assignments",
        _key("host", "hosts"),
        _key("work", "works"),
        sa.Column("slots", sa.Integer, nullable=False),
        sa.Column("message", sa.LargeBinary, nullable=False),
        sa.Index("assignments_by_work", "work"),
    )
