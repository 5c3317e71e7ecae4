"""The official SDKs, with every reply and event checked strictly against their own types."""

import json
from dataclasses import dataclass

import anthropic
import openai
from anthropic.types import ErrorResponse, Message, RawMessageStreamEvent
from openai.types import ErrorObject
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent

from fakes.apis import adapter
from fakes.running import _TLS, client_tool, tool_result, user

_TYPES = {
    "/v1/chat/completions": (ChatCompletion, ChatCompletionChunk),
    "/v1/responses": (Response, ResponseStreamEvent),
    "/v1/messages": (Message, RawMessageStreamEvent),
}
NO_ARGUMENTS = {"type": "object", "properties": {}}


def _check(kind, value):
    adapter(kind).validate_json(json.dumps(value), strict=True)


def read_events(text):
    found = []
    for block in filter(None, text.split("\n\n")):
        fields = dict(line.split(": ", 1) for line in block.split("\n"))
        if fields["data"] != "[DONE]":
            found.append(json.loads(fields["data"]))
            assert fields.get("event") == found[-1].get("type")
    return found


def _check_blocks(events):
    """Blocks are numbered in order, and one is open at a time."""
    count, is_open = 0, False
    for event in events:
        if event["type"].startswith("content_block"):
            assert (event["index"], is_open) == (count, not event["type"].endswith("start"))
            is_open = not event["type"].endswith("stop")
            count += not is_open
    assert not is_open or events[-1]["type"] == "error"


def _check_items(events):
    """Events are numbered in order, and their pieces add up to the last event's items."""
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    if events[-1]["type"] == "response.failed":
        return
    done = {e["output_index"]: e["item"] for e in events if e["type"].endswith("output_item.done")}
    assert [done[index] for index in sorted(done)] == events[-1]["response"]["output"]
    for index, item in done.items():
        part = next(iter(item.get("content") or item.get("summary") or [item]))
        whole = next((part[k] for k in ("text", "refusal", "arguments", "input") if k in part), "")
        pieces = [e["delta"] for e in events if "delta" in e and e["output_index"] == index]
        assert "".join(pieces) == whole or item["type"] == "mcp_approval_request"


class Client:
    """A conversation, kept as an application that uses this API's SDK would keep it."""

    def __init__(self, proxy, stream=False, key="unused", model="team", **options):
        self.stream, self.model, self.history = stream, model, []
        #: The last reply's headers and raw events.
        self.headers = self.events = None
        hooks = {"event_hooks": {"response": [self._check_reply]}, "verify": _TLS}
        self.sdk = self.connect(proxy.url, hooks, api_key=key, max_retries=0, **options)

    def connect(self, url, hooks, **options):
        transport = openai.DefaultHttpxClient(**hooks)
        return openai.OpenAI(base_url=f"{url}/v1", http_client=transport, **options)

    def _check_reply(self, response):
        response.read()
        self.headers, path = response.headers, response.request.url.path
        if response.is_error:
            is_messages = path.startswith("/v1/messages")
            body = response.json()
            _check(*((ErrorResponse, body) if is_messages else (ErrorObject, body["error"])))
        elif "event-stream" in response.headers["content-type"]:
            self.events = read_events(response.text)
            for event in self.events:
                if path == "/v1/messages" and event["type"] == "error":
                    _check(ErrorResponse, event)
                elif event.keys() != {"error"} and event.get("type") != "ping":
                    _check(_TYPES[path][1], event)
            {"/v1/messages": _check_blocks, "/v1/responses": _check_items}.get(path, len)(
                self.events
            )
        elif path in _TYPES:
            _check(_TYPES[path][0], response.json())


@dataclass
class Said:
    text: str
    #: Each client-side call's id, name and arguments.
    calls: list
    output_tokens: int


class ChatClient(Client):
    thinking = {"reasoning_effort": "low"}  # noqa: RUF012
    tool = staticmethod(client_tool)

    def say(self, text, image=None, **fields):
        parts = [{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": image}}]
        return self._turn(user(parts if image else text), fields)

    def answer(self, id, text, **fields):
        return self._turn(tool_result(id, text), fields)

    def _turn(self, message, fields):
        self.history.append(message)
        fields |= {"model": self.model, "messages": self.history}
        if self.stream:
            with self.sdk.chat.completions.stream(**fields) as events:
                reply = events.get_final_completion()
        else:
            reply = self.sdk.chat.completions.create(**fields)
        self.history.append(said := reply.choices[0].message)
        calls = [
            (c.id, c.function.name, json.loads(c.function.arguments)) for c in said.tool_calls or ()
        ]
        return Said(said.content or "", calls, reply.usage and reply.usage.completion_tokens)


class ResponsesClient(Client):
    thinking = {"reasoning": {"effort": "low", "summary": "auto"}}  # noqa: RUF012

    @staticmethod
    def tool(name):
        return {"type": "function", "name": name, "parameters": NO_ARGUMENTS, "strict": False}

    def create(self, input="Hello", **fields):
        fields = {"model": self.model, "input": input} | fields
        if not self.stream:
            return self.sdk.responses.create(**fields)
        with self.sdk.responses.stream(**fields) as events:
            *_, last = events
            return last.response

    def say(self, text, image=None, **fields):
        picture = {"type": "input_image", "image_url": image, "detail": "auto"}
        return self._turn(
            user([{"type": "input_text", "text": text}, picture] if image else text), fields
        )

    def answer(self, id, text, **fields):
        return self._turn({"type": "function_call_output", "call_id": id, "output": text}, fields)

    def _turn(self, item, fields):
        self.history.append(item)
        reply = self.create(self.history, store=False, **fields)
        self.history += reply.output
        asked = (item for item in reply.output if item.type == "function_call")
        calls = [(call.call_id, call.name, json.loads(call.arguments)) for call in asked]
        return Said(reply.output_text, calls, reply.usage.output_tokens)


class MessagesClient(Client):
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 1024}}  # noqa: RUF012

    @staticmethod
    def tool(name):
        return {"name": name, "input_schema": NO_ARGUMENTS}

    def connect(self, url, hooks, **options):
        transport = anthropic.DefaultHttpxClient(**hooks)
        return anthropic.Anthropic(base_url=url, http_client=transport, **options)

    def create(self, messages="Hello", **fields):
        messages = [user(messages)] if isinstance(messages, str) else messages
        fields = {"model": self.model, "messages": messages, "max_tokens": 2000} | fields
        if not self.stream:
            return self.sdk.messages.create(**fields)
        with self.sdk.messages.stream(**fields) as events:
            return events.get_final_message()

    def say(self, text, image=None, **fields):
        if not image:
            return self._turn(text, fields)
        source = {"type": "base64", "media_type": "image/png", "data": image.partition(",")[2]}
        blocks = [{"type": "text", "text": text}, {"type": "image", "source": source}]
        return self._turn(blocks, fields)

    def answer(self, id, text, **fields):
        return self._turn([{"type": "tool_result", "tool_use_id": id, "content": text}], fields)

    def _turn(self, content, fields):
        self.history.append(user(content))
        reply = self.create(self.history, **fields)
        self.history.append({"role": "assistant", "content": reply.content})
        text = "".join(block.text for block in reply.content if block.type == "text")
        calls = [(b.id, b.name, b.input) for b in reply.content if b.type == "tool_use"]
        return Said(text, calls, reply.usage.output_tokens)


CLIENTS = {"chat": ChatClient, "responses": ResponsesClient, "messages": MessagesClient}
API_ERRORS = (openai.APIError, anthropic.APIError)
