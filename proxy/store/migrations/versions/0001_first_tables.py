"""Turns, records, the audit log and admin entries."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, Text, text

revision = "0001"
down_revision = None


def upgrade() -> None:
    serial = BigInteger().with_variant(Integer, "sqlite")
    has_user = _only("\"user\" != ''")

    op.create_table(
        "turns",
        Column("id", Text, primary_key=True),
        *_required(Text, "key", "gateway", "user", "conversation"),
        *_required(BigInteger, "created"),
        *_required(Text, "mark"),
        Column("trail", Text),
        *_required(Double, "expires"),
        *_required(LargeBinary, "body"),
    )
    op.create_index("turns_by_conversation", "turns", ["conversation", "mark"])
    op.create_index("turns_by_user", "turns", ["user", "trail"], **has_user)
    op.create_index("turns_by_expiry", "turns", ["expires"])

    op.create_table(
        "records",
        Column("name", Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True),
        *_required(Text, "key", "user"),
        Column("conversation", Text),
        *_required(Double, "expires"),
        *_required(LargeBinary, "value"),
    )
    op.create_index(
        "records_by_conversation", "records", ["conversation"], **_only("conversation IS NOT NULL")
    )
    op.create_index("records_by_user", "records", ["user"], **has_user)
    op.create_index("records_by_expiry", "records", ["expires"])

    op.create_table(
        "calls",
        Column("id", serial, primary_key=True),
        *_required(Double, "time"),
        *_required(Text, "key", "user", "gateway", "source", "tool", "outcome"),
        *_required(Double, "seconds"),
        Column("arguments", Text),
    )
    op.create_index("calls_by_time", "calls", ["time"])
    op.create_index("calls_by_user", "calls", ["user", "time"], **has_user)

    op.create_table(
        "usage",
        Column("hour", BigInteger, primary_key=True),
        Column("key", Text, primary_key=True),
        Column("gateway", Text, primary_key=True),
        *_required(BigInteger, "requests", "prompt_tokens", "completion_tokens"),
    )

    op.create_table(
        "entries",
        Column("kind", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        *_required(BigInteger, "revision"),
        *_required(LargeBinary, "body"),
    )
    op.bulk_insert(op.create_table("revision", *_required(BigInteger, "number")), [{"number": 0}])
    op.create_table(
        "changes",
        Column("id", serial, primary_key=True),
        *_required(Double, "time"),
        *_required(Text, "key", "action", "kind", "name"),
    )


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _only(condition: str) -> dict[str, Any]:
    return {"sqlite_where": text(condition), "postgresql_where": text(condition)}
