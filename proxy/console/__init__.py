"""The admin page: static files, which use the admin API like any other client."""

from functools import cache
from pathlib import Path

from starlette.routing import Route

from proxy.api.endpoint import Site
from proxy.api.exchange import Exchange
from proxy.core.errors import ProxyError

_FOLDER = Path(__file__).with_name("static")
_TYPES = {
    ".html": b"text/html; charset=utf-8",
    ".css": b"text/css; charset=utf-8",
    ".js": b"text/javascript; charset=utf-8",
    ".svg": b"image/svg+xml",
}
_HEADERS = {
    # Trusted types without a policy make the browser refuse to read any string as markup.
    b"content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    b"x-content-type-options": "nosniff",
    b"referrer-policy": "no-referrer",
    b"cache-control": "no-cache",
}


def routes(site: Site) -> list[Route]:
    return [
        site.route("/console", "anybody", GET=_serve),
        site.route("/console/", "anybody", GET=_redirect),
        site.route("/console/{file:path}", "anybody", GET=_serve),
    ]


async def _serve(exchange: Exchange) -> None:
    file = _files().get(exchange.scope["path_params"].get("file", "index.html"))
    if file is None:
        raise ProxyError(404, "not_found", "The console has no such file. It is at `/console`.")
    for name, value in _HEADERS.items():
        exchange.add_header(name, value)
    await exchange.reply_bytes(*file)


async def _redirect(exchange: Exchange) -> None:
    """The page's links are relative, so that it also works under a load balancer's prefix."""
    exchange.add_header(b"location", "../console")
    await exchange.reply_bytes(b"", b"text/plain", 308)


@cache
def _files() -> dict[str, tuple[bytes, bytes]]:
    return {
        path.relative_to(_FOLDER).as_posix(): (path.read_bytes(), _TYPES[path.suffix])
        for path in _FOLDER.rglob("*")
        if path.suffix in _TYPES
    }
