"""The sources, gateways and keys that admins have registered."""

import time
from dataclasses import dataclass

from sqlalchemy import delete, select, true, update

from proxy.store.audit import Change, log_change
from proxy.store.clauses import Upsert
from proxy.store.database import Database
from proxy.store.session import Session
from proxy.store.tables import entries, revision

_REVISION = select(revision)
# One statement, so that the entries are those of that revision.
_ALL = select(revision, entries).select_from(revision.outerjoin(entries, true()))
_PUT = Upsert(entries)


@dataclass(frozen=True, slots=True)
class Entry:
    kind: str
    name: str
    #: The revision that last wrote it.
    revision: int
    body: bytes


class Entries:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def revision(self) -> int:
        """Grows by one with every change, from 0. Cheap to poll."""
        return int((await self._database.read(_REVISION))[0][0])

    async def load(self) -> tuple[int, list[Entry]]:
        """The revision, and its entries by kind and name."""
        rows = await self._database.read(_ALL)
        return rows[0][0], [Entry(*row[1:]) for row in sorted(rows) if row[1] is not None]

    async def write(self, kind: str, name: str, body: bytes | None, *, seen: int, by: str) -> bool:
        """Put an entry, or delete it if `body` is None, and log that key `by` did so.

        If the revision is no longer `seen`, nothing changes and the answer is False.
        """
        advance = update(revision).where(revision.c.number == seen).values(number=seen + 1)

        def work(session: Session) -> bool:
            if not session.change(advance):
                return False
            if body is None:
                session.change(delete(entries).filter_by(kind=kind, name=name))
            else:
                session.insert(_PUT, [(kind, name, seen + 1, body)])
            action = "delete" if body is None else "put"
            log_change(session, Change(time.time(), by, action, kind, name))
            return True

        return await self._database.writer.transact(work)
