"""Brings configurations to life, and swaps one for the next under running requests."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from tempfile import TemporaryDirectory

from connectors.http import Http
from connectors.model import Provider
from connectors.models.providers import open_provider
from connectors.source import Source
from connectors.tools import settings as kinds
from proxy.config.lock import Lock, read_lock
from proxy.config.references import sources_of
from proxy.config.schema import Config, GatewaySettings
from proxy.core.changes import Changes
from proxy.core.deployment import Deployment
from proxy.core.feed import Feed
from proxy.core.gateway import Gateway
from proxy.hosted import HostedTools
from proxy.observe.observers import Observing, open_observers
from proxy.store import Store, open_store


class Runtime:
    def __init__(self, config: Config, store: Store, http: Http, observing: Observing) -> None:
        self.store = store
        self.changes = Changes()
        self._http = http
        self.observing = observing
        self._deployments: list[Deployment] = []
        self._closing: set[asyncio.Task[None]] = set()
        self.deployment = self.build(config, read_lock(config))

    def build(
        self, config: Config, lock: Lock, *, like: Deployment | None = None, trial: bool = False
    ) -> Deployment:
        """Unchanged sources keep their connections. Follow with `switch` or `retire`.

        `like` is a deployment of the same file. Its unchanged gateways are kept, and with them
        their merged tools and search indexes. A trial changes nothing that lasts, and is only
        ever retired.
        """
        http, records = self._http, self.store.records
        providers = like.providers if like else self._open_providers(config)
        feeds = {
            name: feed for name in config.sources if (feed := self._running(config, name, trial))
        }
        direct = {f"@{name}": GatewaySettings(model=f"@{name}/*") for name in providers}
        all_settings = config.gateways | direct
        kept = _unchanged_gateways(like, config, feeds) if like else {}
        hosted = {
            name: HostedTools(config, settings, providers, http, records)
            for name, settings in all_settings.items()
            if name not in kept
        }
        # All that can fail comes before the first new feed, which starts to connect at once.
        feeds = self._with_new_feeds(feeds, config, lock, trial)

        def gateway(name: str, settings: GatewaySettings) -> Gateway:
            own = [feeds[source] for source in sources_of(settings, config.sources)]
            return Gateway(name, settings, config.limits, own, hosted[name], records, trial)

        gateways = {n: kept.get(n) or gateway(n, settings) for n, settings in all_settings.items()}
        deployment = Deployment(
            config, providers, feeds, gateways, self.store.turns, records, self.observing.observers
        )
        self._deployments.append(deployment)
        return deployment

    def switch(self, deployment: Deployment) -> None:
        previous, self.deployment = self.deployment, deployment
        self._http.max_bytes = deployment.config.limits.max_upstream_bytes
        self.observing.auditor.configure(deployment.config.audit)
        self.retire(previous)
        self.changes.announce()

    def retire(self, deployment: Deployment) -> None:
        """Once its requests have ended, close the sources that only it uses."""
        task = asyncio.create_task(self._close_when_idle(deployment))
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    async def aclose(self) -> None:
        feeds = {feed for each in self._deployments for feed in each.feeds.values()}
        for deployment in self._deployments:
            deployment.users = 0
        self._deployments.clear()
        await asyncio.gather(_close(feeds), *self._closing)

    async def _close_when_idle(self, deployment: Deployment) -> None:
        while deployment.users > 0:
            await asyncio.sleep(0.1)
        if deployment in self._deployments:
            self._deployments.remove(deployment)
            in_use = {feed for each in self._deployments for feed in each.feeds.values()}
            await _close(set(deployment.feeds.values()) - in_use)

    def _open_providers(self, config: Config) -> dict[str, Provider]:
        providers = config.providers.items()
        return {name: open_provider(name, each, self._http) for name, each in providers}

    def _with_new_feeds(
        self, running: dict[str, Feed], config: Config, lock: Lock, trial: bool
    ) -> dict[str, Feed]:
        missing = [name for name in config.sources if name not in running]
        sources = {name: open_source(config, name, self._http) for name in missing}
        feeds, records = dict(running), None if trial else self.store.records
        for name, source in sources.items():
            feeds[name] = Feed(name, config.sources[name], source, records, lock.get(name))
            feeds[name].on_change = self.changes.announce
        if not trial:
            for name, feed in running.items():
                feed.lock_to(lock.get(name))
        return {name: feeds[name] for name in config.sources}

    def _running(self, config: Config, name: str, trial: bool) -> Feed | None:
        wanted = (config.sources[name], config.hook_key)
        for earlier in self._deployments:
            feed = earlier.feeds.get(name)
            if (
                feed
                and (trial or feed.is_remembered)
                and (feed.settings, earlier.config.hook_key) == wanted
            ):
                return feed
        return None


@asynccontextmanager
async def open_runtime(config: Config, *, scratch: bool = False) -> AsyncIterator[Runtime]:
    """With `scratch`, the store is a new one that is thrown away afterwards."""
    async with AsyncExitStack() as stack:
        url = config.store_url
        if scratch:
            url = f"sqlite:///{stack.enter_context(TemporaryDirectory())}/scratch.db"
        store = await open_store(url)
        stack.push_async_callback(store.aclose)
        http = Http(config.limits.max_upstream_bytes)
        stack.push_async_callback(http.aclose)
        observing = await stack.enter_async_context(open_observers(store, config.audit))
        runtime = Runtime(config, store, http, observing)
        stack.push_async_callback(runtime.aclose)
        yield runtime


def open_source(config: Config, name: str, http: Http) -> Source:
    """Each kind is imported when it is first configured, since some bring large libraries."""
    match settings := config.sources[name]:
        case kinds.McpHttpSettings() | kinds.McpStdioSettings():
            from connectors.tools.mcp import open_mcp

            if isinstance(settings, kinds.McpStdioSettings):
                settings = settings.model_copy(
                    update={"cwd": str(config.resolve(settings.cwd or ""))}
                )
            return open_mcp(name, settings, http)
        case kinds.FunctionsSettings() | kinds.RemoteFunctionsSettings():
            from connectors.tools.functions import open_functions

            hook_key = config.hook_key.get_secret_value() if config.hook_key else None
            return open_functions(name, settings, http, hook_key)
        case kinds.DocumentsSettings():
            from connectors.tools.documents import open_documents

            return open_documents(name, config.resolve(settings.documents))
    raise TypeError(f"No source takes {type(settings).__name__}.")


def _unchanged_gateways(
    earlier: Deployment, config: Config, feeds: dict[str, Feed]
) -> dict[str, Gateway]:
    return {
        name: gateway
        for name, gateway in earlier.gateways.items()
        if gateway.settings is config.gateways.get(name)
        and gateway.feeds == [feeds.get(n) for n in sources_of(gateway.settings, config.sources)]
    }


async def _close(feeds: Iterable[Feed]) -> None:
    await asyncio.gather(*(feed.aclose() for feed in feeds))
