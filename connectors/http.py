"""Outbound HTTP. Every connector's requests share one pool, and fail with one exception."""

import ssl
from collections.abc import AsyncGenerator, Mapping
from functools import cached_property
from urllib.request import getproxies, proxy_bypass

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from connectors.sse import EventReader

CONNECT_SECONDS = 10
# Node and uvicorn close idle connections after 5 s. Leaving first means that a POST, which can
# never be sent again, is not written to a connection that is being closed.
KEEP_ALIVE_SECONDS = 4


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
    def session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "toolweave"},
        )

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """Trusts the system's authorities, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`."""
        return ssl.create_default_context()

    async def aclose(self) -> None:
        if "session" in self.__dict__:
            await self.session.close()


class Endpoint:
    """One URL, with all that is the same for each request to it worked out once."""

    def __init__(
        self, http: Http, url: str | URL, headers: Mapping[str, str], timeout: float | None = None
    ) -> None:
        self.url = URL(url)
        self.proxy = proxy_for(self.url)
        self._http = http
        self._headers = CIMultiDict({"Content-Type": "application/json"})
        self._headers.update(headers)
        self._timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=timeout)
        self._tls = http.tls if self.url.scheme == "https" else True

    async def send(
        self, method: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> "Reply":
        merged = self._headers
        if headers:
            merged = merged.copy()
            merged.update(headers)
        try:
            response = await self._http.session.request(
                method,
                self.url,
                data=body,
                headers=merged,
                timeout=self._timeout,
                proxy=self.proxy,
                ssl=self._tls,
                allow_redirects=False,
            )
        except (aiohttp.ClientError, OSError) as error:
            raise _translate(error) from error
        return Reply(response, self._http.max_bytes)


class Reply:
    """A response whose body is still to come. Use it in `with`, which frees the connection."""

    __slots__ = ("_max_bytes", "_response", "headers", "status")

    def __init__(self, response: aiohttp.ClientResponse, max_bytes: int) -> None:
        self.status = response.status
        self.headers = response.headers
        self._response = response
        self._max_bytes = max_bytes

    def __enter__(self) -> "Reply":
        return self

    def __exit__(self, *_: object) -> None:
        self._response.release()

    @property
    def is_event_stream(self) -> bool:
        return self.headers.get("Content-Type", "").lower().startswith("text/event-stream")

    @property
    def is_complete(self) -> bool:
        """Whether the whole body has arrived. If not, leaving `with` closes the connection."""
        return self._response.content.is_eof()

    async def text(self) -> str:
        return (await self.read()).decode(self._response.charset or "utf-8-sig", "replace")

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
            return await self._response.content.readany()
        except (aiohttp.ClientError, OSError) as error:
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
        case aiohttp.ClientConnectorError() | aiohttp.ConnectionTimeoutError():
            return HttpError("could not connect", sent=False)
        case aiohttp.ClientHttpProxyError():
            return HttpError(f"the HTTP proxy answered {error.status}", sent=False)
        case TimeoutError():
            return HttpError("it did not answer in time", timed_out=True)
    return HttpError("the connection was lost")
