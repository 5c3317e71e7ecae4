"""The results as Markdown tables."""

import statistics
from collections.abc import Iterable, Sequence

from benchmarks.peers import PEERS
from benchmarks.results import Results, Timing
from benchmarks.workloads import COMPARED, PATHS, TARGETS

TITLES = {"toolweave": "Toolweave"} | {name: peer.title for name, peer in PEERS.items()}


def tables(results: Results) -> dict[str, str]:
    """By name. A table with no rows is empty."""
    checks = {
        suite: _table(
            ["Check", "Wanted", "Found", "Met"],
            ([c.what, c.wanted, c.found, _met(c.passed)] for c in found),
        )
        for suite, found in results.checks.items()
    }
    return {
        "conditions": results.conditions,
        "cpu": _side_by_side(results, "cpu_ms"),
        "ratios": _ratios(results),
        "median latency": _side_by_side(results, "p50_ms"),
        "p99 latency": _side_by_side(results, "p99_ms"),
        "memory": _side_by_side(results, "memory_mib"),
        "paths": _paths(results),
        **checks,
    }


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.{1 if value >= 10 else 2}f}"


def _spread(values: Sequence[float], unit: str = "") -> str:
    """The median, then the least and the most."""
    if len(values) == 1:
        return number(values[0]) + unit
    return (
        f"{number(statistics.median(values))}{unit} ({number(min(values))}–{number(max(values))})"
    )


def _quotients(above: Timing, below: Timing) -> list[float]:
    """Round by round, so that the machine's drift cancels."""
    return [a / b for a, b in zip(above.values(), below.values(), strict=True)]


def _met(passed: bool) -> str:
    return "yes" if passed else "**no**"


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = list(rows)
    lines = [f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *body]]
    return "\n".join(lines) if body else ""


def _side_by_side(results: Results, figure: str) -> str:
    rows = []
    for workload in COMPARED:
        timings = [results.timing(name, workload.name) for name in TITLES]
        if best := min(filter(None, timings), key=lambda t: t.median(figure), default=None):
            cells = [_spread(timing.values(figure)) if timing else "" for timing in timings]
            cells[timings.index(best)] = f"**{cells[timings.index(best)]}**"
            about = f": {workload.about}" if figure == "cpu_ms" else ""
            rows.append([f"`{workload.name}`{about}", *cells])
    return _table(["Workload", *TITLES.values()], rows)


def _ratios(results: Results) -> str:
    rows = []
    for peer, targets in TARGETS.items():
        for name in (workload.name for workload in COMPARED):
            if (theirs := results.timing(peer, name)) and (
                ours := results.timing("toolweave", name)
            ):
                ratios, target = _quotients(theirs, ours), targets.get(name)
                aim = [f"{target}×", _met(statistics.median(ratios) >= target)] if target else []
                rows.append([TITLES[peer], f"`{name}`", _spread(ratios, "×"), *(aim or ["", ""])])
    return _table(["Peer", "Workload", "Its CPU ÷ Toolweave's", "Aim", "Met"], rows)


def _paths(results: Results) -> str:
    rows = []
    for group in PATHS:
        first = results.timing("toolweave", group.workloads[0].name)
        title = group.name
        for workload in group.workloads:
            if not (timing := results.timing("toolweave", workload.name)):
                continue
            relative = ""
            if first and timing is not first:
                ratio = statistics.median(_quotients(timing, first))
                relative = f"{number(ratio)}×"
                if group.limit:
                    relative += f" (within {group.limit}×: {_met(ratio <= group.limit)})"
            others = [number(timing.median(figure)) for figure in ("p50_ms", "memory_mib")]
            what = f"`{workload.name}`: {workload.about}"
            rows.append([title, what, _spread(timing.values()), relative, *others])
            title = ""
    return _table(["Path", "Workload", "CPU, ms", "÷ the first", "Latency, ms", "MiB"], rows)
