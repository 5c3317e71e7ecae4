"""A folder of text files as a source with one search tool."""

import asyncio
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

from connectors.json import Json, dumps
from connectors.result import Result
from connectors.source import Caller, Listing, Source, SourceError
from connectors.tools.added import definition
from connectors.tools.folders import files_in, read_inside
from connectors.tools.search.index import TextIndex, terms_of

MARKDOWN = (".md", ".markdown", ".mdx")
SUFFIXES = (*MARKDOWN, ".txt", ".text", ".rst")
PASSAGE_CHARS = 1200
RESULTS = 5
RESCAN_SECONDS = 2

# Fenced code is matched whole, so that a `#` comment in it is not taken for a heading.
_HEADING = re.compile(r"^(?:(```|~~~)(?s:.*?)(?:^\1|\Z)|(#{1,6})[ \t]+(.*))", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class _File:
    #: When it was changed, and its size.
    stamp: tuple[int, int]
    rows: range = range(0)
    problem: str | None = None


def open_documents(name: str, folder: Path) -> Source:
    return Documents(name, folder)


class Documents(Source):
    def __init__(self, name: str, folder: Path) -> None:
        self._folder = folder
        self._tool = definition(
            f"search_{name}",
            f"Search the `{name}` documents. Returns the best passages, with their paths.",
            {"query": "The words to look for."},
        )
        self._index = TextIndex(weights=(1, 2, 1))
        self._passages: dict[int, Json] = {}
        self._files: dict[str, _File] = {}
        self._next_scan = 0.0
        self._lock = Lock()

    async def list_tools(self, caller: Caller | None) -> Listing:
        return Listing((self._tool,), warnings=await asyncio.to_thread(self._warnings))

    async def call(self, name: str, arguments: Json, caller: Caller) -> Result:
        return Result.of(dumps(await asyncio.to_thread(self._search, arguments["query"])))

    def _warnings(self) -> tuple[str, ...]:
        with self._lock:
            self._scan()
            if not self._files:
                return (f"Its folder has no file that ends in {', '.join(SUFFIXES)}.",)
            problems = (file.problem for file in self._files.values() if file.problem)
            return tuple(f"A file is left out: {problem}." for problem in problems)

    def _search(self, query: str) -> list[Json]:
        with self._lock:
            if time.monotonic() > self._next_scan:
                self._scan()
            return [self._passages[row] for row in self._index.best(terms_of(query), RESULTS)]

    def _scan(self) -> None:
        """Index the files that are new or changed, and drop those that are gone."""
        started, folder = time.monotonic(), self._folder.resolve()
        if not folder.is_dir():
            raise SourceError("its `documents` path is not a folder")
        stamps = {}
        for path in files_in(folder):
            if path.lower().endswith(SUFFIXES):
                with suppress(OSError):  # It went away, or is a link to nothing.
                    status = os.stat(f"{folder}/{path}")
                    stamps[path] = (status.st_mtime_ns, status.st_size)
        # In a huge folder, looking for changes takes a twentieth of the time at most.
        self._next_scan = started + max(RESCAN_SECONDS, 20 * (time.monotonic() - started))
        for path in [path for path, file in self._files.items() if file.stamp != stamps.get(path)]:
            rows = self._files.pop(path).rows
            self._index.remove(rows)
            for row in rows:
                del self._passages[row]
        for path, stamp in stamps.items():
            if path not in self._files:
                self._files[path] = self._read(folder, path, stamp)

    def _read(self, folder: Path, path: str, stamp: tuple[int, int]) -> _File:
        shown = path.encode(errors="replace").decode()  # A file's name need not be Unicode.
        try:
            text = read_inside(folder, path)
        except ValueError as reason:
            return _File(stamp, problem=str(reason).replace(path, shown))
        sections = _sections(text) if path.lower().endswith(MARKDOWN) else [("", text)]
        parts = [(heading, part) for heading, body in sections for part in passages_of(body)]
        rows = self._index.add((shown.rpartition(".")[0], *part) for part in parts)
        for row, (heading, part) in zip(rows, parts, strict=True):
            self._passages[row] = {"path": shown, "heading": heading, "text": part}
        return _File(stamp, rows)


def _sections(markdown: str) -> Iterator[tuple[str, str]]:
    """The text under each heading, with the headings that lead to it."""
    trail: dict[int, str] = {}
    start = 0
    for match in _HEADING.finditer(markdown):
        if match[2]:
            level, body = len(match[2]), markdown[start : match.start()]
            # A heading with neither text nor subheadings is itself all that there is to find.
            is_bare = not body.strip() and level <= max(trail, default=0)
            yield " > ".join(trail.values()), trail[max(trail)] if is_bare else body
            trail = {n: title for n, title in trail.items() if n < level}
            title = trail[level] = match[3].strip()[:200]
            start = match.start(3) + len(title)
    last = trail[max(trail)] if trail else ""
    yield " > ".join(trail.values()), markdown[start:].strip() or last


def passages_of(text: str) -> Iterator[str]:
    """Pieces of `PASSAGE_CHARS` at most, each cut at the widest gap in its second half."""
    start = 0
    while start < len(text):
        end = start + PASSAGE_CHARS
        if end < len(text):
            middle = start + PASSAGE_CHARS // 2
            gaps = (text.rfind(gap, middle, end) for gap in ("\n\n", ". ", "。", "\n", " "))
            end = next((place + 1 for place in gaps if place >= 0), end)
        if passage := text[start:end].strip():
            yield passage
        start = end
