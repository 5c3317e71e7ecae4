"""Ranks tools for a query: by their words, and by meaning where there is an embedding model."""

import asyncio
import heapq
import logging
import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from threading import Lock

from connectors.model import ProviderError
from connectors.models.embeddings import Embeddings, Vector
from connectors.tools.search.index import MAX_QUERY_CHARS, TextIndex, terms_of
from connectors.tools.search.synonyms import GROUPS
from connectors.toolset import Tool

log = logging.getLogger("toolweave.search")

SYNONYM_WEIGHT = 0.5
SOURCE_WEIGHT = 0.5
MEANING_WEIGHT = 0.5
EMBEDDING_SECONDS = 20


class _Words:
    def __init__(self, tools: Sequence[Tool]) -> None:
        gists = [_gist(tool, 300) for tool in tools]
        by_source: dict[str, list[str]] = {}
        for tool, gist in zip(tools, gists, strict=True):
            by_source.setdefault(tool.source, []).append(gist)
        places = {source: place for place, source in enumerate(by_source)}
        self._source_of = [places[tool.source] for tool in tools]
        self._sources = TextIndex((3, 1), ((s, " ".join(texts)) for s, texts in by_source.items()))
        # BM25 discounts a long text, so a tool that comes with a manual is also scored without it.
        views = TextIndex((3, 1, 1), map(_fields, tools)), TextIndex((1,), zip(gists))
        groups = TextIndex((1,), ([" ".join(group)] for group in GROUPS))
        # The words that most tools have cost the most, and come up in most queries.
        self._scores_of = lru_cache(64)(partial(_term_scores, views, groups))

    def scores(self, query: str) -> dict[int, float]:
        terms = terms_of(query)
        total: Counter[int] = Counter()
        for term in terms:
            total.update(self._scores_of(term))
        # A tool whose source is about the subject beats one that only shares a word with it.
        sources = self._sources.scores(terms)
        return {
            row: score + SOURCE_WEIGHT * sources.get(self._source_of[row], 0)
            for row, score in total.items()
        }


def _term_scores(views: Sequence[TextIndex], groups: TextIndex, term: str) -> dict[int, float]:
    """Each tool's mean score for the term, or for its best synonym."""
    weights = {word: SYNONYM_WEIGHT for row in groups.scores([term]) for word in GROUPS[row]}
    best: dict[int, float] = {}
    for word, weight in (weights | {term: 1}).items():
        summed: Counter[int] = Counter()
        for view in views:
            summed.update(view.scores([word]))
        for row, score in summed.items():
            best[row] = max(best.get(row, 0), weight * score / len(views))
    return best


class Ranking:
    """Over one set of tools. Its index is built at the first search."""

    def __init__(self, tools: Sequence[Tool], embeddings: Embeddings | None = None) -> None:
        self._tools = tools
        self._embeddings = embeddings
        self._lock = Lock()

    async def best(self, query: str, count: int) -> list[Tool]:
        vectors = await self._vectors(query.strip()[:MAX_QUERY_CHARS])
        return await asyncio.to_thread(self._best, query, vectors, count)

    @cached_property
    def _words(self) -> _Words:
        return _Words(self._tools)

    @cached_property
    def _gists(self) -> list[str]:
        return [_gist(tool, 500) for tool in self._tools]

    def _best(self, query: str, vectors: Sequence[Vector], count: int) -> list[Tool]:
        with self._lock:
            scores = self._words.scores(query)
        if vectors:
            scores = _blend(scores, *vectors)
        name = query.strip(" `\"'")
        for row, tool in enumerate(self._tools):
            if name in (tool.name, tool.own_name):
                scores[row] = math.inf
        rows = heapq.nsmallest(count, scores, key=lambda row: (-scores[row], row))
        return [self._tools[row] for row in rows]

    async def _vectors(self, query: str) -> Sequence[Vector]:
        """The query's, then each tool's. None, where words alone have to do."""
        if self._embeddings and query:
            try:
                async with asyncio.timeout(EMBEDDING_SECONDS):
                    return await self._embeddings.for_search(query, self._gists)
            except (ProviderError, TimeoutError) as error:
                reason = str(error) or "It did not answer in time."
                log.warning("Tool search went without its `embedding_model`. %s", reason)
        return ()


def _blend(words: dict[int, float], query: Vector, *tools: Vector) -> dict[int, float]:
    """Both scores are scaled to 0…1 first, since each model has its own range of similarities."""
    point = tuple(query)
    # For unit vectors this is the cosine, less a constant.
    nearness = [-(math.dist(point, vector) ** 2) for vector in tools]
    least, top = min(nearness), max(words.values(), default=0) or 1
    spread = max(nearness) - least or 1
    return {
        row: MEANING_WEIGHT * (near - least) / spread
        + (1 - MEANING_WEIGHT) * words.get(row, 0) / top
        for row, near in enumerate(nearness)
    }


def _fields(tool: Tool) -> tuple[str, str, str]:
    # A prefix mostly repeats the source's name, and should count no more than that does.
    name = tool.own_name if tool.own_name in tool.name else f"{tool.name} {tool.own_name}"
    prefix = tool.name.partition(tool.own_name)[0] if name == tool.own_name else ""
    origin = tool.source if prefix.strip("_-") in tool.source else f"{tool.source} {prefix}"
    return name, f"{tool.definition.get('title') or ''} {tool.description}", origin


def _gist(tool: Tool, max_chars: int) -> str:
    """Its name in words, and the first paragraph of its description."""
    paragraph = " ".join(tool.description.strip().partition("\n\n")[0].split())
    return f"{tool.own_name.replace('_', ' ').replace('-', ' ')}: {paragraph[:max_chars]}"
