"""The call log, the change log, usage and erasure."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from proxy.api.admin.operation import Rows, Shape
from proxy.api.exchange import Exchange
from proxy.config.entries import Kind
from proxy.core.errors import invalid
from proxy.core.observer import Outcome
from proxy.store import Store, audit

T = TypeVar("T")

_MAX_PERIODS = 2000

Term = Annotated[str, Field(pattern=r"^[^\x00]*$")]


class Period(Shape):
    since: datetime | None = None
    """An ISO 8601 date or time (UTC unless it has an offset), or seconds since the epoch."""
    until: datetime | None = None
    """The same. Rows at this time are left out."""
    key: Term | None = None
    """A key's name."""

    def as_filter(self) -> audit.Filter:
        others = {"since", "until", "limit", "after", "step"}
        equal = self.model_dump(exclude=others, exclude_none=True)
        return audit.Filter(equal, _seconds(self.since), _seconds(self.until))


class Paging(Period):
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    after: str | None = None
    """The `next` of the page before."""


class UsageQuery(Period):
    gateway: Term | None = None


class CallFilter(UsageQuery):
    user: Term | None = None
    source: Term | None = None
    tool: Term | None = None
    outcome: Outcome | None = None


class CallQuery(CallFilter, Paging):
    pass


class CountQuery(CallFilter):
    step: Annotated[int, Field(ge=1, le=366 * 86400)] = 3600
    """Seconds in each period. Without `since`, the last 24 periods are counted."""


class ChangeQuery(Paging):
    kind: Kind | Literal["users"] | None = None
    name: Term | None = None


class Call(Shape):
    time: datetime
    key: str
    user: str | None
    gateway: str
    source: str | None
    """Null for a name that nobody offered."""
    tool: str
    outcome: str
    duration_ms: float
    arguments: str | None
    """Null unless `audit.arguments` was on."""


class CallCount(Shape):
    start: datetime
    outcome: str
    calls: int
    duration_ms: float
    """Of these calls together."""


class Change(Shape):
    time: datetime
    key: str
    """The admin's key."""
    action: Literal["put", "delete", "erase"]
    kind: str
    name: str


class Usage(Shape):
    key: str
    gateway: str
    requests: int
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class Erasure(Shape):
    turns: int
    records: int
    """Notes, approvals and the like."""
    calls: int


@dataclass(frozen=True, slots=True)
class Logs:
    store: Store

    async def calls(self, exchange: Exchange, query: CallQuery) -> Rows[Call]:
        """List tool calls, the newest first."""
        page = await _page(self.store.audit.calls, query)
        data = [Call(**_fields(row, empty_as_null=("user", "source"))) for row in page.rows]
        return Rows(data=data, next=page.next)

    async def call_counts(self, exchange: Exchange, query: CountQuery) -> Rows[CallCount]:
        """Count tool calls by period and outcome."""
        only = query.as_filter()
        until = time.time() if only.until is None else only.until
        since = until - 24 * query.step if only.since is None else only.since
        if until - since > _MAX_PERIODS * query.step:
            problem = f"step: gives more than {_MAX_PERIODS:,} periods; raise it, or move `since`"
            raise invalid("step", problem)
        only = audit.Filter(only.equal, since, only.until)
        rows = await self.store.audit.call_counts(only, query.step)
        return Rows(data=[CallCount(**_fields(row)) for row in rows])

    async def changes(self, exchange: Exchange, query: ChangeQuery) -> Rows[Change]:
        """List what admins changed, the newest first."""
        page = await _page(self.store.audit.changes, query)
        return Rows(data=[Change(**_fields(row)) for row in page.rows], next=page.next)

    async def usage(self, exchange: Exchange, query: UsageQuery) -> Rows[Usage]:
        """Total tokens by key and gateway, in whole hours."""
        rows = await self.store.audit.usage(query.as_filter())
        return Rows(
            data=[
                Usage(**_fields(row), total_tokens=row.prompt_tokens + row.completion_tokens)
                for row in rows
            ]
        )

    async def erase(self, exchange: Exchange, query: Shape) -> Erasure:
        """Erase a user's turns, notes and calls, under every key."""
        user = exchange.path_param("user")
        if not user:
            raise invalid("user", "Name the user, as in `/admin/v1/users/USER`.")
        counts = await self.store.erase(user)
        # Without the name, which is among what was to be erased.
        change = audit.Change(time.time(), exchange.key.name, "erase", "users", "")
        await self.store.audit.add_change(change)
        return Erasure(**counts)


async def _page(
    read: Callable[[audit.Filter, int, str | None], Awaitable[audit.Page[T]]], query: Paging
) -> audit.Page[T]:
    try:
        return await read(query.as_filter(), query.limit, query.after)
    except ValueError:
        raise invalid("after", "after: expected the `next` of an earlier page") from None


def _fields(row: Any, empty_as_null: tuple[str, ...] = ()) -> dict[str, Any]:
    fields: dict[str, Any] = row._asdict()
    if "seconds" in fields:
        fields["duration_ms"] = round(fields.pop("seconds") * 1000, 2)
    return fields | {name: fields[name] or None for name in empty_as_null}


def _seconds(moment: datetime | None) -> float | None:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None
