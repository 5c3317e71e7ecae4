"""A store that cannot be written to gives a clear, logged failure, and comes back by itself."""

import asyncio
import resource
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from benchmarks.client import events_of, new_ticket
from benchmarks.processes import Server
from benchmarks.results import Check
from benchmarks.rig import Rig
from benchmarks.timing import entered
from benchmarks.toolweave import DATABASE, Toolweave
from benchmarks.workloads import TOOL

SECONDS = 15


async def run(rig: Rig) -> list[Check]:
    return [
        await _survive(rig, "A locked store", _locked),
        await _survive(rig, "A full disk", _full),
    ]


@contextmanager
def _locked(server: Server) -> Iterator[None]:
    with closing(sqlite3.connect(server.log.with_name(DATABASE))) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def _full(server: Server) -> Iterator[None]:
    """No file may outgrow the store's write-ahead log, which leaves the server's own log room."""
    size = server.log.with_name(f"{DATABASE}-wal").stat().st_size
    usual = server.process.rlimit(resource.RLIMIT_FSIZE)
    server.process.rlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    yield
    server.process.rlimit(resource.RLIMIT_FSIZE, usual)


async def _survive(
    rig: Rig, what: str, outage: Callable[[Server], AbstractContextManager[None]]
) -> Check:
    async with entered(rig, Toolweave(), TOOL) as entrant:
        server, client = entrant.server, entrant.client

        async def is_refused_clearly() -> bool:
            async with client.session.post(client.url, data=client.data(new_ticket())) as response:
                (reply,) = events_of(await response.read())
            return response.status == 503 and "store" in reply["error"]["message"].lower()

        with outage(server):
            began = time.perf_counter()
            refused = sum(await asyncio.gather(*(is_refused_clearly() for _ in range(20))))
            seconds = time.perf_counter() - began
        await client.ask(new_ticket())
        lines = server.log.read_text().splitlines()
    logged = any('"level":"error"' in line and "store" in line for line in lines)
    wanted = f"a logged 503 that names the store, within {SECONDS} s; recovery"
    found = (
        f"{refused} of 20 refused in {seconds:.2f} s, {'' if logged else 'not '}logged; recovered"
    )
    return Check(what, wanted, found, refused == 20 and logged and seconds < SECONDS)
