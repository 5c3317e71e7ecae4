"""Oversized and endless input is refused quickly, by a proxy whose memory is capped."""

import asyncio
import resource
import time
from collections.abc import AsyncIterator

import aiohttp

from benchmarks.client import Client, events_of, new_ticket
from benchmarks.results import Check
from benchmarks.rig import Rig
from benchmarks.toolweave import Toolweave
from benchmarks.workloads import FLOODS, PLAIN, Workload

CAP_MIB = 512
SECONDS = 10

Body = bytes | AsyncIterator[bytes]


async def run(rig: Rig) -> list[Check]:
    bodies: list[tuple[str, Body, int]] = [
        ("A body of 100 MiB", b" " * 100 * 2**20, 413),
        ("An endless body", _endless(), 413),
        ("JSON nested a million deep", b'{"messages":' + b"[" * 10**6 + b"]" * 10**6 + b"}", 400),
    ]
    checks = [await _refuse(rig, what, PLAIN, body, {status}) for what, body, status in bodies]
    # The model hears of a tool's failure and answers. A provider's is the request's own.
    return checks + [
        await _refuse(rig, flood.about, flood, None, {200} if flood.source else {200, 502})
        for flood in FLOODS
    ]


async def _endless() -> AsyncIterator[bytes]:
    while True:
        yield b" " * 65536
        await asyncio.sleep(0)


async def _refuse(
    rig: Rig, what: str, workload: Workload, body: Body | None, statuses: set[int]
) -> Check:
    wanted = f"refused within {SECONDS} s and {CAP_MIB} MiB"
    async with (
        Toolweave().serve(rig, workload) as server,
        Client(server.url, workload) as client,
        Client(server.url, PLAIN) as bystander,
    ):
        server.process.rlimit(resource.RLIMIT_DATA, (CAP_MIB * 2**20,) * 2)
        began = time.perf_counter()
        try:
            async with (
                asyncio.timeout(SECONDS),
                client.session.post(client.url, data=body or client.data(new_ticket())) as response,
            ):
                reply = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            return Check(what, wanted, f"no reply ({type(error).__name__})", False)
        seconds = time.perf_counter() - began
        await bystander.ask(new_ticket())
        is_error = "error" in events_of(reply)[-1]
        found = f"{response.status} in {seconds:.2f} s, {server.peak_memory_mib():.0f} MiB at most"
        passed = response.status in statuses and is_error == (workload.source is None)
        return Check(what, wanted, found, passed and "MemoryError" not in server.log.read_text())
