"""One description of each operation gives both its route and its OpenAPI entry."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar, cast
from urllib.parse import parse_qsl

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json

from proxy.api.exchange import Exchange
from proxy.config.entries import Kind
from proxy.config.errors import ConfigError, suggestion
from proxy.config.loading import validate
from proxy.core.errors import invalid

T = TypeVar("T")

PREFIX = "/admin/v1"


class Shape(BaseModel):
    """A query or a reply. Its docstrings go into the OpenAPI document."""

    model_config = ConfigDict(defer_build=True, use_attribute_docstrings=True)


class Rows(Shape, Generic[T]):
    object: Literal["list"] = "list"
    data: list[T]
    next: str | None = None
    """Pass this as `after` for the next page. Null on the last."""


@dataclass(frozen=True, slots=True)
class Reply:
    body: object
    status: int = 200


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    id: str
    #: Takes the exchange and a `query`, and gives a `Reply` or just its body. Its annotations
    #: and its docstring describe the operation.
    handler: Callable[[Exchange, Any], Awaitable[object]]
    #: Set where the operation reads or writes entries of one kind.
    kind: Kind | None = None

    @cached_property
    def query(self) -> type[Shape]:
        return cast(type[Shape], self.handler.__annotations__["query"])

    async def __call__(self, exchange: Exchange) -> None:
        exchange.add_header(b"cache-control", "no-store")
        try:
            answer = await self.handler(exchange, self._read_query(exchange))
        except ConfigError as error:
            raise invalid(error.problems[0][0] or None, str(error)) from None
        reply = answer if isinstance(answer, Reply) else Reply(answer)
        await exchange.reply_bytes(to_json(reply.body), b"application/json", reply.status)

    def _read_query(self, exchange: Exchange) -> Shape:
        """Strictly: a misspelt or empty `dry_run` must not make the change for real."""
        text = exchange.scope["query_string"].decode(errors="replace")
        values = dict(parse_qsl(text, keep_blank_values=True))
        known = self.query.model_fields
        for name in values.keys() - known.keys():
            fix = suggestion(name[:100], known) if known else "This route takes none."
            raise ConfigError([(name[:100], f"is not a query parameter here. {fix}")])
        return validate(self.query, values)
