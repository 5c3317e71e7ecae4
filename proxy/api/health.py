"""Whether the process lives, and whether it can do its work."""

import asyncio
from collections.abc import Awaitable, Callable

from proxy.api.exchange import Exchange
from proxy.core.storage import StoreError

PROBE_SECONDS = 3


async def health(exchange: Exchange) -> None:
    await exchange.reply({"status": "ok"})


async def ready(ping_store: Callable[[], Awaitable[None]], exchange: Exchange) -> None:
    async def store_is_up() -> bool:
        try:
            await asyncio.wait_for(ping_store(), PROBE_SECONDS)
        except (StoreError, TimeoutError):
            return False
        return True

    feeds = [feed for feed in exchange.deployment.feeds.values() if feed.settings.required]
    answers = await asyncio.gather(store_is_up(), *(feed.is_up(PROBE_SECONDS) for feed in feeds))
    parts = ["store", *(f"sources.{feed.name}" for feed in feeds)]
    if down := [part for part, is_up in zip(parts, answers, strict=True) if not is_up]:
        await exchange.reply({"status": "unavailable", "unavailable": down}, 503)
    else:
        await exchange.reply({"status": "ok"})
