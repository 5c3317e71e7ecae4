"""Writing to the terminal. Whatever a tool or a model wrote is shown as text, never obeyed."""

import re

from rich.console import Console
from rich.table import Table
from rich.text import Text

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(value: object, style: str = "") -> Text:
    text = str(value).replace("\r\n", "\n")
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], text), style)


def brief(value: str, width: int = 100) -> str:
    line = " ".join(value[: 4 * width].split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def table(title: str, columns: list[str], rows: list[list[object]]) -> None:
    grid = Table(title=plain(title, "bold"), title_justify="left", box=None, header_style="dim")
    for column in columns:
        grid.add_column(column, overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    out.print(grid, "")


def problem(message: str) -> None:
    err.print(Text("error:", "bold red"), plain(message), soft_wrap=True)


def warning(message: str) -> None:
    err.print(Text("warning:", "bold yellow"), plain(message), soft_wrap=True)
