"""Opens a store, and looks after it as a whole."""

import asyncio
import time
from contextlib import closing, suppress
from pathlib import Path

from proxy.core.storage import Record, Records, StoreError, Turns
from proxy.store import tables
from proxy.store.audit import Audit
from proxy.store.backend import Backend
from proxy.store.database import Database
from proxy.store.entries import Entries
from proxy.store.migrations import migrate
from proxy.store.records import SqlRecords
from proxy.store.session import Session
from proxy.store.sqlite import SQLite
from proxy.store.turns import SqlTurns
from proxy.store.writer import LATER_SECONDS

_SWEEP_SECONDS = 60


class Store:
    def __init__(self, backend: Backend) -> None:
        self._database = Database(backend)
        self.turns: Turns = SqlTurns(self._database)
        self.records: Records = SqlRecords(self._database)
        self.audit = Audit(self._database)
        self.entries = Entries(self._database)
        self._sweeper = asyncio.create_task(self._keep_sweeping())

    async def ping(self) -> None:
        """Raises `StoreError` unless a write succeeds, which a locked or full store would fail."""
        await self.records.put(Record("ping", str(time.time()).encode()))

    async def erase(self, user: str) -> dict[str, int]:
        """Delete a user's turns, records and calls under every key, and count each."""
        await asyncio.sleep(5 * LATER_SECONDS)  # For the rows that other workers have queued.
        counts = {
            table.name: await self._database.purge(
                table, table.c.user == tables.bounded(user), tables.has_user
            )
            for table in (tables.turns, tables.records, tables.calls)
        }
        await self._database.scrub()
        return counts

    async def sweep(self) -> None:
        """Delete what has expired. No read returns it in the meantime."""
        for table in (tables.turns, tables.records):
            await self._database.purge(table, table.c.expires <= time.time())
        await self.audit.sweep()

    async def aclose(self) -> None:
        self._sweeper.cancel()
        await self._database.aclose()

    async def _keep_sweeping(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            with suppress(StoreError):  # It has been logged, and the next sweep catches up.
                await self.sweep()


async def open_store(url: str) -> Store:
    """`url` is `sqlite:///PATH` or `postgresql://…`. Raises `StoreError`."""
    backend = _backend(url)

    def prepare() -> None:
        with closing(Session(backend)) as session:
            session.attempt(migrate, atomic=False)

    await asyncio.to_thread(prepare)
    return Store(backend)


def _backend(url: str) -> Backend:
    if url.startswith("sqlite:///"):
        return SQLite(Path(url.removeprefix("sqlite:///")))
    if not url.startswith(("postgresql://", "postgres://")):
        raise StoreError("`store` must start with sqlite:/// or postgresql://.")
    try:
        from proxy.store.postgres import PostgreSQL
    except ImportError:
        raise StoreError(
            "A PostgreSQL store needs its driver: pip install 'toolweave[postgres]'."
        ) from None
    return PostgreSQL(url)
