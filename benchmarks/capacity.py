"""Start-up, memory, and the delay before the first token."""

import asyncio
import re
import statistics
import time

from benchmarks.client import Client, new_ticket
from benchmarks.processes import BenchmarkError
from benchmarks.results import Check
from benchmarks.rig import Rig
from benchmarks.timing import entered
from benchmarks.toolweave import Toolweave
from benchmarks.workloads import FIRST_TOKEN, OPEN_STREAM, TOOL

STREAMS = 2000
_TOKEN = re.compile(rb'"content":"\w')


async def run(rig: Rig) -> list[Check]:
    return [*await _start_up(rig), await _first_token(rig), await _open_streams(rig)]


def _under(what: str, found: float, limit: float, unit: str) -> Check:
    return Check(what, f"under {limit} {unit}", f"{found:.3g} {unit}", found < limit)


async def _start_up(rig: Rig) -> list[Check]:
    """The first start in a folder creates the store, so it does more than later ones."""
    toolweave, starts = Toolweave(folder=rig.new_folder()), []
    for _ in range(4):
        async with toolweave.serve(rig, TOOL) as server, Client(server.url, TOOL) as client:
            await client.ask(new_ticket())
            starts.append((time.perf_counter() - server.launched, server.memory_mib()))
    first, *later = starts
    usual = [statistics.median(figures) for figures in zip(*later, strict=True)]
    return [
        check
        for which, (seconds, memory) in (("a new store", first), ("an existing store", usual))
        for check in (
            _under(f"From launch to the answer of a tool round, on {which}", seconds, 2, "s"),
            _under(f"Idle memory after that, on {which}", memory, 120, "MiB"),
        )
    ]


async def _first_token(rig: Rig) -> Check:
    async def delay(client: Client) -> float:
        began = time.perf_counter()
        async with client.session.post(client.url, data=client.data(new_ticket())) as response:
            async for data in response.content.iter_any():
                if _TOKEN.search(data):
                    seconds = time.perf_counter() - began
                    await response.read()
                    return seconds
        raise BenchmarkError("no token came")

    async with (
        entered(rig, Toolweave(), FIRST_TOKEN) as entrant,
        Client(rig.url, FIRST_TOKEN) as direct,
    ):
        added = [await delay(entrant.client) - await delay(direct) for _ in range(150)]
    what = "Time added to the first token, 20 tools on offer"
    return _under(what, statistics.median(added) * 1000, 1, "ms")


async def _open_streams(rig: Rig) -> Check:
    async with (
        Toolweave().serve(rig, OPEN_STREAM) as server,
        Client(server.url, OPEN_STREAM) as client,
    ):
        before = await rig.seen()
        streams = [asyncio.create_task(client.ask(new_ticket())) for _ in range(STREAMS)]
        await asyncio.wait(streams, return_when=asyncio.FIRST_COMPLETED)
        open_at_once = (await rig.seen() - before)["model_calls"]
        await asyncio.gather(*streams)
        if open_at_once != STREAMS:
            raise BenchmarkError(f"only {open_at_once} streams were open at once")
        what = f"Peak memory of one worker with {STREAMS:,} open streams"
        return _under(what, server.peak_memory_mib(), 400, "MiB")
