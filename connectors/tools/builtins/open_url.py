"""`open_url`."""

import re
from collections.abc import Sequence

import aiohttp
from yarl import URL

from connectors.http import Http, HttpError, TooLargeError
from connectors.json import Json
from connectors.result import Result
from connectors.source import Caller, SourceError
from connectors.tools.added import definition, hosted_tool
from connectors.tools.builtins.addresses import AddressGuard, Network
from connectors.tools.sandbox import Sandbox
from connectors.toolset import Tool

MAX_BYTES = 5_000_000
MAX_REDIRECTS = 10
FETCH_SECONDS, CONVERT_SECONDS = 30, 20
_HEADERS = {"User-Agent": "toolweave", "Accept": "text/markdown, text/html, text/*, */*;q=0.5"}
_TEXT_TYPE = re.compile(r"text/.*|.*[/+](json|xml|yaml|javascript)")
_META_CHARSET = re.compile(rb"""<meta\s[^<>]*?charset\s*=\s*["']?([\w-]+)""", re.I)


def open_url_tool(http: Http, allowed: Sequence[Network]) -> Tool:
    sandbox = Sandbox("connectors.tools.builtins.page_child")

    async def run(arguments: Json, caller: Caller) -> Result:
        guard = AddressGuard(allowed)
        try:
            url, kind, text = await _fetch(http, guard, _web_url(arguments["url"]))
        except (aiohttp.ClientError, HttpError, OSError, ValueError, LookupError) as error:
            raise SourceError(_reason(error, guard)) from None
        if "html" in kind:
            text = (await sandbox.run({"html": text, "url": url}, CONVERT_SECONDS))["markdown"]
        return Result.of(text)

    spec = definition("open_url", "Read a web page, as Markdown.", {"url": "Its http(s) URL."})
    return hosted_tool("builtins", spec, run)


def _web_url(text: str) -> URL:
    url = URL(text.strip())
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError(text)
    return url


async def _fetch(http: Http, guard: AddressGuard, url: URL) -> tuple[str, str, str]:
    """The page's last URL, media type and text."""
    # The shared pool would hand out connections that no guard has seen. An HTTP proxy would
    # hide the address from the guard.
    connector = aiohttp.TCPConnector(socket_factory=guard.open_socket, ssl=http.tls)
    timeout = aiohttp.ClientTimeout(total=FETCH_SECONDS)
    async with (
        aiohttp.ClientSession(connector=connector, timeout=timeout, headers=_HEADERS) as session,
        session.get(url, max_redirects=MAX_REDIRECTS) as response,
    ):
        kind = response.content_type if "Content-Type" in response.headers else "text/html"
        if response.status >= 300:
            raise SourceError(f"the site answered {response.status}.")
        if not _TEXT_TYPE.fullmatch(kind):
            raise SourceError(f"this is `{kind:.100}`, and only text can be read.")
        if (response.content_length or 0) > MAX_BYTES:
            raise TooLargeError(MAX_BYTES)
        body = bytearray()
        async for chunk in response.content.iter_any():
            body += chunk
            if len(body) > MAX_BYTES:
                raise TooLargeError(MAX_BYTES)
        meta = _META_CHARSET.search(body, 0, 4096) if "html" in kind else None
        charset = response.charset or (meta[1].decode() if meta else "utf-8")
        text = body.decode(charset, "replace").removeprefix("\ufeff")
        return str(response.url.with_user(None)), kind, text


def _reason(error: Exception, guard: AddressGuard) -> str:
    match error:
        case aiohttp.ClientConnectorError() if guard.has_refused:
            return "it leads to an address that is not public, which is not allowed."
        case TooLargeError():
            return "the page is larger than 5 MB."
        case aiohttp.TooManyRedirects():
            return f"it redirects {MAX_REDIRECTS} times or more."
        case aiohttp.RedirectClientError():
            return "it redirects to something that is not a web address."
        case aiohttp.ClientConnectorDNSError():
            return "its host name was not found."
        case aiohttp.ClientSSLError():
            return "the site's TLS certificate or settings are not valid."
        case TimeoutError():
            return f"the site did not answer within {FETCH_SECONDS} s."
        case LookupError():
            return "the page has an unknown character set."
        case ValueError():
            return "give a whole URL that starts with http:// or https://."
    return "the site could not be reached."
