"""The ways into the database that every part of the store shares."""

import asyncio

from sqlalchemy import ClauseElement, ColumnExpressionArgument, Table, delete, select, tuple_

from proxy.store.backend import PATIENCE, Backend
from proxy.store.session import Row
from proxy.store.threads import Threads
from proxy.store.writer import Writer

_DEADLINE = PATIENCE + 2
_REPORT_DEADLINE = 30
_ROWS_PER_DELETE = 500


class Database:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.writer = Writer(Threads(backend, 1, _DEADLINE))
        self._readers = Threads(backend, backend.readers, _DEADLINE)
        # An admin's slow question must not hold up a request's quick one.
        self._reporter = Threads(backend, 1, _REPORT_DEADLINE)

    async def read(self, query: ClauseElement, **values: object) -> list[Row]:
        return await self._readers.read(lambda session: session.rows(query, **values))

    async def report(self, query: ClauseElement) -> list[Row]:
        """A read that may be slow, and that sees this process's queued writes."""
        await self.writer.flush()
        return await self._reporter.read(lambda session: session.rows(query))

    async def purge(self, table: Table, *conditions: ColumnExpressionArgument[bool]) -> int:
        """Delete and count rows, a few at a time, so that other writes get their turn."""
        some = select(*table.primary_key).where(*conditions).limit(_ROWS_PER_DELETE)
        # The conditions are repeated, since another node may renew a row in between.
        statement = delete(table).where(tuple_(*table.primary_key).in_(some), *conditions)
        total = 0
        while True:
            count = await self.writer.transact(lambda session: session.change(statement))
            total += count
            if count < _ROWS_PER_DELETE:
                return total
            # SQLite's lock has no queue: other workers get it only while this one rests.
            await asyncio.sleep(0.02)

    async def scrub(self) -> None:
        if sql := self._backend.scrub:
            await self._reporter.read(lambda session: session.execute(sql).fetchall())

    async def aclose(self) -> None:
        await asyncio.gather(self.writer.aclose(), self._readers.aclose(), self._reporter.aclose())
