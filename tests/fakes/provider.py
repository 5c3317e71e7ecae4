"""A Chat Completions provider that answers from a script and remembers what it was asked."""

import inspect
import json
from collections import deque

from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


def call(tool, arguments=None, id=None, **extra):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return {"id": id, "type": "function", "function": {"name": tool, "arguments": text}, **extra}


def step(*parts, **fields):
    """An assistant message from text and `call`s. Ids default to `call_0`, `call_1`…"""
    text = "".join(part for part in parts if isinstance(part, str))
    calls = [part for part in parts if isinstance(part, dict)]
    message = {"role": "assistant", "content": text or None, **fields}
    if calls:
        message["tool_calls"] = [c | {"id": c["id"] or f"call_{i}"} for i, c in enumerate(calls)]
    return message


def failure(status, message="It broke.", headers=None, **fields):
    return JSONResponse({"error": {"message": message, **fields}}, status, headers)


class FakeProvider:
    """Each entry of the script answers one request.

    An entry is text, a `call`, a `step`, a Starlette response, or a function (async too) from the
    request's body to one of those. When the script runs out, `otherwise` answers.
    """

    def __init__(self):
        self.url = None
        self.requests = []
        self.headers = []
        self.script = deque()
        self.otherwise = failure(418, "The fake provider's script ran out.")
        self.app = Starlette(routes=[Route("/{path:path}", self._answer, methods=["POST"])])

    def will(self, *entries):
        self.script.extend(entries)

    @property
    def messages(self):
        """What the model saw last."""
        return self.requests[-1]["messages"]

    @property
    def results(self):
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    @property
    def tool_names(self):
        return [tool[tool["type"]]["name"] for tool in self.requests[-1].get("tools", [])]

    async def _answer(self, request):
        body = await request.json()
        self.requests.append(body)
        self.headers.append(request.headers)
        entry = self.script.popleft() if self.script else self.otherwise
        if callable(entry) and not isinstance(entry, Response):
            entry = entry(body)
            entry = await entry if inspect.isawaitable(entry) else entry
        if isinstance(entry, Response):
            return entry
        message = entry if isinstance(entry, dict) and "role" in entry else step(entry)
        finish = "tool_calls" if "tool_calls" in message else "stop"
        head = {"id": "chatcmpl-fake", "created": 1, "model": body["model"]}
        if body.get("stream"):
            return StreamingResponse(_stream(head, message, finish), media_type="text/event-stream")
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return JSONResponse(
            head | {"object": "chat.completion", "choices": [choice], "usage": USAGE}
        )


async def _stream(head, message, finish):
    def chunk(**fields):
        return f"data: {json.dumps(head | {'object': 'chat.completion.chunk'} | fields)}\n\n"

    for delta in _deltas(message):
        yield chunk(choices=[{"index": 0, "delta": delta, "finish_reason": None}])
    yield chunk(choices=[{"index": 0, "delta": {}, "finish_reason": finish}])
    yield chunk(choices=[], usage=USAGE)
    yield "data: [DONE]\n\n"


def _deltas(message):
    yield {k: v for k, v in message.items() if k not in ("content", "tool_calls")}
    for piece in _halves(message["content"] or ""):
        yield {"content": piece}
    for index, whole in enumerate(message.get("tool_calls", [])):
        function = whole["function"]
        yield {"tool_calls": [whole | {"index": index, "function": function | {"arguments": ""}}]}
        for piece in _halves(function["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _halves(text):
    middle = len(text) // 2
    return [piece for piece in (text[:middle], text[middle:]) if piece]
