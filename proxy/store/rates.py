"""Rate limits, counted in this process or in Redis."""

import asyncio
import logging
import time
from collections import OrderedDict, defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import limits
from limits.aio.storage import RedisStorage
from limits.aio.strategies import FixedWindowRateLimiter

from proxy.core.storage import StoreError

log = logging.getLogger("toolweave.store")

_REDIS_SECONDS = 1
_REST_SECONDS = 3

_parse = lru_cache(1024)(limits.parse)


@dataclass(slots=True)
class _Window:
    closes: float
    count: int = 0


class Rates:
    """Counts in this process. A bucket's window opens with its first request.

    The memory storage of `limits` visits every bucket on every request, and a public key has a
    bucket for each address.
    """

    def __init__(self) -> None:
        # The windows of one rate close in the order they opened.
        self._windows: defaultdict[str, OrderedDict[str, _Window]] = defaultdict(OrderedDict)

    async def hit(self, rate: str, bucket: str) -> float | None:
        """Count a request against a rate like `100/minute`. Gives the seconds to wait, if any."""
        limit, windows, now = _parse(rate), self._windows[rate], time.monotonic()
        while windows and next(iter(windows.values())).closes <= now:
            windows.popitem(last=False)
        window = windows.setdefault(bucket, _Window(now + limit.get_expiry()))
        window.count += 1
        return window.closes - now if window.count > limit.amount else None

    async def aclose(self) -> None:
        pass


class SharedRates(Rates):
    """Counts in Redis. It counts here too, so that an outage does not lift the limits."""

    def __init__(self, url: str, pool: Any) -> None:
        super().__init__()
        self._pool = pool
        storage = RedisStorage(
            url, implementation="redispy", key_prefix="toolweave", connection_pool=pool
        )
        self._limiter = FixedWindowRateLimiter(storage)
        self._resting_until = 0.0

    async def hit(self, rate: str, bucket: str) -> float | None:
        wait_here = await super().hit(rate, bucket)
        if time.monotonic() < self._resting_until:
            return wait_here
        try:
            async with asyncio.timeout(_REDIS_SECONDS):
                if await self._limiter.hit(_parse(rate), bucket):
                    return None
                window = await self._limiter.get_window_stats(_parse(rate), bucket)
        except Exception as error:
            if time.monotonic() >= self._resting_until:
                cause = str(error) or "no answer"
                log.error("Redis failed (%s), so each worker counts rates by itself.", cause)
            self._resting_until = time.monotonic() + _REST_SECONDS
            return wait_here
        return max(window.reset_time - time.time(), 0.001)

    async def aclose(self) -> None:
        await self._pool.aclose()


def open_rates(url: str | None) -> Rates:
    """Raises `StoreError` for a URL that cannot work. Connects at the first request."""
    if url is None:
        return Rates()
    try:
        from redis.asyncio import BlockingConnectionPool

        return SharedRates(url, BlockingConnectionPool.from_url(url))
    except ImportError:
        raise StoreError("`rate_limit_store` needs: pip install 'toolweave[redis]'.") from None
    except ValueError:
        raise StoreError(
            "`rate_limit_store` is not a valid URL. Write it as redis://:PASSWORD@HOST:PORT/0, "
            "and percent-encode the password."
        ) from None
