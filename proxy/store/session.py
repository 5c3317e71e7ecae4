"""One thread's connection. SQLAlchemy writes each query once; the driver runs it directly."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any, TypeVar, cast

from sqlalchemy import Dialect
from sqlalchemy.sql.compiler import SQLCompiler

from proxy.core.storage import StoreError
from proxy.store.backend import Backend
from proxy.store.clauses import Statement

T = TypeVar("T")
Row = tuple[Any, ...]

_ROWS_PER_STATEMENT = 64


class Outage(StoreError):
    """The store takes no work for now: it is unreachable, locked or full."""


class Session:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._connection: Any = None

    def attempt(self, work: Callable[["Session"], T], *, atomic: bool) -> T:
        """Do `work`, which is either `atomic` or safe to repeat. Raises only `StoreError`."""
        may_repeat = self._connection is not None
        try:
            if atomic:
                self.execute(self.backend.begin)
            value = work(self)
            if atomic:
                may_repeat = False  # A commit whose answer is lost may have happened.
                self.execute("COMMIT")
        except Exception as error:
            lost = may_repeat and self.backend.is_lost(self._connection)
            self.close()  # This also rolls back.
            if lost:
                return self.attempt(work, atomic=atomic)
            raise self._explained(error) from None
        return value

    def rows(self, query: Statement, **values: object) -> list[Row]:
        return cast(list[Row], self._run(query, values).fetchall())

    def change(self, statement: Statement, **values: object) -> int:
        """Counts the rows that changed."""
        return cast(int, self._run(statement, values).rowcount)

    def insert(self, statement: Statement, rows: Sequence[Row]) -> int:
        """Insert rows, each in the order of the table's columns, and count those that went in.

        `executemany` would give up the GIL for each row, and wait for the event loop to return it.
        """
        count = 0
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            some = rows[start : start + _ROWS_PER_STATEMENT]
            sql = _with_rows(statement, self.backend.dialect, len(some))
            count += self.execute(sql, list(chain.from_iterable(some))).rowcount
        return count

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        if self._connection is None:
            self._connection = self.backend.connect()
        return self._connection.execute(sql, parameters)

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(Exception):
                connection.close()

    def _run(self, statement: Statement, values: dict[str, object]) -> Any:
        sql, defaults = _compiled(statement, self.backend.dialect)
        given = (values.get(name, default) for name, default in defaults)
        listed = self.backend.listed
        return self.execute(sql, [listed(v) if isinstance(v, list) else v for v in given])

    def _explained(self, error: Exception) -> StoreError:
        if isinstance(error, StoreError):
            return error
        # Later lines quote the values in the statement.
        cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        if remedy := self.backend.remedy(error):
            return Outage(f"The store ({self.backend.name}) is unavailable: {cause}. {remedy}")
        return StoreError(f"The store ({self.backend.name}) failed: {cause}.")


@lru_cache(256)
def _compiled(statement: Statement, dialect: Dialect) -> tuple[str, list[tuple[str, object]]]:
    compiled = cast(SQLCompiler, statement.compile(dialect=dialect))
    return compiled.string, [(n, compiled.binds[n].value) for n in compiled.positiontup or ()]


@lru_cache(512)
def _with_rows(statement: Statement, dialect: Dialect, count: int) -> str:
    sql, _ = _compiled(statement, dialect)
    return re.sub(r"(?<=VALUES )\(.*?\)", lambda row: ", ".join([row[0]] * count), sql, count=1)
