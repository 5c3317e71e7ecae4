"""The CPU table as an SVG chart: a row of dots for each workload, on a logarithmic scale."""

import math
from collections.abc import Iterator

from benchmarks.results import Results
from benchmarks.tables import TITLES, number
from benchmarks.workloads import COMPARED

# Okabe and Ito's colours, which readers with any colour vision can tell apart.
_COLOURS = dict(zip(TITLES, ["#0072b2", "#d55e00", "#e69f00", "#009e73", "#cc79a7"], strict=True))
_WIDTH, _LEFT, _RIGHT, _TOP, _LINE = 820, 220, 750, 64, 15


class _Scale:
    """From the power of ten below the least figure, up to the greatest."""

    def __init__(self, figures: list[float]) -> None:
        self._least = math.ceil(math.log10(min(figures, default=1))) - 1
        self._most = math.log10(max(figures, default=1))

    def x(self, ms: float) -> int:
        share = (math.log10(ms) - self._least) / (self._most - self._least)
        return round(_LEFT + share * (_RIGHT - _LEFT))

    def marks(self, bottom: int) -> Iterator[str]:
        for power in range(self._least, math.floor(self._most) + 1):
            x = self.x(ms := 10**power)
            yield f'<path d="M{x} {_TOP}V{bottom}" stroke="#eaeef2"/>'
            yield _text(x, _TOP - 8, f"{ms:g} ms", 'text-anchor="middle" fill="#59636e"')


def chart(results: Results) -> str:
    rows = {w.name: [t for name in TITLES if (t := results.timing(name, w.name))] for w in COMPARED}
    scale = _Scale([value for row in rows.values() for timing in row for value in timing.values()])
    marks, y = [], _TOP
    for workload, timings in rows.items():
        if not timings:
            continue
        marks.append(f'<path d="M16 {y}H{_WIDTH - 16}" stroke="#d0d7de"/>')
        y += _LINE
        marks.append(_text(16, y + 4, workload, 'font-weight="600"'))
        for timing in timings:
            colour, values = _COLOURS[timing.contender], timing.values()
            least, most = scale.x(min(values)), scale.x(max(values))
            marks += [
                _text(_LEFT - 10, y + 4, TITLES[timing.contender], 'text-anchor="end"'),
                f'<path d="M{_LEFT} {y}H{least}" stroke="{colour}" opacity=".3"/>',
                f'<path d="M{least} {y}H{most}" stroke="{colour}" stroke-width="3"/>',
                f'<circle cx="{scale.x(timing.median())}" cy="{y}" r="5" fill="{colour}"/>',
                _text(most + 9, y + 4, number(timing.median())),
            ]
            y += _LINE
    title = "CPU per request in ms, on a logarithmic scale. Further left is better."
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {y + 8}" role="img"'
            ' font-family="system-ui, sans-serif" font-size="12" fill="#1f2328">',
            f"<title>{title}</title>",
            '<rect width="100%" height="100%" rx="8" fill="#fff"/>',
            _text(16, 28, title, 'font-size="15" font-weight="600"'),
            *scale.marks(y),
            *marks,
            "</svg>\n",
        ]
    )


def _text(x: int, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{words}</text>'
