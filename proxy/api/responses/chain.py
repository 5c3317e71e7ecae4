"""Stored responses, for `previous_response_id` and for items that are sent by reference.

A chain is kept like a binary counter: its nth record holds the items of as many responses as the
lowest set bit of n, and names the record before those. A request reads O(log n) records, and a
chain takes O(n log n) room.
"""

import asyncio
import time
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Raw

from connectors.json import Json, decode, encode
from proxy.api.exchange import Exchange
from proxy.core.errors import ProxyError, invalid
from proxy.core.ids import turn_id_in
from proxy.core.request import read_request, read_user, required
from proxy.core.storage import Record, Records, Scope, StoreError
from proxy.core.turn import Turn

#: A record in use is written again after this share of its lifetime, and lives that much longer.
_RENEWAL = 0.25


class _Link(msgspec.Struct):
    """Its fields are a format: later versions must read them."""

    turn_id: str
    scope: Scope
    token: str
    response: Raw
    #: An array of items for each response, ending with this one's.
    spans: list[Raw]
    #: The turn id of the record that holds the items before these.
    before: str | None
    written: float = 0


_decode_link = msgspec.json.Decoder(_Link).decode


class Chain:
    """The stored responses that one request builds on."""

    def __init__(self, exchange: Exchange, chat: Json) -> None:
        self._exchange = exchange
        self._chat = chat
        self._records = exchange.deployment.records
        #: Newest first.
        self._links: list[_Link] = []
        self._referred: dict[str, tuple[_Link, dict[str, Json]]] = {}

    async def follow(self, response_id: str) -> list[Json]:
        """The items up to the end of that response. The request joins its conversation."""
        turn_id = turn_id_in(response_id) or ""
        while link := await self._read(turn_id):
            self._links.append(link)
            if not (turn_id := link.before or ""):
                break
        else:
            raise _missing(response_id, "previous_response_id", "previous_response_not_found")
        self._chat["conversation_token"] = self._caller[1] or self._links[0].token
        spans = (span for link in reversed(self._links) for span in link.spans)
        return [item for span in spans for item in msgspec.json.decode(span)]

    async def resolve(self, given: list[Any]) -> list[Any]:
        """The items, with each reference replaced by what it refers to."""
        items = given.copy()
        for index, item in enumerate(given):
            is_bare = type(item) is dict and "id" in item and len(item) <= 2
            if is_bare and item.get("type") in ("item_reference", None):
                items[index] = await self._item(str(item["id"]), f"input[{index}].id")
        return items

    async def keep(self, turn: Turn, items: list[Json], response: Json | None) -> None:
        """Store the response, if there is one to store, and renew what it builds on."""
        ttl, now = self._exchange.deployment.config.conversation_ttl, time.time()
        used = [*self._links, *(link for link, _ in self._referred.values())]
        due = [link for link in used if now - link.written > ttl * _RENEWAL]
        if response:
            due.append(self._next_link(turn, items, response))
        writes = []
        for link in due:
            link.written = now
            record = Record(
                _name(link.turn_id), encode(link), ttl * (1 + _RENEWAL), link.scope, link.token
            )
            writes.append(self._records.put(record))
        try:
            await (writes[0] if len(writes) == 1 else asyncio.gather(*writes))
        except StoreError as error:
            retry = not turn.loop.tools.calls.any_ran
            raise ProxyError(503, "store_unavailable", str(error), retry_may_help=retry) from None

    def _next_link(self, turn: Turn, items: list[Json], response: Json) -> _Link:
        # Server-side calls are stored with their turn.
        output = [item for item in response["output"] if item["type"] != "mcp_call"]
        spans, before = [Raw(encode([*items, *output]))], None
        for link in self._links:
            if len(link.spans) != len(spans):
                before = link.turn_id
                break
            spans = link.spans + spans
        return _Link(turn.id, turn.scope, turn.token, Raw(encode(response)), spans, before)

    async def _item(self, id: str, param: str) -> Json:
        self._exchange.key.check_fields({"item_reference": True})
        turn_id = turn_id_in(id) or ""
        if turn_id not in self._referred and (link := await self._read(turn_id)):
            output = decode(bytes(link.response))["output"]
            self._referred[turn_id] = link, {item.get("id"): item for item in output}
        if turn_id not in self._referred:
            raise _missing(id, param, "item_not_found")
        # Once each, or a small request could stand for a history of any size.
        if (found := self._referred[turn_id][1].pop(id, None)) is None:
            raise invalid(param, f"`{param}` names no item of its response, or names one again.")
        return found

    async def _read(self, turn_id: str) -> _Link | None:
        link = await _load(self._records, turn_id)
        return link if link and link.scope == self._caller[0] else None

    @cached_property
    def _caller(self) -> tuple[Scope, str | None]:
        """The scope and token that the turn will have, known before its history is."""
        key, chat = self._exchange.key, self._chat | {"messages": [{"role": "user"}]}
        gateway, _ = self._exchange.deployment.route(key, required(chat, "model"))
        request = read_request(chat, gateway.defaults, self._exchange.headers)
        return Scope(key.name, gateway.name, request.user or ""), request.token


async def get_response(exchange: Exchange) -> None:
    if exchange.query.get("stream") == "true":
        raise invalid("stream", "A stored response cannot be streamed again. Remove `stream`.")
    link = await _owned(exchange)
    await exchange.reply_bytes(bytes(link.response), b"application/json")


async def delete_response(exchange: Exchange) -> None:
    link = await _owned(exchange)
    await exchange.deployment.records.delete(_name(link.turn_id))
    await exchange.reply({"id": exchange.path_param("id"), "object": "response", "deleted": True})


async def _owned(exchange: Exchange) -> _Link:
    """These routes have no body to name a user in, so naming one is up to the caller."""
    id = exchange.path_param("id")
    user = read_user({"user": exchange.query.get("user")}, exchange.headers)
    link = await _load(exchange.deployment.records, turn_id_in(id) or "")
    if link and link.scope.key == exchange.key.name and user in (None, link.scope.user):
        return link
    raise ProxyError(404, "not_found", f"There is no stored response `{id:.100}`.")


async def _load(records: Records, turn_id: str) -> _Link | None:
    stored = await records.get(_name(turn_id)) if turn_id else None
    return _decode_link(stored) if stored else None


def _name(turn_id: str) -> str:
    return f"response/{turn_id}"


def _missing(id: str, param: str, code: str) -> ProxyError:
    message = (
        f"`{param}` names `{id:.100}`, which is not stored for this key, gateway and user: it, or "
        "a response before it, has expired, was deleted or had `store: false`. "
        "Send the items again."
    )
    return ProxyError(400, code, message, param=param)
