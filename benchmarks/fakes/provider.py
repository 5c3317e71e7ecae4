"""A model that does what the workload named in the prompt says, and checks what tools return."""

import asyncio
import json
import random
import re
from collections import Counter
from contextlib import suppress
from functools import lru_cache

import msgspec
from aiohttp import web

from benchmarks import content
from benchmarks.fakes import replies
from benchmarks.fakes.replies import Step
from benchmarks.fakes.sending import EVENTS, JSON, begin, flood
from benchmarks.workloads import BY_NAME, MODEL, Workload

_TICKET = re.compile(rb"\[ticket (\d+) of (\w+)\]")
_CALL_ID = re.compile(rb"call_\d+_(\d)")


class _Request(msgspec.Struct):
    """Only what the fake needs is parsed, so that it keeps ahead of any proxy."""

    stream: bool | None = False
    messages: list[msgspec.Raw] = []
    input: list[msgspec.Raw] = []
    tools: list[msgspec.Raw] | None = None


class Provider:
    def __init__(self, seen: Counter[str]) -> None:
        self._seen = seen
        self._chance = random.Random(0)

    async def models(self, _: web.Request) -> web.Response:
        return web.json_response({"object": "list", "data": [{"id": MODEL, "object": "model"}]})

    async def step(self, request: web.Request) -> web.StreamResponse:
        body = await request.read()
        asked = msgspec.json.decode(body, type=_Request)
        match = _TICKET.match(body, body.rfind(b"[ticket "))
        assert match, "every prompt names its ticket"
        ticket, workload = match[1].decode(), BY_NAME[match[2].decode()]
        self._seen.update(
            model_calls=1,
            messages=len(asked.messages or asked.input),
            tools_offered=len(asked.tools or ()),
        )
        if workload.flood in ("event", "reply"):
            return await flood(request, EVENTS if asked.stream else JSON, b'data: {"id": "')
        if workload.interpreted:
            step = _interpreted_step(workload, ticket, body)
        else:
            step = _native_step(workload, ticket, asked)
        whole, events = _encoded(request.path, step)
        pages = f"http://{request.host}/page/{workload.name}".encode()

        def filled(data: bytes) -> bytes:
            return data.replace(b"$ticket", ticket.encode()).replace(b"$pages", pages)

        if self._chance.random() < workload.drops:
            return await self._drop(request, events if asked.stream else [whole[:50]])
        if not asked.stream:
            return web.Response(body=filled(whole), content_type=JSON)
        response = await begin(request, EVENTS)
        with suppress(ConnectionError):
            if workload.pause:
                # The role and the first words go together, as they do from real providers.
                for event in [b"".join(events[:2]), *events[2:]]:
                    await response.write(filled(event))
                    await asyncio.sleep(workload.pause)
            elif request.transport:
                # One write, with each event framed as an HTTP chunk, as providers frame them.
                chunks = (b"%x\r\n%b\r\n" % (len(e), e) for e in map(filled, events))
                request.transport.write(b"".join(chunks))
        return response

    async def _drop(self, request: web.Request, pieces: list[bytes]) -> web.StreamResponse:
        """Hang up before the reply or in the middle of it."""
        response = web.StreamResponse()
        if self._chance.random() < 0.5:
            response = await begin(request, EVENTS if len(pieces) > 1 else JSON)
            await response.write(b"".join(pieces[:3]))
        if request.transport:
            request.transport.close()
        return response


def _native_step(workload: Workload, ticket: str, asked: _Request) -> Step:
    last = bytes((asked.messages or asked.input)[-1])
    answered = _CALL_ID.search(last)
    done = int(answered[1]) + 1 if answered else 0
    if done and workload.calls[done - 1].expect.replace("$ticket", ticket).encode() not in last:
        return Step((f"The result is wrong: {last[:400].decode(errors='replace')}",))
    if done == len(workload.calls):
        return Step(tuple(content.answer(workload.words)))
    call = workload.calls[done]
    # Some proxies put the server's name in front of the tool's.
    pattern = re.compile(rb'"name": ?"([\w-]*%b)"' % call.tool.encode())
    for tool in asked.tools or ():
        if offered := pattern.search(tool):
            arguments = json.dumps(call.arguments)
            return Step((arguments[:1], arguments[1:]), offered[1].decode(), f"call_$ticket_{done}")
    return Step((f"Nobody offered {call.tool}.",))


def _interpreted_step(workload: Workload, ticket: str, body: bytes) -> Step:
    (call,) = workload.calls
    has_result = call.expect.replace("$ticket", ticket).encode() in body
    if rb"{\"tool\": null}" in body:
        choice = {"tool": None} if has_result else {"tool": call.tool, "arguments": call.arguments}
        return Step((json.dumps(choice),))
    return Step(tuple(content.answer(workload.words)) if has_result else ("No result came.",))


@lru_cache(256)
def _encoded(path: str, step: Step) -> tuple[bytes, list[bytes]]:
    whole, events = replies.BY_PATH[path](step)
    encode = msgspec.json.encode
    if "type" in events[0]:
        lines = [b"event: %b\ndata: %b\n\n" % (e["type"].encode(), encode(e)) for e in events]
    else:
        lines = [b"data: %b\n\n" % encode(event) for event in events] + [b"data: [DONE]\n\n"]
    return encode(whole), lines
