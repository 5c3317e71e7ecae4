"""The log of tool calls and admin changes, and token totals. Times are epoch seconds."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

from sqlalchemy import (
    BigInteger,
    ColumnExpressionArgument,
    Table,
    cast,
    func,
    insert,
    literal_column,
    select,
    tuple_,
)

from proxy.store.clauses import Upsert
from proxy.store.database import Database
from proxy.store.session import Row, Session
from proxy.store.tables import bounded, calls, changes, has_user, usage

T = TypeVar("T")

_HOUR = 3600


class Call(NamedTuple):
    time: float
    key: str
    user: str
    gateway: str
    source: str
    tool: str
    outcome: str
    seconds: float
    arguments: str | None = None


class Change(NamedTuple):
    time: float
    #: The name of the admin's key.
    key: str
    action: str
    kind: str
    name: str


class CallCount(NamedTuple):
    start: int
    outcome: str
    calls: int
    #: Their total duration.
    seconds: float


class Usage(NamedTuple):
    key: str
    gateway: str
    requests: int
    prompt_tokens: int
    completion_tokens: int


@dataclass(frozen=True, slots=True)
class Filter:
    """Rows from `since` up to but not including `until`, whose fields equal those in `equal`."""

    equal: Mapping[str, str] | None = None
    since: float | None = None
    until: float | None = None


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    rows: list[T]
    #: Pass this as `after` for the next page. None on the last.
    next: str | None


_ADD_CALLS = insert(calls).values(dict.fromkeys(Call._fields, "")).inline()
_ADD_CHANGES = insert(changes).values(dict.fromkeys(Change._fields, "")).inline()
_ADD_USAGE = Upsert(usage, lambda old, new: old + new)


class Audit:
    def __init__(self, database: Database) -> None:
        self._database = database
        #: How long rows last. No read returns an older one, swept or not.
        self.days = math.inf

    def add_call(self, call: Call) -> None:
        when, key, user, gateway, source, tool, *rest = call
        row = (when, key, bounded(user), bounded(gateway), source, bounded(tool), *rest)
        self._database.writer.write_later(_add_calls, row)

    def add_usage(self, key: str, gateway: str, prompt: int, completion: int) -> None:
        row = (_hour(time.time()), key, bounded(gateway), prompt, completion)
        self._database.writer.write_later(_add_usage, row)

    async def add_change(self, change: Change) -> None:
        await self._database.writer.transact(lambda session: log_change(session, change))

    async def calls(self, only: Filter, limit: int, after: str | None = None) -> Page[Call]:
        """The newest first. Raises `ValueError` for an `after` that no page gave."""
        return await self._page(calls, Call, only, limit, after)

    async def changes(self, only: Filter, limit: int, after: str | None = None) -> Page[Change]:
        return await self._page(changes, Change, only, limit, after)

    async def call_counts(self, only: Filter, step: int) -> list[CallCount]:
        """Calls by outcome in each `step` seconds that had any, the oldest first."""
        # SQLite's cast rounds down and PostgreSQL's to the nearest; in microseconds they agree.
        start = (cast(calls.c.time * 1e6, BigInteger) // (step * 10**6) * step).label("start")
        groups = literal_column("start", BigInteger), calls.c.outcome
        query = select(start, calls.c.outcome, func.count(), func.sum(calls.c.seconds))
        query = query.where(*_conditions(calls, self._unexpired(only)))
        query = query.group_by(*groups).order_by(*groups)
        return [CallCount(*row) for row in await self._database.report(query)]

    async def usage(self, only: Filter) -> list[Usage]:
        """Totals by key and gateway, over every hour that the filter's times touch."""
        c, only = usage.c, self._unexpired(only)
        whole_hours = replace(only, since=only.since and _hour(only.since))
        totals = (cast(func.sum(c[name]), BigInteger) for name in Usage._fields[2:])
        query = select(c.key, c.gateway, *totals).where(*_conditions(usage, whole_hours, "hour"))
        rows = await self._database.report(query.group_by(c.key, c.gateway))
        return sorted(Usage(*row) for row in rows)

    async def sweep(self) -> None:
        oldest = self._oldest()
        await self._database.purge(calls, calls.c.time < oldest)
        await self._database.purge(changes, changes.c.time < oldest)
        await self._database.purge(usage, usage.c.hour < _hour(oldest))

    def _oldest(self) -> float:
        return max(time.time() - self.days * 24 * _HOUR, 0)

    def _unexpired(self, only: Filter) -> Filter:
        return replace(only, since=max(only.since or 0, self._oldest()))

    async def _page(
        self, table: Table, kind: type[T], only: Filter, limit: int, after: str | None
    ) -> Page[T]:
        c = table.c
        query = select(table).where(*_conditions(table, self._unexpired(only)))
        if after is not None:
            when, _, number = after.partition("_")
            if not 0 <= int(number) < 2**63:
                raise ValueError(after)
            query = query.where(tuple_(c.time, c.id) < (float(when), int(number)))
        query = query.order_by(c.time.desc(), c.id.desc()).limit(limit + 1)
        rows = await self._database.report(query)
        cursor = "{1!r}_{0}".format(*rows[limit - 1]) if len(rows) > limit else None
        return Page([kind(*row[1:]) for row in rows[:limit]], cursor)


def log_change(session: Session, change: Change) -> None:
    session.insert(_ADD_CHANGES, [change])


def _conditions(
    table: Table, only: Filter, clock: str = "time"
) -> list[ColumnExpressionArgument[bool]]:
    equal = only.equal or {}
    conditions: list[Any] = [table.c[name] == bounded(value) for name, value in equal.items()]
    if equal.get("user"):
        conditions.append(has_user)
    if only.since is not None:
        conditions.append(table.c[clock] >= only.since)
    if only.until is not None:
        conditions.append(table.c[clock] < only.until)
    return conditions


def _hour(moment: float) -> int:
    return int(moment // _HOUR * _HOUR)


def _add_calls(session: Session, rows: list[Row]) -> None:
    session.insert(_ADD_CALLS, rows)


def _add_usage(session: Session, rows: list[Row]) -> None:
    totals: dict[Row, list[int]] = {}
    for row in rows:
        total = totals.setdefault(row[:3], [0, 0, 0])
        total[0] += 1
        total[1] += row[3]
        total[2] += row[4]
    session.insert(_ADD_USAGE, sorted((*group, *total) for group, total in totals.items()))
