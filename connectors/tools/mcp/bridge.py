"""The HTTP client that the SDK is given: `httpx2` on the outside, our own pool within."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
import httpx2
from mcp.shared._per_request_error import PerRequestError

from connectors.http import Endpoint, HttpError, Reply, TooLargeError
from connectors.json import encode, without_lone_surrogates
from connectors.tools.mcp.exchange import current
from connectors.tools.mcp.failure import Failure, SessionLost
from connectors.tools.mcp.remote import Remote, read_refusal, status_failure

SESSION_HEADER = "mcp-session-id"


class Carried(PerRequestError, httpx2.TransportError):
    """Takes a failure through the SDK, as the `__cause__`, to the one request that it concerns."""


class Bridge(httpx2.AsyncClient):
    """`Remote` does credentials and redirects, so `send` skips those layers of `httpx2`.

    It also skips their cookie jar, and their log line with the URL.
    """

    def __init__(self) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)

    async def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        headers = {k: v for k, v in request.headers.items() if k not in _SET_BY_OUR_CLIENT}
        try:
            response = await self.answer(request, headers)
        except (Failure, HttpError) as error:
            raise Carried(str(error)) from error
        response.request = request
        return response

    async def answer(self, request: httpx2.Request, headers: dict[str, str]) -> httpx2.Response:
        raise NotImplementedError


_SET_BY_OUR_CLIENT = {"host", "connection", "content-length", "accept-encoding", "user-agent"}


class SessionBridge(Bridge):
    """Carries one session of the handshake era, over Streamable HTTP or legacy SSE."""

    def __init__(self, remote: Remote, url: str, on_lost: Callable[[Failure], None]) -> None:
        super().__init__()
        self.has_session = False
        self._remote = remote
        self._on_lost = on_lost
        self._url = url
        self._parsed_url = httpx2.URL(url)
        self._message_endpoint: Endpoint | None = None
        self._listener: asyncio.Task[Any] | None = None

    def build_request(self, method: str, url: httpx2.URL | str, **options: Any) -> httpx2.Request:
        is_main, message = url == self._url, options.get("json")
        id = message.get("id") if message and "method" in message else None
        return httpx2.Request(
            method,
            self._parsed_url if is_main else url,
            content=message and encode(message),
            headers=options.get("headers"),
            extensions={"id": id, "is_main": is_main},
        )

    async def answer(self, request: httpx2.Request, headers: dict[str, str]) -> httpx2.Response:
        exchange, id = current.get(), request.extensions["id"]
        if exchange is None or (id is None and request.method != "GET"):
            return await self._answer(request, headers)
        with anyio.CancelScope() as scope:
            exchange.hang_up = scope.cancel
            if not exchange.is_abandoned:
                response = await self._answer(request, headers)
                exchange.hang_up = getattr(response.stream, "hang_up", exchange.hang_up)
                return response
        raise Failure("the request was given up")

    async def _answer(self, request: httpx2.Request, headers: dict[str, str]) -> httpx2.Response:
        if request.method == "GET":
            return await self._open_stream(headers)
        endpoint = None
        if not request.extensions["is_main"]:  # Legacy SSE names a URL for its messages.
            endpoint = self._message_endpoint or self._remote.at(str(request.url))
            self._message_endpoint = endpoint
        reply = await self._remote.send(request.method, request.content, headers, endpoint)
        if reply.status >= 300 and request.method == "POST":
            id = request.extensions["id"]
            in_session = SESSION_HEADER in headers or endpoint is not None
            error = await read_refusal(reply, id, in_session=in_session)
            if endpoint is not None:
                raise status_failure(reply.status)
            return httpx2.Response(200, json={"jsonrpc": "2.0", "id": id, "error": error})
        self.has_session |= endpoint is not None or SESSION_HEADER in reply.headers
        return self._response(reply, _Body(reply, self._remote))

    async def _open_stream(self, headers: dict[str, str]) -> httpx2.Response:
        """The SDK soon gives up reopening its stream of notices, so wait here for the server."""
        reopening, pause = self._listener is asyncio.current_task(), 1
        while True:
            try:
                reply = await self._remote.send("GET", None, headers)
                if reply.status < 300 and reply.is_event_stream:
                    break
                with reply:
                    raise status_failure(reply.status)
            except Failure as failure:
                if reopening and failure.status in (400, 404):
                    self._on_lost(SessionLost())
                if not reopening or failure.status in (400, 404, 405):
                    raise
            await asyncio.sleep(pause)
            pause = min(pause * 2, 30)
        if "last-event-id" not in headers:
            self._listener = asyncio.current_task()
        return self._response(reply, _Body(reply, self._remote, self._on_lost))

    def _response(self, reply: Reply, body: "_Body") -> httpx2.Response:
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
        self._remote.finish(self._reply)

    def hang_up(self) -> None:
        with self._reply:
            pass
