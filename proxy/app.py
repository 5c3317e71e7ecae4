"""Wires the parts together into one ASGI application."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import partial

from starlette.routing import BaseRoute, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from proxy import console
from proxy.api import admin, chat, conversations, health, listings, messages, responses
from proxy.api.access import Access
from proxy.api.endpoint import Site
from proxy.api.mcp import routes as mcp
from proxy.config.errors import ConfigError
from proxy.config.schema import Config
from proxy.core.changes import keep_merged
from proxy.core.storage import StoreError
from proxy.live import LiveConfiguration, open_live
from proxy.runtime import Runtime, open_runtime
from proxy.store.rates import open_rates


def create_app(config: Config) -> ASGIApp:
    return _App(config)


class _App(Router):
    def __init__(self, config: Config) -> None:
        super().__init__(redirect_slashes=False)
        self._config = config

    async def lifespan(self, scope: Scope, receive: Receive, send: Send) -> None:
        await receive()
        try:
            async with _open_routes(self._config) as self.routes:
                await send({"type": "lifespan.startup.complete"})
                await receive()
        except (ConfigError, StoreError) as mistake:
            await send({"type": "lifespan.startup.failed", "message": str(mistake)})
        else:
            await send({"type": "lifespan.shutdown.complete"})


@asynccontextmanager
async def _open_routes(config: Config) -> AsyncIterator[list[BaseRoute]]:
    shared = config.rate_limit_store
    rates = open_rates(shared.get_secret_value() if shared else None)
    async with aclosing(rates), open_runtime(config) as runtime, open_live(config, runtime) as live:
        site = Site(Access(live.keyless, rates.hit), lambda: runtime.deployment)
        async with keep_merged(runtime.changes, site.current):
            yield _routes(site, runtime, live)


def _routes(site: Site, runtime: Runtime, live: LiveConfiguration) -> list[BaseRoute]:
    forget = conversations.forget_conversation
    return [
        site.route("/v1/chat/completions", "public", POST=chat.create_completion),
        *responses.routes(site),
        *messages.routes(site),
        site.route("/v1/models", "public", GET=listings.list_models),
        site.route("/v1/models/{model:path}", "public", GET=listings.get_model),
        site.route("/v1/tools", "public", GET=listings.list_tools),
        site.route("/v1/conversations/{token:path}", "private", DELETE=forget),
        site.route("/health", "anybody", GET=health.health, HEAD=health.health),
        site.route("/ready", "anybody", GET=partial(health.ready, runtime.store.ping)),
        *mcp.routes(site, runtime.changes),
        *admin.routes(site, live),
        *console.routes(site),
        site.route("/{unknown:path}", "anybody"),
    ]
