"""Where one workload's time goes, as py-spy sees it."""

import asyncio
import shutil
from collections import Counter
from pathlib import Path

from benchmarks.processes import BenchmarkError
from benchmarks.rig import rigged
from benchmarks.timing import entered
from benchmarks.toolweave import Toolweave
from benchmarks.workloads import Workload

ROWS = 30


async def profile(workload: Workload, seconds: int, output: Path) -> str:
    """Saves the folded stacks, which speedscope and flamegraph.pl read, and sums them up."""
    if not shutil.which("py-spy"):
        raise BenchmarkError("py-spy was not found. Install it with `pip install py-spy`.")
    async with rigged() as rig, entered(rig, Toolweave(), workload) as entrant:
        await entrant.sample(1)
        # On one core a thread that waits its turn looks busy, so only the GIL's holder is sampled.
        options = f"--duration {seconds} --rate 200 --format raw --function --gil"
        spy = await asyncio.create_subprocess_exec(
            *f"py-spy record --pid {entrant.server.process.pid} {options}".split(),
            f"--output={output}",
            stdout=asyncio.subprocess.DEVNULL,
        )
        sample = await entrant.sample(seconds)
        if await spy.wait():
            raise BenchmarkError("py-spy failed. It needs the right to trace another process.")
    return (
        f"{workload.name}: {sample.cpu_ms:.3g} ms of CPU a request\n{_summary(output.read_text())}"
    )


def _summary(folded: str) -> str:
    own: Counter[str] = Counter()
    within: Counter[str] = Counter()
    for line in folded.splitlines():
        stack, _, count = line.rpartition(" ")
        frames = stack.split(";")
        own[frames[-1]] += int(count)
        # Frames below the event loop are on every stack.
        start = max((i + 1 for i, f in enumerate(frames) if "asyncio/runners" in f), default=0)
        within.update(dict.fromkeys(frames[start:], int(count)))
    lines = []
    for title, counts in (("In the function itself", own), ("With what it calls", within)):
        lines += ["", title]
        lines += [f"{n / own.total():6.1%}  {frame}" for frame, n in counts.most_common(ROWS)]
    return "\n".join(lines)
