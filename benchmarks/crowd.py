"""Clients that hang up, read slowly, and try again whenever the official SDKs would."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import aiohttp

from benchmarks.client import Client, events_of, new_ticket, prompt, text_of
from benchmarks.workloads import FAULTY, MODEL, PLAIN, Json

CONCURRENT = 200
PATIENCE = 60

T = TypeVar("T")

_MANNERS = ["hang up", "slow", *["stream"] * 4, *["whole"] * 4]


class Crowd:
    def __init__(self, client: Client) -> None:
        self.begun = 0
        self.endings: Counter[str] = Counter()
        #: When each connection broke.
        self.breaks: list[float] = []
        #: The history of each turn that had a server-side call and whose reply came whole.
        self.acknowledged: list[list[Json]] = []
        #: By ticket, the kind of source and of client, for when an invariant breaks.
        self.stories: dict[str, str] = {}
        self._client = client
        self._chance = random.Random(0)

    async def send(self, requests: int) -> None:
        await _each(self._request, (new_ticket() for _ in range(requests)))

    async def count_lost(self) -> int:
        """Continues each acknowledged conversation, and counts those that are not restored."""
        lost = 0

        async def follow_up(history: list[Json]) -> None:
            nonlocal lost
            body = {"model": MODEL, "messages": [*history, prompt(PLAIN, new_ticket())]}
            async with self._client.session.post(self._client.url, json=body) as response:
                await response.read()
                lost += response.headers.get("Toolweave-Restored-Turns") != "1"

        await _each(follow_up, self.acknowledged)
        return lost

    async def _request(self, ticket: str) -> None:
        self.begun += 1
        manner = self._chance.choice(_MANNERS)
        workload = self._chance.choice(FAULTY)
        question = prompt(workload, ticket)
        self.stories[ticket] = f"{workload.source}, {manner}"
        for attempt in range(3):
            hangs_up = manner == "hang up" and not attempt
            try:
                async with asyncio.timeout(self._chance.random() / 2 if hangs_up else PATIENCE):
                    if not await self._attempt(question, manner, attempt):
                        return
            except TimeoutError:
                self.endings["hung up" if hangs_up else "stalled"] += 1
            except aiohttp.ClientError:
                self.breaks.append(time.monotonic())
            await asyncio.sleep(self._chance.uniform(0.375, 0.5) * 2**attempt)  # As the SDKs wait.

    async def _attempt(self, question: Json, manner: str, attempt: int) -> bool:
        """Whether to try again."""
        body = {"model": MODEL, "messages": [question], "stream": manner != "whole"}
        headers = {"x-stainless-retry-count": str(attempt)}
        async with self._client.session.post(self._client.url, json=body, headers=headers) as r:
            reply = b""
            async for data in r.content.iter_chunked(256 if manner == "slow" else 65536):
                reply += data
                await asyncio.sleep(0.05 if manner == "slow" else 0)
        ending = _ending(r.status, reply)
        self.endings[ending] += 1
        if ending.startswith("answered") and b'"servertool' in reply:
            answer = {"role": "assistant", "content": text_of(reply)}
            self.acknowledged.append([question, answer | {"id": events_of(reply)[0]["id"]}])
        return not r.ok and r.headers.get("x-should-retry") != "false"


def _ending(status: int, reply: bytes) -> str:
    with suppress(ValueError):
        if reply.startswith(b"{") or reply.endswith(b"data: [DONE]\n\n"):
            match events_of(reply):
                case [*_, {"error": {"message": str(), "type": str()}}] if status != 500:
                    return "refused as a repeat" if status == 409 else "failed with an error"
                case [*_, {"choices": [{"finish_reason": "stop"}]}] if status == 200:
                    return "answered" if b"answer-" in reply else "answered after a tool failed"
    return "malformed"


async def _each(work: Callable[[T], Awaitable[None]], items: Iterable[T]) -> None:
    remaining = iter(items)

    async def take_turns() -> None:
        for item in remaining:
            await work(item)

    await asyncio.gather(*(take_turns() for _ in range(CONCURRENT)))
