"""Times several proxies, or several workloads, in turns."""

import asyncio
import statistics
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass

import aiohttp
import psutil

from benchmarks.client import Client
from benchmarks.contender import Contender
from benchmarks.processes import BenchmarkError, Server
from benchmarks.results import Sample, Timing
from benchmarks.rig import Rig
from benchmarks.workloads import Workload

CONNECTIONS = 16
#: Logs and audit rows are written after the reply, and are part of its cost.
SETTLE_SECONDS = 0.25
#: Spans are sent in batches, a second apart.
SPAN_SECONDS = 1.1


@dataclass(frozen=True)
class Entrant:
    """A running contender whose answers have been checked."""

    rig: Rig
    workload: Workload
    server: Server
    client: Client

    async def sample(self, seconds: float) -> Sample:
        seen, cpu = await self.rig.seen(), self.server.cpu_seconds()
        try:
            latencies = await self.client.load(CONNECTIONS, seconds)
        except BenchmarkError as error:
            raise BenchmarkError(f"{error}\n{self.server.last_words()}") from error
        await asyncio.sleep(SPAN_SECONDS if self.workload.observed == "traced" else SETTLE_SECONDS)
        cpu = self.server.cpu_seconds() - cpu
        self._check_work(len(latencies), await self.rig.seen() - seen)
        percentiles = statistics.quantiles(latencies, n=100, method="inclusive")
        return Sample(
            requests=len(latencies),
            cpu_ms=cpu * 1000 / len(latencies),
            p50_ms=percentiles[49] * 1000,
            p99_ms=percentiles[98] * 1000,
            memory_mib=self.server.memory_mib(),
        )

    def _check_work(self, requests: int, seen: dict[str, int]) -> None:
        """No answer came from a cache, and nothing was left out on the way to the model."""
        workload = self.workload
        wanted = {"model_calls": workload.model_calls, "tool_calls": workload.tool_calls}
        if workload.history:
            wanted["messages"] = workload.history + 1
        if workload.source and not workload.gateway:
            wanted["tools_offered"] = workload.tools * workload.model_calls
        if workload.observed == "traced" and not seen["trace_bytes"]:
            raise BenchmarkError("it exported no trace")
        for name, each in wanted.items():
            if seen[name] != each * requests:
                raise BenchmarkError(f"{seen[name]} {name} in {requests} requests, not {each} each")


@asynccontextmanager
async def entered(rig: Rig, contender: Contender, workload: Workload) -> AsyncIterator[Entrant]:
    async with (
        contender.serve(rig, workload) as server,
        contender.client(rig, workload, server.url) as client,
    ):
        await client.prepare()
        if contender.checks_keys:
            wrong = {"Authorization": "Bearer sk-wrong"}
            async with client.session.post(client.url, data=client.data("0"), headers=wrong) as r:
                if r.ok:
                    raise BenchmarkError("it accepted a wrong key")
        yield Entrant(rig, workload, server, client)


async def race(
    rig: Rig,
    pairs: Sequence[tuple[Contender, Workload]],
    *,
    repeats: int,
    seconds: float,
) -> list[Timing]:
    """Machines drift, so each pair is timed once in every round, in an order that alternates."""
    timings = [Timing(contender.name, workload.name) for contender, workload in pairs]
    async with AsyncExitStack() as stack:
        running = []
        for pair, timing in zip(pairs, timings, strict=True):
            with _noting_failure(timing):
                entrant = await stack.enter_async_context(entered(rig, *pair))
                await entrant.sample(seconds * pair[0].warm_up)
                running.append((entrant, timing))
        for _ in range(repeats):
            running.reverse()
            for entrant, timing in running:
                with _noting_failure(timing):
                    timing.samples.append(await entrant.sample(seconds))
    return timings


@contextmanager
def _noting_failure(timing: Timing) -> Iterator[None]:
    try:
        yield
    except (BenchmarkError, aiohttp.ClientError, TimeoutError, psutil.NoSuchProcess) as error:
        timing.failure = str(error) or repr(error)
