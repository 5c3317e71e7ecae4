"""All that differs between SQLite and PostgreSQL."""

from collections.abc import Collection
from typing import Any, Protocol

from sqlalchemy import Dialect

#: How long, in seconds, a database may take to accept a connection or to give up a lock.
PATIENCE = 3


class Backend(Protocol):
    #: Names the database in messages, without its credentials.
    name: str
    dialect: Dialect
    #: How many reads are worth running at once.
    readers: int
    #: Starts a transaction that writes.
    begin: str
    #: Starts a transaction that waits for every other that was started this way.
    begin_alone: tuple[str, ...]
    #: Gives a row if the table that its one parameter names exists.
    find_table: str
    #: Drops the copies of deleted rows, where that is quick.
    scrub: str | None

    def connect(self) -> Any:
        """A DB-API connection that commits each statement outside a `begin`."""

    def listed(self, values: Collection[str]) -> object:
        """The parameter of an `among` condition."""

    def remedy(self, error: Exception) -> str | None:
        """What to do about an outage. None if the error is one statement's own."""

    def is_lost(self, connection: Any) -> bool:
        """Whether the server has hung up."""
