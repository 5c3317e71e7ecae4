"""Writes results into the docs."""

import re

from benchmarks.chart import chart
from benchmarks.processes import ROOT
from benchmarks.results import Results
from benchmarks.tables import tables

PUBLISHED = ROOT / "benchmarks" / "results.json"
PAGE = ROOT / "docs" / "performance.md"

_GENERATED = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def publish(results: Results) -> None:
    """Replaces each generated part of the page, and the chart beside it."""
    parts = tables(results)
    page = _GENERATED.sub(
        lambda match: f"{match[1]}\n{parts.get(match[2]) or 'Not measured.'}\n\n{match[3]}",
        PAGE.read_text(encoding="utf-8"),
    )
    PAGE.write_text(page, encoding="utf-8")
    PAGE.with_suffix(".svg").write_text(chart(results), encoding="utf-8")
