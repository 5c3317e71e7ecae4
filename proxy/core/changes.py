"""Wakes whoever has to act on a source's new list or a new configuration."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from proxy.core.deployment import Deployment


class Changes:
    def __init__(self) -> None:
        #: Set by the next change. Take it before looking at anything, so that none is missed.
        self.next = asyncio.Event()

    def announce(self) -> None:
        self.next.set()
        self.next = asyncio.Event()


@asynccontextmanager
async def keep_merged(changes: Changes, current: Callable[[], Deployment]) -> AsyncIterator[None]:
    """Merge lists as they come, so that owners and conflicts do not wait for a request."""

    async def merge() -> None:
        while True:
            change = changes.next
            await asyncio.gather(*(each.namespace() for each in current().gateways.values()))
            await change.wait()

    task = asyncio.create_task(merge(), name="merge lists")
    try:
        yield
    finally:
        task.cancel()
