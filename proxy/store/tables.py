"""The schema. A change here needs a file in `migrations/versions`. Times are epoch seconds."""

from hashlib import sha256
from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData()

# SQLite numbers rows by itself only under the name INTEGER.
_Serial = BigInteger().with_variant(Integer, "sqlite")
_LONGEST_NAME = 256

#: SQLite uses an index on `user` only for a query that repeats this condition.
has_user = text("\"user\" != ''")


def bounded(name: str) -> str:
    """A name from outside, short enough for an index, and still unlike every other."""
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[:_LONGEST_NAME]}…{sha256(name.encode()).hexdigest()}"


def _only(condition: Any) -> dict[str, Any]:
    """Each index that a row enters costs a page per commit, so most take only some rows."""
    return {"sqlite_where": condition, "postgresql_where": condition}


turns = Table(
    "turns",
    metadata,
    Column("id", Text, primary_key=True),
    Column("key", Text, nullable=False),
    Column("gateway", Text, nullable=False),
    Column("user", Text, nullable=False),
    Column("conversation", Text, nullable=False),
    Column("created", BigInteger, nullable=False),
    Column("mark", Text, nullable=False),
    Column("trail", Text),
    Column("expires", Double, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("turns_by_conversation", "conversation", "mark"),
    Index("turns_by_user", "user", "trail", **_only(has_user)),
    Index("turns_by_expiry", "expires"),
)

records = Table(
    "records",
    metadata,
    # A prefix is a range of names only where they sort by code point.
    Column("name", Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True),
    Column("key", Text, nullable=False),
    Column("user", Text, nullable=False),
    Column("conversation", Text),
    Column("expires", Double, nullable=False),
    Column("value", LargeBinary, nullable=False),
    Index("records_by_conversation", "conversation", **_only(text("conversation IS NOT NULL"))),
    Index("records_by_user", "user", **_only(has_user)),
    Index("records_by_expiry", "expires"),
)

calls = Table(
    "calls",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("time", Double, nullable=False),
    Column("key", Text, nullable=False),
    Column("user", Text, nullable=False),
    Column("gateway", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("tool", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("seconds", Double, nullable=False),
    Column("arguments", Text),
    Index("calls_by_time", "time"),
    Index("calls_by_user", "user", "time", **_only(has_user)),
)

usage = Table(
    "usage",
    metadata,
    Column("hour", BigInteger, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("gateway", Text, primary_key=True),
    Column("requests", BigInteger, nullable=False),
    Column("prompt_tokens", BigInteger, nullable=False),
    Column("completion_tokens", BigInteger, nullable=False),
)

entries = Table(
    "entries",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("body", LargeBinary, nullable=False),
)

#: One row, which counts the changes to `entries`.
revision = Table("revision", metadata, Column("number", BigInteger, nullable=False))

changes = Table(
    "changes",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("time", Double, nullable=False),
    Column("key", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
)
