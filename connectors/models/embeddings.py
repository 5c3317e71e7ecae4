"""A provider's embedding model, through the OpenAI `/embeddings` route."""

import asyncio
import math
from array import array
from collections.abc import Sequence

import msgspec

from connectors.http import Http, HttpError
from connectors.json import encode
from connectors.models.settings import ProviderSettings
from connectors.models.upstream import Upstream

#: Of length 1.
Vector = Sequence[float]

BATCH = 32
MAX_KEPT = 20_000


class _Row(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Reply(msgspec.Struct):
    data: list[_Row]


class Embeddings:
    def __init__(self, provider: str, settings: ProviderSettings, http: Http, model: str) -> None:
        self._upstream = Upstream(provider, settings, http, "/embeddings")
        self._model = model
        self._kept: dict[str, Vector] = {}
        self._filling = asyncio.Lock()

    async def for_search(self, query: str, texts: Sequence[str]) -> list[Vector]:
        """The query's vector, then those of the texts, which are fetched only once.

        Raises `ProviderError`.
        """
        async with self._filling:
            if len(self._kept) > max(MAX_KEPT, 2 * len(texts)):
                self._kept.clear()
            missing = [text for text in dict.fromkeys(texts) if text not in self._kept]
            for start in range(0, len(missing), BATCH):
                batch = missing[start : start + BATCH]
                self._kept.update(zip(batch, await self._fetch(batch), strict=True))
            kept = [self._kept[text] for text in texts]
        vectors = [*await self._fetch([query]), *kept]
        if len(set(map(len, vectors))) > 1:
            self._kept.clear()
            raise self._upstream.failures.broken("its embeddings changed in length")
        return vectors

    async def _fetch(self, texts: Sequence[str]) -> list[Vector]:
        failures = self._upstream.failures
        try:
            with await self._upstream.post(encode({"model": self._model, "input": texts})) as reply:
                rows = msgspec.json.decode(await reply.read(), type=_Reply).data
        except HttpError as error:
            raise failures.lost(error) from error
        except ValueError:
            rows = []
        if len(rows) != len(texts):
            raise failures.broken("its reply does not hold one embedding for each text")
        return [_unit(row.embedding) for row in sorted(rows, key=lambda row: row.index)]


def _unit(values: list[float]) -> Vector:
    length = math.hypot(*values) or 1
    return array("f", [value / length for value in values])
