"""The store that many hosts share."""

from collections.abc import Collection
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Dialect
from sqlalchemy.dialects.postgresql.psycopg import dialect

from proxy.core.storage import StoreError
from proxy.store.backend import PATIENCE

# The URL's own parameters win over these.
_DEFAULTS = {
    "application_name": "toolweave",
    "connect_timeout": PATIENCE,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
}
_SETTINGS = f"""
    SET lock_timeout = '{PATIENCE}s';
    SET statement_timeout = '30s';
    SET idle_in_transaction_session_timeout = '30s';
"""
#: The classes of error that are one statement's own: a deadlock, and a value past a limit.
_OWN = ("40", "54")


class PostgreSQL:
    readers = 4
    begin = "BEGIN"
    begin_alone: tuple[str, ...] = (
        begin,
        "SET LOCAL lock_timeout = 0",
        "SET LOCAL statement_timeout = 0",
        "SELECT pg_advisory_xact_lock(hashtext('toolweave'))",
    )
    find_table = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema AND tablename = %s"
    scrub: str | None = None  # Its own vacuum does that.

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            given = None
        # libpq's own complaints would quote the password, or the part that it took for a host.
        if given is None or any("@" in str(given.get(part)) for part in ("host", "port", "dbname")):
            raise StoreError(
                "`store` is not a valid PostgreSQL URL. Write it as "
                "postgresql://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode the password."
            )
        self.name = f"PostgreSQL at {given.get('host', 'its default address')}"
        self.dialect: Dialect = dialect(paramstyle="format")  # type: ignore[no-untyped-call]
        self._parameters: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "utf8"}

    def connect(self) -> psycopg.Connection:
        connection = psycopg.connect(autocommit=True, **self._parameters)
        connection.adapters.register_dumper(str, _TextDumper)
        connection.adapters.register_loader("text", _TextLoader)
        connection.execute(_SETTINGS)
        return connection

    def listed(self, values: Collection[str]) -> list[str]:
        return list(values)

    def remedy(self, error: Exception) -> str | None:
        if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            return "Point `store` at the primary server."
        if isinstance(error, psycopg.OperationalError) and (error.sqlstate or "")[:2] not in _OWN:
            return "Check the server, and the URL in `store`."
        return None

    def is_lost(self, connection: psycopg.Connection) -> bool:
        return connection.closed


class _TextDumper(Dumper):
    """PostgreSQL's text cannot hold a NUL. This escape keeps order, prefixes and all other text."""

    def dump(self, obj: str) -> bytes:
        return obj.encode().replace(b"\1", b"\1\2").replace(b"\0", b"\1\1")


class _TextLoader(Loader):
    def load(self, data: Buffer) -> str:
        return bytes(data).replace(b"\1\1", b"\0").replace(b"\1\2", b"\1").decode()
