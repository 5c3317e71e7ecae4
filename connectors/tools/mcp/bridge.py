"""The HTTP client that the SDK is given: `httpx2` on the outside, our own pool within."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

import anyio
import httpx2
from mcp.shared._per_request_error import PerRequestError

from connectors.http import Endpoint, HttpError, Reply, TooLargeError
from connectors.json import Json, encode, without_lone_surrogates
from connectors.tools.mcp.exchange import Exchange, current
from connectors.tools.mcp.failure import Failure, SessionLost
from connectors.tools.mcp.remote import Remote, read_refusal, status_failure

SESSION_HEADER = "mcp-session-id"
_EMPTY = httpx2.ByteStream(b"")


class Carried(PerRequestError, httpx2.TransportError):
    """Takes a failure through the SDK, as the `__cause__`, to the one request that it concerns."""


class Bridge(httpx2.AsyncClient):
    """`Remote` does credentials and redirects, so `send` skips those layers of `httpx2`.

    It also skips their cookie jar, and their log line with the URL.
    """

    def __init__(self) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)

    async def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        try:
            response = await self.answer(request)
        except (Failure, HttpError) as error:
            raise Carried(str(error)) from error
        response.request = request
        return response

    async def answer(self, request: httpx2.Request) -> httpx2.Response:
        raise NotImplementedError


class SessionBridge(Bridge):
    """Carries one session of the handshake era, over Streamable HTTP or legacy SSE."""

    def __init__(self, remote: Remote, url: str, on_lost: Callable[[Failure], None]) -> None:
        super().__init__()
        self.has_session = False
        #: Set once the server has opened the stream of notices, or declined to.
        self.tried_listening = asyncio.Event()
        self._remote = remote
        self._on_lost = on_lost
        self._url = url
        self._parsed_url = httpx2.URL(url)
        self._message_endpoint: Endpoint | None = None
        self._has_listened = False

    def build_request(self, method: str, url: httpx2.URL | str, **options: Any) -> httpx2.Request:
        """Only `answer` reads it, so it need not be encoded here and decoded there."""
        parts = {"url": url, "message": options.get("json"), "headers": options.get("headers")}
        return httpx2.Request(method, self._parsed_url, stream=_EMPTY, extensions=parts)

    async def answer(self, request: httpx2.Request) -> httpx2.Response:
        parts, exchange = request.extensions, current.get()
        headers, message = dict(parts["headers"] or ()), parts["message"] or {}
        if request.method == "DELETE":
            return self._response(await self._remote.send("DELETE", None, headers))
        if exchange is None and request.method == "GET":
            return await self._open_stream(headers)
        if exchange is None or (message and not ("id" in message and "method" in message)):
            return await self._post(parts["url"], message, headers)
        with anyio.CancelScope() as scope:
            exchange.hang_up = scope.cancel
            if message and not exchange.is_abandoned:
                return await self._post(parts["url"], message, headers, exchange)
            if not exchange.is_abandoned:
                with suppress(Failure):  # Whatever stops the resuming, the request was sent.
                    reply = await self._get(headers)
                    return self._response(reply, exchange)
        raise Failure("the connection was lost")

    async def _post(
        self, url: str, message: Json, headers: dict[str, str], exchange: Exchange | None = None
    ) -> httpx2.Response:
        if url != self._url:  # Legacy SSE names a URL for the session's messages.
            self._message_endpoint = self._message_endpoint or self._remote.at(url)
        endpoint = self._message_endpoint
        reply = await self._remote.send("POST", encode(message), headers, endpoint)
        if reply.status < 300:
            self.has_session |= SESSION_HEADER in reply.headers
            return self._response(reply, exchange)
        id, in_session = message.get("id"), self.has_session or endpoint is not None
        error = await read_refusal(reply, id, in_session=in_session)
        if endpoint is not None:
            raise status_failure(reply.status)
        return httpx2.Response(200, json={"jsonrpc": "2.0", "id": id, "error": error})

    async def _get(self, headers: dict[str, str]) -> Reply:
        reply = await self._remote.send("GET", None, headers)
        if reply.status < 300 and reply.is_event_stream:
            return reply
        with reply:
            raise status_failure(reply.status)

    async def _open_stream(self, headers: dict[str, str]) -> httpx2.Response:
        """The SDK soon gives up reopening its stream of notices, so wait here for the server."""
        pause = 1
        while True:
            try:
                reply = await self._get(headers)
                self._has_listened = True
                return self._response(reply, on_flood=self._on_lost)
            except Failure as failure:
                if self._has_listened and failure.status in (400, 404):
                    self._on_lost(SessionLost())
                if not self._has_listened or failure.status in (400, 404, 405):
                    raise
            finally:
                self.tried_listening.set()
            await asyncio.sleep(pause)
            pause = min(pause * 2, 30)

    def _response(
        self,
        reply: Reply,
        exchange: Exchange | None = None,
        on_flood: Callable[[Failure], None] | None = None,
    ) -> httpx2.Response:
        body = _Body(reply, self._remote, on_flood)
        if exchange:
            exchange.hang_up = body.hang_up
        names = ("content-type", SESSION_HEADER)
        headers = [(name, reply.headers[name]) for name in names if name in reply.headers]
        return httpx2.Response(reply.status, headers=headers, stream=body)


class _Body(httpx2.AsyncByteStream):
    """A reply, capped. With `on_flood` it is endless, and each line is capped.

    It comes in whole lines, to be mended: the SDK refuses a whole message for half an emoji.
    """

    def __init__(
        self, reply: Reply, remote: Remote, on_flood: Callable[[Failure], None] | None = None
    ) -> None:
        self._reply = reply
        self._remote = remote
        self._on_flood = on_flood

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size, pending = 0, list[bytes]()
        try:
            while chunk := await self._reply.chunk():
                size += len(chunk)
                if size > self._remote.max_bytes:
                    error = TooLargeError(self._remote.max_bytes)
                    if self._on_flood:
                        self._on_flood(Failure(str(error)))
                    raise error
                if end := max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1:
                    yield without_lone_surrogates(b"".join([*pending, chunk[:end]]))
                    pending.clear()
                    size = len(chunk) - end if self._on_flood else size
                pending.append(chunk[end:])
        except HttpError as error:
            raise Carried(str(error)) from error
        yield without_lone_surrogates(b"".join(pending))

    async def aclose(self) -> None:
        if self._on_flood:
            self.hang_up()
        else:
            self._remote.finish(self._reply)

    def hang_up(self) -> None:
        with self._reply:
            pass
