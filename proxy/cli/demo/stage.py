"""Starts the demo's proxy and its counterparts on loopback."""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Route
from starlette.types import ASGIApp

from connectors.models.settings import ProviderSettings
from proxy.app import create_app
from proxy.cli.demo import orders, stand_in
from proxy.config.loading import build_config

GATEWAY = "support"


@asynccontextmanager
async def running(real: tuple[ProviderSettings, str] | None, key: str) -> AsyncIterator[str]:
    """Gives the proxy's address. `real` is a provider and its model."""
    counterparts = Starlette(
        routes=[
            Route("/orders", orders.view_order, methods=["POST"]),
            Route("/v1/chat/completions", stand_in.complete, methods=["POST"]),
        ]
    )
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory())
        url = await stack.enter_async_context(_served(counterparts))
        provider, model = real or (ProviderSettings(base_url=f"{url}/v1"), "stand-in")
        weather = ["-P", str(Path(__file__).with_name("weather.py"))]
        config = {
            "providers": {"demo": provider},
            "sources": {
                "weather": {"command": sys.executable, "args": weather, "required": True},
                "orders": {"functions": [orders.function(f"{url}/orders")]},
            },
            "gateways": {GATEWAY: {"model": f"@demo/{model}", "sources": ["weather", "orders"]}},
            "keys": {"demo": {"key": key, "type": "admin"}},
            "store": f"sqlite:///{folder}/demo.db",
        }
        yield await stack.enter_async_context(_served(create_app(build_config(config))))


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The demo stops its servers itself, in order.


@asynccontextmanager
async def _served(app: ASGIApp) -> AsyncIterator[str]:
    """Connections wait in the listener's backlog until the server has started."""
    listener = socket.create_server(("127.0.0.1", 0))
    settings = uvicorn.Config(app, ws="none", log_config=None, timeout_graceful_shutdown=1)
    server = _Server(settings)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        await serving
