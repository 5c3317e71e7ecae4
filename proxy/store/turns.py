"""Stored turns: the steps that a client's history lacks."""

import time
from collections.abc import Collection

from sqlalchemy import ColumnExpressionArgument, Select, Table, bindparam, select, union_all, update

from proxy.core.storage import Scope, StoredTurn
from proxy.store.clauses import Upsert, among
from proxy.store.database import Database
from proxy.store.session import Row, Session
from proxy.store.tables import bounded, has_user, records, turns

#: A turn is kept for a little longer than asked, so that most uses write nothing.
_SLACK = 1.01


def _visible(*conditions: ColumnExpressionArgument[bool]) -> Select[*Row]:
    c = turns.c
    return select(c.id, c.conversation, c.created, c.mark, c.trail, c.body).where(
        c.key == bindparam("key"),
        c.gateway == bindparam("gateway"),
        c.user == bindparam("user"),
        c.expires > bindparam("now"),
        *conditions,
    )


_SAVE = Upsert(turns)
_FIND = union_all(
    _visible(among(turns.c.id, "ids")),
    _visible(has_user, among(turns.c.trail, "trails")),
    _visible(turns.c.conversation == bindparam("conversation"), among(turns.c.mark, "marks")),
)
_RENEW = (
    update(turns)
    .where(among(turns.c.id, "ids"), turns.c.expires < bindparam("needed"))
    .values(expires=bindparam("until"))
)


class SqlTurns:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def save(self, turn: StoredTurn, ttl: float) -> None:
        scope = turn.scope
        row = (
            *(turn.id, scope.key, bounded(scope.gateway), bounded(scope.user), turn.conversation),
            *(turn.created, turn.mark, turn.trail, time.time() + ttl * _SLACK, turn.body),
        )
        await self._database.writer.write(_save, row, ("turn", turn.id))

    async def find(
        self,
        scope: Scope,
        *,
        ids: Collection[str] = (),
        trails: Collection[str] = (),
        conversation: str | None = None,
        marks: Collection[str] = (),
    ) -> list[StoredTurn]:
        if not (ids or trails or (conversation and marks)):
            return []
        rows = await self._database.read(
            _FIND,
            key=scope.key,
            gateway=bounded(scope.gateway),
            user=bounded(scope.user),
            now=time.time(),
            ids=list(ids),
            trails=list(trails),
            conversation=conversation,
            marks=list(marks),
        )
        found = {row[0]: StoredTurn(row[0], scope, *row[1:]) for row in rows}
        return sorted(found.values(), key=lambda turn: turn.created)

    def touch(self, ids: Collection[str], ttl: float) -> None:
        if ids:
            self._database.writer.write_later(_renew, (list(ids), ttl))

    async def forget(self, key: str, conversation: str, user: str | None) -> int:
        async def purge(table: Table) -> int:
            theirs = [table.c.conversation == conversation, table.c.key == key]
            if user is not None:
                theirs.append(table.c.user == bounded(user))
            return await self._database.purge(table, *theirs)

        # Turns go first: one that outlived the record of its approval could run the call again.
        count = await purge(turns)
        await purge(records)
        return count


def _save(session: Session, rows: list[Row]) -> None:
    session.insert(_SAVE, rows)


def _renew(session: Session, rows: list[Row]) -> None:
    now = time.time()
    for ttl in {ttl for _, ttl in rows}:
        ids = list({each for some, wanted in rows if wanted == ttl for each in some})
        session.change(_RENEW, ids=ids, needed=now + ttl, until=now + ttl * _SLACK)
