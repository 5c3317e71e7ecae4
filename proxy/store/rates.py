"""Rate limits, counted in this process or in Redis."""

import asyncio
import logging
import time
from functools import lru_cache
from typing import Any

import limits
from limits.aio.storage import MemoryStorage, RedisStorage
from limits.aio.strategies import FixedWindowRateLimiter

from proxy.core.storage import StoreError

log = logging.getLogger("toolweave.store")

_REDIS_SECONDS = 0.5
_REST_SECONDS = 2

_parse = lru_cache(1024)(limits.parse)


class Rates:
    """Counts in this process. A bucket's window opens with its first request."""

    def __init__(self) -> None:
        self._here = FixedWindowRateLimiter(MemoryStorage())

    async def hit(self, rate: str, bucket: str) -> float | None:
        """Count a request against a rate like `100/minute`. Gives the seconds to wait, if any."""
        return await _hit(self._here, rate, bucket)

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
        self._shared = FixedWindowRateLimiter(storage)
        self._resting_until = 0.0

    async def hit(self, rate: str, bucket: str) -> float | None:
        wait = await super().hit(rate, bucket)
        if time.monotonic() < self._resting_until:
            return wait
        try:
            async with asyncio.timeout(_REDIS_SECONDS):
                return await _hit(self._shared, rate, bucket)
        except Exception as error:
            if time.monotonic() >= self._resting_until:
                cause = str(error) or "no answer"
                log.error("Redis failed (%s), so each worker counts rates by itself.", cause)
            self._resting_until = time.monotonic() + _REST_SECONDS
            return wait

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


async def _hit(limiter: FixedWindowRateLimiter, rate: str, bucket: str) -> float | None:
    limit = _parse(rate)
    if await limiter.hit(limit, bucket):
        return None
    window = await limiter.get_window_stats(limit, bucket)
    return max(window.reset_time - time.time(), 0.001)
