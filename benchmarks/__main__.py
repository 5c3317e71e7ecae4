"""The `python -m benchmarks` command."""

import logging
import os
import signal
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer
import uvloop

from benchmarks import profiling, publishing
from benchmarks.peers import PEERS
from benchmarks.processes import OTHER_CORES, ROOT, BenchmarkError
from benchmarks.results import Results
from benchmarks.suites import SUITES, Plan, carry_out
from benchmarks.tables import tables
from benchmarks.workloads import TIMED

FOLDED = ROOT / "benchmarks" / "profile.folded"

app = typer.Typer(
    help="Measure Toolweave against instant fakes, on loopback.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.command()
def run(
    suites: Annotated[
        list[str] | None, typer.Argument(help=f"Any of: {', '.join(SUITES)}. By default, all.")
    ] = None,
    peers: Annotated[str, typer.Option(help="Names with commas, or `none`.")] = ",".join(PEERS),
    workloads: Annotated[str, typer.Option(help="Globs with commas. Times only those.")] = "*",
    repeats: Annotated[int, typer.Option(min=1, help="Rounds of timing.")] = 3,
    seconds: Annotated[float, typer.Option(min=0.5, help="Of each timing.")] = 1.5,
    json: Annotated[Path | None, typer.Option(help="Save the results here.")] = None,
    publish: Annotated[bool, typer.Option(help="Rewrite the tables and chart in docs/.")] = False,
) -> None:
    """Run suites and print their tables. Fails on a wrong answer or a broken invariant."""
    everything = SUITES if workloads == "*" else ["compare", "paths"]
    names = [] if peers == "none" else peers.split(",")
    plan = Plan(
        [_one_of(SUITES, suite) for suite in suites or everything],
        [PEERS[_one_of(PEERS, name)] for name in names],
        workloads.split(","),
        repeats,
        seconds,
    )
    if workloads != "*" and not plan.races():
        raise typer.BadParameter(f"no workload matches. There are: {', '.join(TIMED)}")
    results = uvloop.run(carry_out(plan))
    for name, table in tables(results).items():
        if table:
            print(f"\n## {name}\n\n{table}")
    if json:
        results.save(json)
    if publish:
        results.save(publishing.PUBLISHED)
        publishing.publish(results)
    if not results.is_sound:
        sys.exit("\nAn answer was wrong or an invariant broke: see above.")


@app.command()
def render(json: Annotated[Path, typer.Argument(exists=True)] = publishing.PUBLISHED) -> None:
    """Rewrite the tables and chart in docs/ from saved results."""
    publishing.publish(Results.load(json))


@app.command()
def profile(
    workload: str,
    seconds: Annotated[int, typer.Option(min=1)] = 8,
    output: Annotated[Path, typer.Option(help="For the folded stacks.")] = FOLDED,
) -> None:
    """Show where one workload's time goes."""
    print(uvloop.run(profiling.profile(TIMED[_one_of(TIMED, workload)], seconds, output)))


def _one_of(known: Collection[str], name: str) -> str:
    if name not in known:
        raise typer.BadParameter(f"`{name}` is not one of: {', '.join(known)}")
    return name


logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%X")
# Only an interrupt unwinds the event loop, and so stops the servers.
signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
os.sched_setaffinity(0, OTHER_CORES)
try:
    app()
except BenchmarkError as error:
    sys.exit(str(error))
