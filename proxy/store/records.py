"""Small values by name."""

import math
import time

from sqlalchemy import bindparam, delete, select

from proxy.core.storage import Record
from proxy.store.clauses import Upsert, among
from proxy.store.database import Database
from proxy.store.session import Row, Session
from proxy.store.tables import bounded, records

_live = records.c.expires > bindparam("now")

_GET = select(records.c.value).where(records.c.name == bindparam("name"), _live)
_SCAN = (
    select(records.c.name, records.c.value)
    .where(records.c.name >= bindparam("first"), records.c.name <= bindparam("last"), _live)
    .order_by(records.c.name)
)
_PUT = Upsert(records)
_ADD = Upsert(records, where=records.c.expires <= bindparam("now"))
_DELETE = delete(records).where(among(records.c.name, "names"))


class SqlRecords:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._writer = database.writer

    async def get(self, name: str) -> bytes | None:
        rows = await self._database.read(_GET, name=name, now=time.time())
        return rows[0][0] if rows else None

    async def scan(self, prefix: str) -> dict[str, bytes]:
        last = prefix + "\U0010ffff" * 2
        return dict(await self._database.read(_SCAN, first=prefix, last=last, now=time.time()))

    async def put(self, record: Record) -> None:
        await self._writer.write(_put, _row(record), ("record", record.name))

    async def add(self, record: Record) -> bool:
        row = (*_row(record), time.time())
        return await self._writer.transact(lambda session: session.insert(_ADD, [row])) == 1

    async def delete(self, name: str) -> None:
        await self._writer.write(_delete, (name,), ("record", name))

    def discard(self, name: str) -> None:
        self._writer.write_later(_delete, (name,), ("record", name))


def _row(record: Record) -> Row:
    key, user = (record.scope.key, bounded(record.scope.user)) if record.scope else ("", "")
    expires = math.inf if record.ttl is None else time.time() + record.ttl
    return record.name, key, user, record.conversation, expires, record.value


def _put(session: Session, rows: list[Row]) -> None:
    # In order, so that two nodes never each hold a row that the other wants.
    session.insert(_PUT, sorted(rows))


def _delete(session: Session, rows: list[Row]) -> None:
    session.change(_DELETE, names=[name for (name,) in rows])
