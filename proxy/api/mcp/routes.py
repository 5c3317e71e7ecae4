"""`/mcp/{gateway}`, and `/mcp` for the gateway named `default`."""

import asyncio
import importlib
import signal
import threading
from collections.abc import Callable
from functools import partial

from starlette.routing import Route

from connectors.tools.mcp.source import load_sdk
from proxy.api.endpoint import Handler, Site
from proxy.api.exchange import Exchange
from proxy.api.mcp.errors import rpc_error
from proxy.core.changes import Changes


def routes(site: Site, changes: Changes) -> list[Route]:
    stopping = asyncio.Event()
    handler: Handler | None = None

    async def post(exchange: Exchange) -> None:
        nonlocal handler
        if handler is None:
            await load_sdk()
            await asyncio.to_thread(importlib.import_module, "proxy.api.mcp.http")
            from proxy.api.mcp import http, listening, server

            lists = listening.Lists(site.current, changes, stopping)
            handler = handler or partial(http.serve, server.build_server(lists))
        await handler(exchange)

    _on_stop_signal(stopping.set, changes.announce)
    paths = ("/mcp", "/mcp/{gateway:path}")
    return [site.route(path, "private", rpc_error, POST=post) for path in paths]


def _on_stop_signal(*callbacks: Callable[[], None]) -> None:
    """ASGI tells of a shutdown only once requests have ended, which listen streams never do."""
    if threading.current_thread() is not threading.main_thread():
        return
    loop = asyncio.get_running_loop()

    def handle(servers_own: Callable[..., object], *signalled: object) -> None:
        servers_own(*signalled)
        for callback in callbacks:
            loop.call_soon_threadsafe(callback)

    for number in (signal.SIGINT, signal.SIGTERM):
        if callable(servers_own := signal.getsignal(number)):
            signal.signal(number, partial(handle, servers_own))
