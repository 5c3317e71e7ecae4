"""Runs a turn for an HTTP client, and sends what a face makes of its events."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Protocol, Self

from connectors.json import Json
from proxy.api.endpoint import explain
from proxy.api.exchange import Exchange, HungUp
from proxy.core.errors import ProxyError
from proxy.core.events import Event, Finished
from proxy.core.tools import Narrowing
from proxy.core.turn import Arrival, Turn, begin_turn

KEEP_ALIVE_SECONDS = 15
STALLED_SECONDS = 60
# Watching for a hang-up costs a task, which the quickest turns are over too soon to need.
_WATCH_AFTER_SECONDS = 0.05
_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
)


class Rendering(Protocol):
    """One reply in one API. All but `whole` give server-sent events."""

    def whole(self, finished: Finished) -> Json: ...

    def opening(self) -> bytes: ...

    def event(self, event: Event) -> bytes:
        """For `Finished`, all that ends the stream."""

    def keep_alive(self) -> bytes: ...

    def failure(self, error: ProxyError) -> bytes:
        """All that ends a stream that failed."""


async def open_turn(
    exchange: Exchange, face: str, body: Json, narrowing: Narrowing | None = None
) -> Turn:
    """`body` is the request in chat form."""
    arrival = Arrival(exchange.key, face, body, exchange.body, exchange.headers, narrowing)
    turn = await begin_turn(exchange.deployment, arrival)
    exchange.add_header(b"x-conversation-token", turn.token)
    exchange.reply_headers.append((b"toolweave-restored-turns", b"%d" % turn.restored_turns))
    if unavailable := turn.loop.tools.unavailable:
        exchange.add_header(b"toolweave-unavailable-sources", ", ".join(unavailable))
    exchange.log |= {"gateway": turn.gateway.name, "restored": turn.restored_turns}
    return turn


async def deliver(
    exchange: Exchange,
    turn: Turn,
    rendering: Rendering,
    before_end: Callable[[Finished], Awaitable[None]] | None = None,
) -> None:
    stream = None
    if turn.loop.stream:
        # The opening is asked for now, since a rendering may number its events as it makes them.
        stream = Stream(exchange, rendering.opening(), rendering.keep_alive)
    try:
        with Watch(exchange, stream) as watch:
            # A client that has left may be running its retry by the time that a call starts.
            turn.loop.tools.calls.on_start = watch.start
            async with aclosing(turn.run()) as events:
                async for event in events:
                    if isinstance(event, Finished):
                        finished = event
                    elif stream and (data := rendering.event(event)):
                        await stream.write(data)
        if before_end:
            await before_end(finished)
    except HungUp:
        raise
    except Exception as failure:
        if not stream or exchange.status is None:
            raise
        error = explain(failure)
        await stream.write(rendering.failure(error), last=True)
        raise error from None
    finally:
        exchange.log["calls"] = len(turn.loop.tools.calls.log)
    tokens = (finished.usage or {}).get("total_tokens")
    exchange.log |= {"steps": len(finished.step_usage), "tokens": tokens}
    if stream:
        await stream.write(rendering.event(finished), last=True)
    else:
        await exchange.reply(rendering.whole(finished))


class Stream:
    """Begins with the first thing to say, so that an early failure still gets its real status."""

    def __init__(self, exchange: Exchange, opening: bytes, keep_alive: Callable[[], bytes]) -> None:
        self.keep_alive = keep_alive
        self.last_write = time.monotonic()
        self.is_writing = False
        self._exchange = exchange
        self._opening = opening

    async def write(self, data: bytes, *, last: bool = False) -> None:
        self.last_write, self.is_writing = time.monotonic(), True
        if self._exchange.status is None:
            data = self._opening + data
            await self._exchange.begin(200, _STREAM_HEADERS)
        await self._exchange.write(data, last=last)
        self.is_writing = False


class Watch:
    """Keeps a quiet stream alive, and ends the turn when its client leaves or stops reading."""

    def __init__(self, exchange: Exchange, stream: Stream | None) -> None:
        self._exchange = exchange
        self._stream = stream
        self._has_left = False
        self._watching: asyncio.Task[None] | None = None

    def __enter__(self) -> Self:
        self._turn: asyncio.Task[object] = asyncio.current_task()  # type: ignore[assignment]
        self._timer = asyncio.get_running_loop().call_later(_WATCH_AFTER_SECONDS, self.start)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._timer.cancel()
        if self._watching:
            self._watching.cancel()
        self._watching = self._stream = None  # A cycle through either would keep the request.
        if self._has_left and self._turn.uncancel() == 0:
            raise HungUp from None

    def start(self) -> None:
        self._watching = self._watching or asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        # The body has been read, so all that can still be received is the hang-up.
        await (self._keep_alive(self._stream) if self._stream else self._exchange.receive())
        self._has_left = True
        self._turn.cancel()

    async def _keep_alive(self, stream: Stream) -> None:
        """Ends when the client has left, or has stopped reading."""
        while True:
            quiet = time.monotonic() - stream.last_write
            if stream.is_writing and quiet > STALLED_SECONDS:
                return
            if not stream.is_writing and quiet >= KEEP_ALIVE_SECONDS:
                await stream.write(stream.keep_alive())
            with suppress(TimeoutError):
                async with asyncio.timeout(KEEP_ALIVE_SECONDS - quiet % KEEP_ALIVE_SECONDS):
                    await self._exchange.receive()
                    return
