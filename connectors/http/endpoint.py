"""Where requests go, and the connections that take them there."""

import asyncio
import math
import re
import ssl
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from urllib.request import getproxies, proxy_bypass

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from connectors.http.errors import HttpError
from connectors.http.reply import Reply
from connectors.http.wire import Pool, Wire

_CONNECTING = aiohttp.ClientTimeout(sock_connect=10)
_USUAL_HEADERS = {
    "Content-Type": "application/json",
    "User-Agent": "toolweave",
    "Accept-Encoding": "gzip",
}
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class Http:
    """The connections. They keep no cookies, follow no redirects and have no cap on number."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        #: By origin and proxy.
        self.pools: defaultdict[tuple[URL, URL | None], Pool] = defaultdict(dict)

    @cached_property
    def connector(self) -> aiohttp.TCPConnector:
        return aiohttp.TCPConnector(limit=0)

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """Trusts the system's authorities, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`."""
        return ssl.create_default_context()

    async def aclose(self) -> None:
        if "connector" in self.__dict__:
            await self.connector.close()


class Endpoint:
    """One URL, with all that is the same for each request to it worked out once."""

    def __init__(
        self, http: Http, url: str | URL, headers: Mapping[str, str], timeout: float = math.inf
    ) -> None:
        """`timeout` is for each wait: for the reply to begin, and for every next part of it."""
        self.url = URL(url)
        self._http = http
        self._proxy = _proxy_for(self.url)
        self._pool = http.pools[self.url.origin(), self._proxy]
        self._timeout = timeout
        self._tls = http.tls if self.url.scheme == "https" else None
        self._target = self.url.raw_path_qs
        self._headers = CIMultiDict(_USUAL_HEADERS)
        for name, value in headers.items():  # Of two spellings of a name, the later one counts.
            self._headers[name] = value
        if self._proxy and not self._tls:  # There is no tunnel, so the proxy reads the request.
            self._target = str(self.url.with_user(None).with_fragment(None))
            if self._proxy.user or self._proxy.password:
                login = self._proxy.user or "", self._proxy.password or ""
                self._headers["Proxy-Authorization"] = aiohttp.encode_basic_auth(*login)

    async def send(
        self, method: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> Reply:
        lines = self._lines | _as_lines(headers) if headers else self._lines
        if body is not None:
            lines = lines | {"content-length": f"Content-Length: {len(body)}\r\n"}
        head = f"{method} {self._target} HTTP/1.1\r\n{''.join(lines.values())}\r\n"
        wire = self._idle_wire() or await self._connect()
        reply = Reply(wire, self._timeout, self._http.max_bytes)
        wire.ask(head.encode() + (body or b""), reply)
        await reply.begun()
        return reply

    @cached_property
    def _request(self) -> aiohttp.ClientRequest:
        return aiohttp.ClientRequest(
            "GET",
            self.url,
            headers=self._headers,
            proxy=self._proxy,
            ssl=self._tls or True,
            loop=asyncio.get_running_loop(),
        )

    @cached_property
    def _lines(self) -> dict[str, str]:
        return _as_lines(self._request.headers)

    def _idle_wire(self) -> Wire | None:
        while self._pool:
            wire, _ = self._pool.popitem()
            if wire.is_open:
                return wire
        return None

    async def _connect(self) -> Wire:
        try:
            connection = await self._http.connector.connect(self._request, [], _CONNECTING)
            if connection.closed:
                connection.close()
                raise ConnectionResetError
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise HttpError(_why_not_connected(error), sent=False) from error
        return Wire(connection, self._pool)


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def _as_lines(headers: Mapping[str, str]) -> dict[str, str]:
    if _CONTROL.search("".join([*headers, *headers.values()])):
        raise HttpError("one of its headers holds a control character", sent=False)
    return {name.lower(): f"{name}: {value}\r\n" for name, value in headers.items()}


def _proxy_for(url: URL) -> URL | None:
    """The proxy that `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` choose for this URL."""
    proxy = getproxies().get(url.scheme)
    if not proxy or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    return URL(proxy if "://" in proxy else f"http://{proxy}")


def _why_not_connected(error: Exception) -> str:
    match error:
        case aiohttp.ClientSSLError():
            return "TLS failed (for a private CA, set `SSL_CERT_FILE`)"
        case aiohttp.ClientConnectorDNSError():
            return "its host name was not found"
        case aiohttp.ClientHttpProxyError():
            return f"the HTTP proxy answered {error.status}"
    return "could not connect"
