"""A whole run: the chosen suites, one after another."""

import logging
import platform
import re
import resource
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatch
from pathlib import Path

import aiohttp
import psutil

from benchmarks import capacity, faults, limits, outages
from benchmarks.contender import Contender
from benchmarks.peers import Peer
from benchmarks.processes import BenchmarkError
from benchmarks.results import Check, Results
from benchmarks.rig import rigged
from benchmarks.timing import CONNECTIONS, race
from benchmarks.toolweave import Toolweave
from benchmarks.workloads import COMPARED, PATHS, Workload

CHECKED = {
    "capacity": capacity.run,
    "limits": limits.run,
    "faults": faults.run,
    "outages": outages.run,
}
SUITES = ["compare", "paths", *CHECKED]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    suites: list[str]
    peers: list[Peer]
    #: Globs over workloads' names.
    workloads: list[str]
    repeats: int
    seconds: float

    def races(self) -> list[list[tuple[Contender, Workload]]]:
        ours = Toolweave()
        everyone: list[Contender] = [ours, *self.peers]
        races: list[list[tuple[Contender, Workload]]] = []
        if "compare" in self.suites:
            races += [[(each, w) for each in everyone if each.can_run(w)] for w in COMPARED]
        if "paths" in self.suites:
            races += [[(ours, w) for w in group.workloads] for group in PATHS]
        chosen = ([pair for pair in pairs if self._wants(pair[1])] for pairs in races)
        return [pairs for pairs in chosen if pairs]

    def entered_peers(self) -> list[Peer]:
        entered = [contender for pairs in self.races() for contender, _ in pairs]
        return [peer for peer in self.peers if peer in entered]

    def _wants(self, workload: Workload) -> bool:
        return any(fnmatch(workload.name, pattern) for pattern in self.workloads)


async def carry_out(plan: Plan) -> Results:
    results = Results(_conditions(plan))
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for peer in plan.entered_peers():
        log.info(f"Preparing {peer.title} {peer.version} in {peer.home}")
        peer.install()
    for pairs in plan.races():
        # Toolweave alone has many more workloads, and needs less time than LiteLLM for each.
        seconds = plan.seconds if pairs[0][1] in COMPARED else plan.seconds / 2
        async with rigged() as rig:
            for timing in await race(rig, pairs, repeats=plan.repeats, seconds=seconds):
                found = timing.failure or f"{timing.median():.3g} ms"
                log.info(f"{timing.workload}, {timing.contender}: {found}")
                results.timings.append(timing)
    for suite in (name for name in CHECKED if name in plan.suites):
        log.info(f"Running {suite}")
        async with rigged() as rig:
            try:
                results.checks[suite] = await CHECKED[suite](rig)
            except (BenchmarkError, aiohttp.ClientError, TimeoutError) as error:
                results.checks[suite] = [Check(suite, "runs to its end", repr(error), False)]
    return results


def _conditions(plan: Plan) -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    peers = "".join(f", {peer.title} {peer.version}" for peer in plan.entered_peers())
    return (
        f"Measured on {date.today()}: {psutil.cpu_count()} cores of"
        f" {named[1] if named else platform.machine()}, Linux,"
        f" Python {platform.python_version()}{peers}."
        f" {plan.repeats} rounds of {plan.seconds:g} s at {CONNECTIONS} connections."
    )
