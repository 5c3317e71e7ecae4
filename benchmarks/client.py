"""Sends a workload's requests, and checks every reply."""

import asyncio
import itertools
import json
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Self

import aiohttp
from msgspec.json import encode

from benchmarks import content
from benchmarks.processes import BenchmarkError
from benchmarks.workloads import KEY, MODEL, Json, Workload

_PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "messages": "/v1/messages",
    "mcp": f"/mcp/{MODEL}",
}
_MCP_VERSION = "2026-07-28"
_tickets = itertools.count(100_000_000)


def new_ticket() -> str:
    return str(next(_tickets))


def prompt(workload: Workload, ticket: str) -> Json:
    text = f"Where is my order? It was due on Monday. [ticket {ticket} of {workload.name}]"
    return {"role": "user", "content": text}


class Client:
    def __init__(self, url: str, workload: Workload, headers: dict[str, str] | None = None) -> None:
        self.url = url + _PATHS[workload.face]
        self.workload = workload
        self.headers = _headers(workload) | (headers or {})
        self._history = _history(workload.history)
        self._turns = 0
        self._template = encode(self._body())

    async def __aenter__(self) -> Self:
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=4)
        timeout = aiohttp.ClientTimeout(total=120)
        self.session = aiohttp.ClientSession(
            connector=connector, headers=self.headers, timeout=timeout
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.session.close()

    def _body(self) -> Json:
        workload = self.workload
        if workload.face == "mcp":
            return _mcp_call(workload)
        messages = "input" if workload.face == "responses" else "messages"
        body: Json = {"model": MODEL, messages: [*self._history, prompt(workload, "$ticket")]}
        if workload.face == "messages":
            body["max_tokens"] = 1024
        if workload.stream:
            body["stream"] = True
        return body | workload.fields

    def data(self, ticket: str) -> bytes:
        return self._template.replace(b"$ticket", ticket.encode())

    async def ask(self, ticket: str) -> bytes:
        """One request, with the checks that are cheap enough to make under load."""
        async with self.session.post(self.url, data=self.data(ticket)) as response:
            reply = await response.read()
        proof = "receipt" if self.workload.face == "mcp" else "answer"
        if response.status != 200 or f"{proof}-{ticket}".encode() not in reply:
            raise BenchmarkError(f"a wrong reply, with status {response.status}: {reply[-900:]!r}")
        restored = int(response.headers.get("Toolweave-Restored-Turns", 0))
        if restored != self._turns:
            raise BenchmarkError(f"{restored} turns of {self._turns} were restored")
        return reply

    async def prepare(self) -> None:
        """Holds the conversation that later requests continue, and reads one reply in full."""
        for _ in range(10):  # A proxy may be ready before it has listed its tools.
            with suppress(BenchmarkError):
                await self.ask(new_ticket())
                break
            await asyncio.sleep(0.3)
        for _ in range(self.workload.restored):
            ticket = new_ticket()
            reply = json.loads(await self.ask(ticket))
            self._history += [prompt(self.workload, ticket), reply["choices"][0]["message"]]
            self._template = encode(self._body())
            self._turns += 1
        ticket = new_ticket()
        text = text_of(await self.ask(ticket))
        if text != expected_text(self.workload, ticket):
            raise BenchmarkError(f"the answer was changed: {text[:900]!r}")

    async def load(self, connections: int, seconds: float) -> list[float]:
        """Keeps each connection busy, and lets every request finish. Gives their latencies."""
        latencies: list[float] = []
        deadline = time.perf_counter() + seconds

        async def keep_busy() -> None:
            while (began := time.perf_counter()) < deadline:
                await self.ask(new_ticket())
                latencies.append(time.perf_counter() - began)

        outcomes = await asyncio.gather(
            *(keep_busy() for _ in range(connections)), return_exceptions=True
        )
        for error in filter(None, outcomes):
            raise BenchmarkError(str(error) or repr(error)) from error
        return latencies


def expected_text(workload: Workload, ticket: str) -> str:
    if workload.face == "mcp":
        return content.result(workload.result_bytes).replace("$ticket", ticket)
    return "".join(content.answer(workload.words)).replace("$ticket", ticket)


def events_of(reply: bytes) -> list[Json]:
    """The events of a stream, or a whole reply as the only one."""
    if reply.startswith(b"{"):
        return [json.loads(reply)]
    lines = [line[5:].strip() for line in reply.splitlines() if line.startswith(b"data:")]
    return [json.loads(line) for line in lines if line != b"[DONE]"]


def text_of(reply: bytes) -> str:
    return "".join(text for event in events_of(reply) for text in _texts(event))


def _texts(event: Json) -> Iterator[str]:
    match event:
        case {"choices": [{"delta": {"content": str(text)}} | {"message": {"content": str(text)}}]}:
            yield text
        case {"type": "response.output_text.delta", "delta": text} | {"delta": {"text": text}}:
            yield text
        case {"output": items}:
            for item in items:
                yield from _texts(item)
        case {"content": list(parts)} | {"result": {"content": list(parts)}}:
            yield from (part.get("text", "") for part in parts)


def _headers(workload: Workload) -> dict[str, str]:
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
    if workload.face != "mcp":
        return headers | {"x-stainless-retry-count": "0", "anthropic-version": "2023-06-01"}
    return headers | {
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": _MCP_VERSION,
        "Mcp-Method": "tools/call",
        "Mcp-Name": workload.calls[0].tool,
    }


def _history(messages: int) -> list[Json]:
    """Each message holds the ticket, so that no two requests share a history."""
    roles = itertools.cycle(["user", "assistant"])
    return [
        {"role": next(roles), "content": f"$ticket: {content.prose(2000, seed)}"}
        for seed in range(messages)
    ]


def _mcp_call(workload: Workload) -> Json:
    meta = {
        "io.modelcontextprotocol/protocolVersion": _MCP_VERSION,
        "io.modelcontextprotocol/clientInfo": {"name": "benchmark", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    (call,) = workload.calls
    params = {"name": call.tool, "arguments": call.arguments, "_meta": meta}
    return {"jsonrpc": "2.0", "id": "$ticket", "method": "tools/call", "params": params}
