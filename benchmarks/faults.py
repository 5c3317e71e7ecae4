"""The fault run: heavy load, while everything around the proxy and part of it keeps failing."""

import asyncio
import json
import os
import random
import signal
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import TypeVar

import aiohttp

from benchmarks.client import Client, events_of, new_ticket, text_of
from benchmarks.processes import LAUNCHERS, ROOT, Server, free_port
from benchmarks.results import Check
from benchmarks.rig import Rig
from benchmarks.toolweave import Toolweave
from benchmarks.workloads import FAULTY, MODEL, PLAIN, Json, Workload

REQUESTS = 10_000
CONCURRENT = 200
#: Long enough for idle connections to close.
QUIET_SECONDS = 6

T = TypeVar("T")


async def run(rig: Rig) -> list[Check]:
    return [check for workload in FAULTY for check in await _run(rig, workload)]


@dataclass
class Crowd:
    """Clients that hang up, read slowly, and try again when the official SDKs would."""

    client: Client
    chance: random.Random = field(default_factory=lambda: random.Random(0))
    begun: int = 0
    outcomes: Counter[str] = field(default_factory=Counter)
    #: When each connection broke.
    breaks: list[float] = field(default_factory=list)
    #: The history of each turn that had a server-side call and whose reply came whole.
    acknowledged: list[list[Json]] = field(default_factory=list)

    async def request(self, ticket: str) -> None:
        self.begun += 1
        manner = self.chance.choice(["hang up", "slow", *["stream"] * 4, *["whole"] * 4])
        for attempt in range(3):
            patience = self.chance.random() / 2 if manner == "hang up" and not attempt else 60
            try:
                async with asyncio.timeout(patience):
                    if not await self._attempt(ticket, manner, attempt):
                        return
            except TimeoutError:
                self.outcomes["hung up" if patience < 60 else "stalled"] += 1
            except aiohttp.ClientError:
                self.breaks.append(time.monotonic())

    async def _attempt(self, ticket: str, manner: str, attempt: int) -> bool:
        """Whether to try again."""
        body = json.loads(self.client.data(ticket)) | {"stream": manner != "whole"}
        headers = {"x-stainless-retry-count": str(attempt)}
        async with self.client.session.post(
            self.client.url, json=body, headers=headers
        ) as response:
            reply = b""
            async for data in response.content.iter_chunked(256 if manner == "slow" else 65536):
                reply += data
                await asyncio.sleep(0.05 if manner == "slow" else 0)
        outcome = outcome_of(response.status, reply)
        self.outcomes[outcome] += 1
        if outcome == "answered" and b'"servertool' in reply:
            answer = {
                "role": "assistant",
                "content": text_of(reply),
                "id": events_of(reply)[0]["id"],
            }
            self.acknowledged.append([self.client.prompt(ticket), answer])
        return not response.ok and response.headers.get("x-should-retry") != "false"


def outcome_of(status: int, reply: bytes) -> str:
    with suppress(ValueError):
        if reply.startswith(b"{") or reply.endswith(b"data: [DONE]\n\n"):
            match events_of(reply):
                case [*_, {"error": {"message": str(), "type": str()}}] if status != 500:
                    return "refused"
                case [*_, {"choices": [{"finish_reason": "stop"}]}] if status == 200:
                    return "answered"
    return "malformed"


async def _run(rig: Rig, workload: Workload) -> list[Check]:
    tools = Rig(rig.new_folder(), free_port())
    env = {"PYTHONPATH": os.pathsep.join(map(str, [ROOT, LAUNCHERS / "counting"]))}
    async with AsyncExitStack() as stack:
        tool_server = await stack.enter_async_context(tools.fakes())
        server = await stack.enter_async_context(Toolweave(2, env, tools).serve(rig, workload))

        async def restart_tools() -> None:
            nonlocal tool_server
            children = set(server.process.children(recursive=True)) - set(server.tree())
            for process in [tool_server.process, *children]:
                process.kill()
            tool_server = await stack.enter_async_context(tools.fakes())

        async with Client(server.url, workload) as client:
            await _each(Crowd(client).request, (new_ticket() for _ in range(1000)))
        before = await _at_rest(server)

        async with Client(server.url, workload) as client, asyncio.TaskGroup() as group:
            crowd = Crowd(client)
            group.create_task(_each(crowd.request, (new_ticket() for _ in range(REQUESTS))))
            for share in (0.2, 0.4, 0.6, 0.8):
                while crowd.begun < share * REQUESTS:
                    await asyncio.sleep(0.01)
                if share == 0.6:
                    worker = max(server.tree()[1:], key=lambda each: sum(each.cpu_times()))
                    worker.kill()
                    killed = time.monotonic()
                else:
                    await restart_tools()
        lost = await _count_lost(server, crowd.acknowledged)
        after = await _at_rest(server)

    runs = Counter(tools.journal.read_bytes().split())
    twice = sum(count > 1 for count in runs.values())
    unexplained = sum(not 0 <= moment - killed < 5 for moment in crowd.breaks)
    bad = crowd.outcomes["malformed"] + crowd.outcomes["stalled"] + unexplained
    endings = crowd.outcomes + Counter({"cut by the kill": len(crowd.breaks) - unexplained})
    endings += Counter({"cut otherwise": unexplained})
    turns = len(crowd.acknowledged)
    rows = [
        ("tool calls that ran twice", "none", f"{twice} of {len(runs):,}", runs and not twice),
        ("acknowledged turns lost", "none", f"{lost} of {turns:,}", turns and not lost),
        (
            "how attempts ended",
            "an answer or a well-formed error",
            ", ".join(f"{count:,} {ending}" for ending, count in endings.most_common()),
            not bad and crowd.outcomes["answered"] > REQUESTS / 2,
        ),
        (
            "at rest, before → after",
            "about the same",
            ", ".join(f"{name} {before[name]} → {after[name]}" for name in before),
            all(after[name] <= before[name] * 1.2 + _SLACK[name] for name in before),
        ),
    ]
    return [Check(f"{workload.about}: {what}", want, got, bool(ok)) for what, want, got, ok in rows]


_SLACK = {"tasks": 4, "sockets": 4, "processes": 0, "MiB": 0}


async def _each(work: Callable[[T], Awaitable[None]], items: Iterable[T]) -> None:
    remaining = iter(items)

    async def take_turns() -> None:
        for item in remaining:
            await work(item)

    await asyncio.gather(*(take_turns() for _ in range(CONCURRENT)))


async def _count_lost(server: Server, histories: list[list[Json]]) -> int:
    """Continues each conversation, and counts those that were not restored."""
    lost = 0

    async def follow_up(history: list[Json]) -> None:
        nonlocal lost
        body = {"model": MODEL, "messages": [*history, client.prompt(new_ticket())]}
        async with client.session.post(client.url, json=body) as response:
            await response.read()
            lost += response.headers.get("Toolweave-Restored-Turns") != "1"

    async with Client(server.url, PLAIN) as client:
        await _each(follow_up, histories)
    return lost


async def _at_rest(server: Server) -> dict[str, int]:
    await asyncio.sleep(QUIET_SECONDS)
    tree = server.tree()
    for process in tree:
        process.send_signal(signal.SIGWINCH)
    await asyncio.sleep(0.5)
    counts = [server.log.with_name(f"{process.pid}.tasks") for process in tree]
    return {
        "tasks": sum(int(file.read_text()) for file in counts if file.exists()),
        "sockets": sum(len(process.net_connections("all")) for process in tree),
        "processes": len(server.process.children(recursive=True)) + 1,
        "MiB": round(server.memory_mib()),
    }
