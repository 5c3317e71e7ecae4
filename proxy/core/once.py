"""Work that happens once, on whichever node hears of it first. The others get its outcome."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

import msgspec

from connectors.json import encode
from proxy.core.storage import Record, Records, StoreError

LEASE_SECONDS = 6


class _Progress(msgspec.Struct):
    outcome: str | None = None
    #: Until then, the node that does the work is known to be alive.
    lease: float = 0


async def once(
    records: Records, place: Record, work: Callable[[], Awaitable[str]], unknown: str
) -> str:
    """`place` says where the outcome is kept. It is `unknown` if the first node gave up."""

    def leased() -> Record:
        return replace(place, value=encode(_Progress(lease=time.time() + LEASE_SECONDS)))

    async def renew_lease() -> None:
        while True:
            await asyncio.sleep(LEASE_SECONDS / 3)
            with suppress(StoreError):
                await records.put(leased())

    if await records.add(leased()):
        lease = asyncio.create_task(renew_lease())
        try:
            outcome = await work()
        finally:
            lease.cancel()
    else:
        outcome = await _wait(records, place.name, unknown)
    # Stored again on each use, so that the outcome always outlives whatever leads to it.
    await records.put(replace(place, value=encode(_Progress(outcome))))
    return outcome


async def _wait(records: Records, name: str, unknown: str) -> str:
    while stored := await records.get(name):
        progress = msgspec.json.decode(stored, type=_Progress)
        if progress.outcome is not None:
            return progress.outcome
        if progress.lease < time.time():
            break
        await asyncio.sleep(0.1)
    return unknown
