"""Outbound HTTP. Every connector's requests share one pool, and fail with one exception."""

import asyncio
import ssl
from collections.abc import AsyncGenerator, Mapping
from functools import cached_property
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp.connector import Connection
from aiohttp.helpers import parse_mimetype
from aiohttp.http import HttpProcessingError, RawResponseMessage, StreamWriter
from multidict import CIMultiDict
from yarl import URL

from connectors.sse import EventReader

CONNECT_SECONDS = 10
# Node and uvicorn close idle connections after 5 s. Leaving first means that a POST, which can
# never be sent again, is not written to a connection that is being closed.
KEEP_ALIVE_SECONDS = 4

_CONNECTING = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS)
_FAILURES = (aiohttp.ClientError, HttpProcessingError, OSError)


class HttpError(Exception):
    """A request got no whole answer. The message holds no URL, since those can carry secrets."""

    def __init__(self, message: str, *, sent: bool = True, timed_out: bool = False) -> None:
        super().__init__(message)
        self.sent = sent
        self.timed_out = timed_out


class TooLargeError(HttpError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"it sent more than {limit:,} bytes (`limits.max_upstream_bytes`)")


class Http:
    """The connection pool. It keeps no cookies, follows no redirects and has no size cap."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes

    @cached_property
    def pool(self) -> aiohttp.TCPConnector:
        return aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS)

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """Trusts the system's authorities, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`."""
        return ssl.create_default_context()

    async def aclose(self) -> None:
        if "pool" in self.__dict__:
            await self.pool.close()


class Endpoint:
    """One URL, with all that is the same for each request to it worked out once.

    It uses aiohttp's pool, writer and parser without `ClientSession`, which would work out the
    URL, headers, cookies and redirects again for each request, at several times the cost.
    """

    def __init__(
        self, http: Http, url: str | URL, headers: Mapping[str, str], timeout: float | None = None
    ) -> None:
        self.url = URL(url)
        self.proxy = proxy_for(self.url)
        self._http = http
        self._headers = CIMultiDict({"Content-Type": "application/json", "User-Agent": "toolweave"})
        for name, value in headers.items():  # Of two spellings of a name, the later one counts.
            self._headers[name] = value
        self._timeout = timeout
        is_tls = self.url.scheme == "https"
        self._tls = http.tls if is_tls else True
        # Without a tunnel, a proxy needs the whole URL.
        whole = self.url.with_user(None).with_fragment(None)
        self._target = str(whole) if self.proxy and not is_tls else self.url.raw_path_qs

    @cached_property
    def _request(self) -> aiohttp.ClientRequest:
        return aiohttp.ClientRequest(
            "GET",
            self.url,
            headers=self._headers,
            proxy=URL(self.proxy) if self.proxy else None,
            ssl=self._tls,
            loop=asyncio.get_running_loop(),
        )

    async def send(
        self, method: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> "Reply":
        try:
            connection = await self._http.pool.connect(self._request, [], _CONNECTING)
        except TimeoutError as error:
            raise HttpError("could not connect", sent=False) from error
        except _FAILURES as error:
            raise _translate(error) from error
        try:
            message, content = await self._exchange(connection, method, body, headers)
        except BaseException as error:
            connection.close()
            if isinstance(error, _FAILURES):
                raise _translate(error) from error
            raise
        return Reply(connection, message, content, self._http.max_bytes)

    async def _exchange(
        self,
        connection: Connection,
        method: str,
        body: bytes | None,
        headers: Mapping[str, str] | None,
    ) -> tuple[RawResponseMessage, aiohttp.StreamReader]:
        merged = self._request.headers.copy()
        for name, value in (headers or {}).items():
            merged[name] = value
        if body is not None:
            merged["Content-Length"] = str(len(body))
        protocol = connection.protocol
        assert protocol is not None
        protocol.set_response_params(read_until_eof=True, read_timeout=self._timeout)
        writer = StreamWriter(protocol, self._request.loop)
        await writer.write_headers(f"{method} {self._target} HTTP/1.1", merged)
        await writer.write(body or b"", drain=False)
        protocol.start_timeout()
        message, content = await protocol.read()
        while message.code < 200:
            message, content = await protocol.read()
        if protocol.transport and protocol.transport.get_write_buffer_size():
            protocol.force_close()  # It answered before it had read the whole request.
        return message, content


class Reply:
    """A response whose body is still to come. Use it in `with`, which frees the connection."""

    __slots__ = ("_connection", "_content", "_max_bytes", "headers", "status")

    def __init__(
        self,
        connection: Connection,
        message: RawResponseMessage,
        content: aiohttp.StreamReader,
        max_bytes: int,
    ) -> None:
        self.status = message.code
        self.headers = message.headers
        self._connection = connection
        self._content = content
        self._max_bytes = max_bytes
        content.on_eof(connection.release)

    def __enter__(self) -> "Reply":
        return self

    def __exit__(self, *_: object) -> None:
        if not self.is_complete:
            self._content.set_exception(aiohttp.ClientConnectionError())  # Wakes any reader.
            self._connection.close()

    @property
    def is_event_stream(self) -> bool:
        return self.headers.get("Content-Type", "").lower().startswith("text/event-stream")

    @property
    def is_complete(self) -> bool:
        """Whether the whole body has arrived. If not, leaving `with` closes the connection."""
        return self._content.is_eof()

    async def text(self) -> str:
        charset = parse_mimetype(self.headers.get("Content-Type", "")).parameters.get("charset")
        return (await self.read()).decode(charset or "utf-8-sig", "replace")

    async def read(self) -> bytes:
        chunks, size = [], 0
        while chunk := await self.chunk():
            size += len(chunk)
            if size > self._max_bytes:
                raise TooLargeError(self._max_bytes)
            chunks.append(chunk)
        return b"".join(chunks)

    async def events(self) -> AsyncGenerator[list[bytes]]:
        """The data of server-sent events, in batches of those that arrived together."""
        reader = EventReader()
        while chunk := await self.chunk():
            batch = reader.feed(chunk)
            if max(reader.buffered, max(map(len, batch), default=0)) > self._max_bytes:
                raise TooLargeError(self._max_bytes)
            if batch:
                yield batch
        if batch := reader.end():
            yield batch

    async def chunk(self) -> bytes:
        """The next bytes that arrive, or none at the end. The caller caps their sum."""
        try:
            return await self._content.readany()
        except _FAILURES as error:
            raise _translate(error) from error


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def proxy_for(url: URL) -> str | None:
    """The proxy that `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` choose for this URL."""
    proxy = getproxies().get(url.scheme)
    if not proxy or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _translate(error: Exception) -> HttpError:
    match error:
        case aiohttp.ClientSSLError():
            return HttpError("TLS failed (for a private CA, set `SSL_CERT_FILE`)", sent=False)
        case aiohttp.ClientConnectorDNSError():
            return HttpError("its host name was not found", sent=False)
        case aiohttp.ClientConnectorError():
            return HttpError("could not connect", sent=False)
        case aiohttp.ClientHttpProxyError():
            return HttpError(f"the HTTP proxy answered {error.status}", sent=False)
        case TimeoutError():
            return HttpError("it did not answer in time", timed_out=True)
    return HttpError("the connection was lost")
