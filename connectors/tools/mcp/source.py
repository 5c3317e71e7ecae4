"""An MCP server as a source: whose connection a request takes, and what its answer means."""

import asyncio
import hashlib
import importlib
import time
from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING

from connectors.http import Http
from connectors.json import Json, encode
from connectors.result import Result
from connectors.source import Caller, InputRequired, Listing, Source, SourceError, trace_context
from connectors.tools.mcp import answers
from connectors.tools.mcp.exchange import PARKED_PREFIX, Exchange, Parking
from connectors.tools.mcp.failure import Failure, SessionLost
from connectors.tools.mcp.pool import Forwarded, Pool, Seat
from connectors.tools.settings import McpHttpSettings, McpStdioSettings

if TYPE_CHECKING:
    from connectors.tools.mcp.connection import Connection
    from connectors.tools.mcp.dialing import Dialer

MAX_ROUNDS = 20
#: A connection that ends sooner than this is not replaced until then, unless a call needs it.
RESTART_SECONDS = 2


async def load_sdk() -> None:
    """Importing the SDK takes a second, which requests in flight should not have to wait."""
    await asyncio.to_thread(importlib.import_module, "mcp")


class McpSource(Source):
    def __init__(self, name: str, settings: McpHttpSettings | McpStdioSettings, http: Http) -> None:
        self._name = name
        self._settings = settings
        self._http = http
        forward = settings.forward_headers if isinstance(settings, McpHttpSettings) else {}
        self._forward = [(ours.lower(), theirs.lower()) for ours, theirs in forward.items()]
        self._dialer: Dialer | None = None
        self._pool = Pool(
            self._connect, self._vacated, settings.max_sessions, settings.idle_timeout
        )
        self._parking = Parking()
        self._restart: asyncio.TimerHandle | None = None
        #: The tools as a session that nobody has touched lists them.
        self._common_tools: tuple[Json, ...] | None = None
        #: Sessions whose tools may differ from those, because of what their owner did.
        self._diverged: set[Seat] = set()

    def audience(self, caller: Caller) -> Hashable | None:
        if not self._forward and not self._diverged:
            return None
        forwarded, owner = self._forwarded(caller), self._owner(caller)
        if self._pool.find(forwarded, owner) not in self._diverged:
            owner = None
        return (
            hashlib.sha256(encode((forwarded, owner))).hexdigest() if forwarded or owner else None
        )

    async def list_tools(self, caller: Caller | None) -> Listing:
        try:
            return await self._list_tools(caller)
        except SessionLost:
            return await self._list_tools(caller)

    async def call(self, name: str, arguments: Json, caller: Caller) -> Result:
        exchange = self._exchange("tools/call", {"name": name, "arguments": arguments}, caller)
        try:
            return answers.as_result(await self._complete(exchange), exchange.unanswered)
        except Failure as failure:
            begun = failure.sent or "requestState" in exchange.params
            raise SourceError.of_call(str(failure), sent=begun) from None
        except SourceError:
            if exchange.unanswered is None:
                raise
            return answers.as_result({}, exchange.unanswered)

    async def request(self, method: str, params: Json, caller: Caller) -> Json | None:
        forwarded = self._forwarded(caller)
        known = self._pool.any_for(forwarded)
        seat = await self._take(forwarded, known.owner if known else None)
        feature = method.partition("/")[0].replace("completion", "completions")
        if getattr(seat.connection.session.server_capabilities, feature, None) is None:
            return None
        if method not in answers.LISTS:
            return await self._complete(self._exchange(method, params, caller))
        entries, _ = await answers.read_list(
            method, lambda page: self._send(Exchange(method, page, caller)), self._http.max_bytes
        )
        return {answers.LISTS[method]: entries}

    async def aclose(self) -> None:
        if self._restart:
            self._restart.cancel()
        self._parking.close()
        await self._pool.aclose()

    async def _list_tools(self, caller: Caller | None) -> Listing:
        forwarded = self._forwarded(caller) if caller else ()
        own = self._pool.find(forwarded, self._owner(caller)) if caller else None
        if own and own in self._diverged:
            return await self._list_on(await self._take(forwarded, own.owner))
        # Any session will do, which saves a second child, as long as it shows nothing private.
        known = self._pool.any_for(forwarded)
        seat = await self._take(forwarded, known.owner if known else None)
        touched = seat.touched
        listing = await self._list_on(seat)
        touched |= seat.touched and self._common_tools is not None  # A call overtook the list.
        suspect = seat in self._diverged if forwarded else listing.tools != self._common_tools
        if touched and suspect:
            private, listing = listing, await self._list_on(await self._take(forwarded, None))
            if private.tools != listing.tools and seat.connection.is_open:
                self._diverged.add(seat)
            else:
                self._diverged.discard(seat)
        if not forwarded:
            self._common_tools = listing.tools
        return listing

    async def _list_on(self, seat: Seat) -> Listing:
        connection, session = seat.connection, seat.connection.session
        entries, ttl = await answers.read_list(
            "tools/list",
            lambda page: connection.send(Exchange("tools/list", page)),
            self._http.max_bytes,
        )
        tools, warnings = session.admit(entries)
        return Listing(tools, session.instructions, ttl, warnings)

    def _exchange(self, method: str, params: Json, caller: Caller) -> Exchange:
        meta: Json = dict(trace_context.get() or ())
        if self._settings.send_context:
            meta |= {
                "toolweave/key": caller.key,
                "toolweave/user": caller.user,
                "toolweave/metadata": caller.metadata,
                "toolweave/conversation_token": caller.conversation,
            }
        return Exchange(method, {**params, "_meta": meta} if meta else params, caller)

    async def _complete(self, exchange: Exchange) -> Json:
        """Send a request, for as many rounds as the server wants that need no user."""
        peer = exchange.caller.peer if exchange.caller else None
        if peer and peer.state and peer.state.startswith(PARKED_PREFIX):
            return await self._parking.resume(peer.state, peer.answers, exchange)
        params = exchange.params
        if peer:
            exchange.params = answers.continued(params, peer.answers, peer.state)
        for round in range(MAX_ROUNDS):
            answer = await self._send(exchange)
            if answer.get("resultType") != "input_required":
                return answer
            questions, state = answers.read_questions(answer)
            for question in questions.values():
                if not exchange.can_ask(question["params"]):
                    exchange.unanswered = question["params"]["message"]
                    raise SourceError("it asked the user for input, which cannot be given here")
            if questions:
                raise InputRequired(questions, state)
            exchange.params = answers.continued(params, None, state)
            await asyncio.sleep(0.05 * round)
        raise Failure(f"it had not finished after {MAX_ROUNDS} rounds")

    async def _send(self, exchange: Exchange, *, again: bool = True) -> Json:
        caller = exchange.caller
        assert caller is not None
        seat = await self._take(self._forwarded(caller), self._owner(caller))
        connection, session = seat.connection, seat.connection.session
        try:
            if not session.knows_tools and connection.is_one_post_each:
                await self._learn_headers(seat)
            seat.touched = seat.owner is not None
            if exchange.modes and connection.is_stateful and not session.is_modern:
                return await self._parking.run(exchange, connection.send(exchange))
            return await connection.send(exchange)
        except SessionLost:
            if not again:
                raise
            return await self._send(exchange, again=False)
        finally:
            seat.last_used = time.monotonic()

    async def _learn_headers(self, seat: Seat) -> None:
        """Schemas say which arguments also go in headers, and a stored list may be all we had."""
        async with seat.listing:
            if not seat.connection.session.knows_tools:
                try:
                    await self._list_on(seat)
                except SourceError:
                    seat.connection.session.admit(())  # Most calls need no such header.

    async def _take(self, forwarded: Forwarded, owner: Hashable | None) -> Seat:
        if self._dialer is None:
            await load_sdk()
            from connectors.tools.mcp.dialing import make_dialer

            self._dialer = self._dialer or make_dialer(self._name, self._settings, self._http)
        return await self._pool.take(forwarded, owner)

    def _forwarded(self, caller: Caller) -> Forwarded:
        if not self._forward:
            return ()
        headers = caller.headers
        return tuple((theirs, headers[ours]) for ours, theirs in self._forward if headers.get(ours))

    def _owner(self, caller: Caller) -> Hashable | None:
        match self._settings.isolation:
            case "shared":
                return None
            case "key":
                return (caller.key,)
            case "user" if caller.user:
                return caller.key, caller.user
        return caller.key, caller.user, caller.conversation

    def _connect(self, seat: Seat) -> "Connection":
        from connectors.tools.mcp.connection import Connection

        assert self._dialer is not None
        on_change, on_lost = partial(self._changed, seat), partial(self._pool.remove, seat)
        timeout = self._settings.timeout
        return Connection(self._dialer, dict(seat.forwarded), timeout, on_change, on_lost)

    def _changed(self, seat: Seat, kind: str) -> None:
        if kind != "tools":
            return self.on_other_change(kind)
        if seat.touched and seat.connection.is_open:
            self._diverged.add(seat)
        return self.on_change()

    def _vacated(self, seat: Seat) -> None:
        """Have the tools listed again: they may be new, and someone must hear of changes."""
        self._diverged.discard(seat)
        if seat.connection.was_open and not seat.forwarded and not self._pool.any_for(()):
            if self._restart:
                self._restart.cancel()
            pause = seat.created + RESTART_SECONDS - time.monotonic()
            self._restart = asyncio.get_running_loop().call_later(max(pause, 0), self.on_change)
