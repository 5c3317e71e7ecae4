"""The CPU table as an SVG chart: a row of dots for each workload, on a logarithmic scale."""

import math
from collections.abc import Iterator

from benchmarks.results import Results
from benchmarks.tables import TITLES, number
from benchmarks.workloads import COMPARED

# Okabe and Ito's colours, which readers with any colour vision can tell apart.
_COLOURS = dict(zip(TITLES, ["#0072b2", "#d55e00", "#e69f00", "#009e73", "#cc79a7"], strict=True))
_WIDTH, _LEFT, _RIGHT, _TOP, _LINE = 820, 220, 750, 64, 15
_LEAST, _MOST = -1, 2.6  # The ends of the scale, as powers of ten of a millisecond.


def chart(results: Results) -> str:
    marks, y = [], _TOP
    for workload in COMPARED:
        timings = [t for name in TITLES if (t := results.timing(name, workload.name))]
        if not timings:
            continue
        marks.append(f'<path d="M16 {y}H{_WIDTH - 16}" stroke="#d0d7de"/>')
        y += _LINE
        marks.append(_text(16, y + 4, workload.name, 'font-weight="600"'))
        for timing in timings:
            colour, values = _COLOURS[timing.contender], timing.values()
            marks += [
                _text(_LEFT - 10, y + 4, TITLES[timing.contender], 'text-anchor="end"'),
                f'<path d="M{_LEFT} {y}H{_x(min(values))}" stroke="{colour}" opacity=".3"/>',
                f'<path d="M{_x(min(values))} {y}H{_x(max(values))}" stroke="{colour}"'
                ' stroke-width="3"/>',
                f'<circle cx="{_x(timing.median())}" cy="{y}" r="5" fill="{colour}"/>',
                _text(_x(max(values)) + 9, y + 4, number(timing.median())),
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
            *_scale(y),
            *marks,
            "</svg>\n",
        ]
    )


def _scale(bottom: int) -> Iterator[str]:
    for ms in (0.1, 1, 10, 100):
        yield f'<path d="M{_x(ms)} {_TOP}V{bottom}" stroke="#eaeef2"/>'
        yield _text(_x(ms), _TOP - 8, f"{ms} ms", 'text-anchor="middle" fill="#59636e"')


def _x(ms: float) -> int:
    return round(_LEFT + (math.log10(ms) - _LEAST) / (_MOST - _LEAST) * (_RIGHT - _LEFT))


def _text(x: int, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{words}</text>'
