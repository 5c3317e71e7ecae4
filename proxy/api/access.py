"""Who is calling, and whether they may call this route now."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv6Address, ip_address
from typing import Literal

from proxy.api.exchange import Exchange
from proxy.core.errors import ProxyError, invalid

#: Who may call a route: anybody, or keys of this type and above.
Audience = Literal["anybody", "public", "private", "admin"]

_HOST = re.compile(r"([\w.-]*|\[[\w:.%-]+\])(?::\d*)?")
_EXPOSED = b"X-Conversation-Token, Retry-After, X-Should-Retry"


@dataclass(frozen=True, slots=True)
class Access:
    #: Decided at the start, so that removing the last key never opens a running proxy.
    keyless: bool
    #: Counts a request against a rate for a bucket, and gives the seconds to wait if it is over.
    hit: Callable[[str, str], Awaitable[float | None]]

    async def admit(self, exchange: Exchange, audience: Audience) -> None:
        headers = exchange.headers
        host = _HOST.fullmatch(headers.get("host", ""))
        if host is None:
            raise invalid(None, "The `Host` header must be a host name and a port.", "invalid_host")
        scheme, _, bearer = headers.pop("authorization", "").partition(" ")
        secrets = (
            bearer.strip() if scheme.lower() == "bearer" else "",
            headers.pop("x-api-key", ""),
        )
        if self.keyless:
            _admit_local(host[1], headers.get("origin"), audience)
            exchange.key = exchange.deployment.local_key
            return
        if audience == "anybody":
            return

        authenticate = exchange.deployment.authenticate
        key = authenticate(secrets[0]) or authenticate(secrets[1])
        if audience == "public" and "origin" in headers and (key is None or key.is_public):
            exchange.reply_headers.append((b"access-control-allow-origin", b"*"))
            exchange.reply_headers.append((b"access-control-expose-headers", _EXPOSED))
        if key is None:
            problem = "The API key is not known." if any(secrets) else "There is no API key."
            fix = "Send a Toolweave key as `Authorization: Bearer KEY`, or as `x-api-key`."
            raise ProxyError(401, "invalid_api_key", f"{problem} {fix}")
        exchange.key, exchange.log["key"] = key, key.name
        if (audience == "admin" and not key.is_admin) or (audience == "private" and key.is_public):
            raise ProxyError(403, "forbidden", f"This route needs a key of type `{audience}`.")
        if key.rate_limit:
            bucket = f"{key.name}/{_client_address(exchange)}" if key.is_public else key.name
            if (wait := await self.hit(key.rate_limit, bucket)) is not None:
                message = f"This key's rate limit is {key.rate_limit}. Wait, and send it again."
                raise ProxyError(
                    429, "rate_limit_exceeded", message, retry_may_help=True, retry_after=wait
                )


async def preflight(exchange: Exchange) -> None:
    """A browser asks without its key, so this says only that some public key exists."""
    if not any(key.type == "public" for key in exchange.deployment.config.keys.values()):
        raise ProxyError(403, "forbidden", "Browsers need a key of type `public`; there is none.")
    asked = exchange.headers.get("access-control-request-headers", "")
    exchange.add_header(b"access-control-allow-origin", "*")
    exchange.add_header(b"access-control-allow-methods", "GET, POST")
    exchange.add_header(b"access-control-allow-headers", asked)
    exchange.add_header(b"access-control-max-age", "7200")
    await exchange.reply_bytes(b"", b"text/plain")


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


def _admit_local(host: str, origin: str | None, audience: Audience) -> None:
    """Without keys, all that stands between a web page and the tools is this check."""
    if audience == "admin":
        message = "There is no admin API without keys. Add a key of type `admin`, and restart."
        raise ProxyError(404, "not_found", message)
    page = _HOST.fullmatch(origin.partition("://")[2]) if origin else None
    if not is_loopback(host) or (origin and not (page and is_loopback(page[1]))):
        message = "Without keys, Toolweave answers only a local `Host` and `Origin`. Add `keys`."
        raise ProxyError(403, "forbidden", message)


def _client_address(exchange: Exchange) -> str:
    """The nearest hop that is not a trusted proxy. One IPv6 customer holds a whole /64."""
    forwarded = (v for name, v in exchange.scope["headers"] if name == b"x-forwarded-for")
    hops = b",".join(forwarded).decode(errors="replace").split(",")
    client = ""
    for hop in reversed([*hops, (exchange.scope.get("client") or [""])[0]]):
        try:
            address = ip_address(re.sub(r"^\[(.*)\].*|^([\d.]+):\d+$", r"\1\2", hop.strip()))
        except ValueError:
            break
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        client = str(address) if address.version == 4 else address.exploded[:19]
        if not any(address in network for network in exchange.deployment.config.trusted_proxies):
            break
    return client
