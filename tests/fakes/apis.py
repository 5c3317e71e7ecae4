"""Scripted providers for each API. They refuse what the real ones refuse.

A script is written as for `FakeProvider`; a step may also have a `thought`, which each API signs in
its own way. `transcript` is what the model saw last, in one form for all three.
"""

import json
import re
from collections.abc import Iterator
from functools import cache

from anthropic.types.message_create_params import MessageCreateParamsBase
from openai.types.responses.response_create_params import ResponseCreateParamsBase
from pydantic import TypeAdapter
from starlette.responses import JSONResponse, Response

from fakes.provider import FakeProvider, failure, step
from fakes.streams import sse

adapter = cache(TypeAdapter)


def events(*items, pause=0):
    framed = (
        f"event: {item['type']}\ndata: {json.dumps(item)}\n\n".encode()
        if isinstance(item, dict)
        else item
        for item in items
    )
    return sse(*framed, pause=pause)


def halves(text):
    return [piece for piece in (text[: len(text) // 2], text[len(text) // 2 :]) if piece]


def _check_form(params, body, *more):
    """`more` are fields that the API takes, although the SDK's type lacks them."""
    unknown = body.keys() - {*params.__annotations__, "stream", *more}
    assert not unknown, f"unknown fields: {unknown}"

    def drain(value):  # Pydantic checks an `Iterable` only as it is read.
        if isinstance(value, dict | list | Iterator):
            for child in value.values() if isinstance(value, dict) else value:
                drain(child)

    drain(adapter(params).validate_python(body))


class _Strict(FakeProvider):
    #: Part of every signature, so that two fakes refuse each other's.
    account = "one"

    def will(self, *entries):
        super().will(*(lambda body, entry=entry: self._checked(body, entry) for entry in entries))

    def signed(self, thought):
        return f"signed by {self.account}: {thought}"

    @property
    def transcript(self):
        return list(self.read(self.requests[-1]))

    def _checked(self, body, entry):
        try:
            self.check(body)
        except (AssertionError, ValueError) as refusal:
            self.script.appendleft(lambda body: self._checked(body, entry))
            return failure(400, str(refusal), type="invalid_request_error")
        if isinstance(entry, Response):
            return entry
        message = dict(entry if isinstance(entry, dict) and "role" in entry else step(entry))
        return self.reply(body, message, message.pop("thought", None))


class FakeChat(_Strict):
    api = "chat"

    def check(self, body):
        known = {"role", "content", "tool_calls", "tool_call_id", "cache_control", "refusal"}
        for message in body["messages"]:
            assert set(message) <= known | {"reasoning_content", "reasoning_details"}, message

    def reply(self, body, message, thought):
        if not thought:
            return message
        details = [{"type": "reasoning.encrypted", "data": self.signed(thought)}]
        return message | {"reasoning_content": thought, "reasoning_details": details}

    def read(self, body):
        for message in body["messages"]:
            role, content = message["role"], message["content"]
            yield from (("thought", each["data"]) for each in message.get("reasoning_details", ()))
            for part in _parts(content):
                is_image = part["type"] == "image_url"
                yield ("image", part["image_url"]["url"]) if is_image else (role, part["text"])
            for call in message.get("tool_calls", ()):
                yield "call", call["function"]["name"], json.loads(call["function"]["arguments"])


class FakeAnthropic(_Strict):
    api = "anthropic"

    def check(self, body):
        # The SDK's types are those of a later version of the API, which has no sampling fields.
        is_first_version = self.headers[-1]["anthropic-version"] == "2023-06-01"
        sampling = ("temperature", "top_p", "top_k") if is_first_version else ()
        _check_form(MessageCreateParamsBase, body, "context_management", *sampling)
        used, waiting = set(), []
        for message in body["messages"]:
            blocks = _parts(message["content"])
            assert blocks, "messages must have non-empty content"
            results = [block.get("tool_use_id") for block in blocks[: len(waiting)]]
            assert sorted(results, key=str) == sorted(waiting), "each tool_use needs a tool_result"
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
            assert all(re.fullmatch(r"[\w-]+", id) for id in waiting), "bad tool_use id"
            assert used.isdisjoint(waiting), "tool_use ids must be unique"
            used.update(waiting)
            for block in blocks:
                assert block.get("text", "x").strip(), "text blocks must hold more than white space"
                if block["type"] == "thinking":
                    is_valid = block["signature"] == self.signed(block["thinking"])
                    assert is_valid, "Invalid `signature` in `thinking` block"
        assert not waiting, "each tool_use needs a tool_result"

    def reply(self, body, message, thought):
        blocks = []
        if thought:
            blocks = [{"type": "thinking", "thinking": thought, "signature": self.signed(thought)}]
        if message["content"]:
            blocks.append({"type": "text", "text": message["content"]})
        for call in message.get("tool_calls", ()):
            name, given = call["function"]["name"], json.loads(call["function"]["arguments"])
            blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": given})
        reason = "tool_use" if "tool_calls" in message else "end_turn"
        return anthropic_reply(body.get("stream"), blocks, reason)

    def read(self, body):
        system = {"role": "system", "content": body.get("system")}
        for message in [system, *body["messages"]]:
            yield from self._read_blocks(message["role"], message["content"])

    def _read_blocks(self, role, content):
        for block in _parts(content):
            match block:
                case {"type": "text"}:
                    yield role, block["text"]
                case {"type": "image", "source": source}:
                    yield "image", f"data:{source['media_type']};base64,{source['data']}"
                case {"type": "thinking"}:
                    yield "thought", block["signature"]
                case {"type": "tool_use"}:
                    yield "call", block["name"], block["input"]
                case {"type": "tool_result"}:
                    yield from self._read_blocks("tool", block["content"])


def anthropic_reply(stream, blocks, stop_reason="end_turn", **stop):
    usage = {"input_tokens": 6, "cache_read_input_tokens": 4, "output_tokens": 5}
    head = {"id": "msg_fake", "type": "message", "role": "assistant", "model": "small"}
    stop = {"stop_reason": stop_reason, "stop_sequence": None} | stop
    if not stream:
        return JSONResponse(head | stop | {"content": blocks, "usage": usage})
    opened = head | {"content": [], "usage": usage | {"output_tokens": 1}}
    sent = [{"type": "message_start", "message": opened}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        start, deltas = _block_pieces(block)
        sent.append({"type": "content_block_start", "index": index, "content_block": start})
        sent += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        sent.append({"type": "content_block_stop", "index": index})
    sent.append({"type": "message_delta", "delta": stop, "usage": {"output_tokens": 5}})
    return events(*sent, {"type": "message_stop"})


def _block_pieces(block):
    match block:
        case {"type": "text", "text": text}:
            cited = [{"type": "citations_delta", "citation": c} for c in block.get("citations", ())]
            said = [{"type": "text_delta", "text": piece} for piece in halves(text)]
            return {"type": "text", "text": ""}, cited + said
        case {"type": "thinking", "thinking": text, "signature": signature}:
            said = [{"type": "thinking_delta", "thinking": piece} for piece in halves(text)]
            signed = {"type": "signature_delta", "signature": signature}
            return {"type": "thinking", "thinking": "", "signature": ""}, [*said, signed]
        case {"input": given}:
            pieces = ["", *halves(json.dumps(given) if given else "")]
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
            return block | {"input": {}}, deltas
    return block, []


class FakeResponses(_Strict):
    api = "responses"

    def check(self, body):
        # The SDK's type demands `strict`, but the API does not, and the AI SDK leaves it out.
        tools = [{"strict": None} | tool for tool in body.get("tools", ())]
        _check_form(ResponseCreateParamsBase, body | {"tools": tools}, "client_metadata")
        assert body["store"] is False and "reasoning.encrypted_content" in body["include"]
        waiting = set()
        for item in body["input"]:
            if item["type"] == "reasoning":
                is_valid = item["encrypted_content"] == self.signed(item["summary"][0]["text"])
                assert is_valid, f"The encrypted content for item {item['id']} cannot be verified."
            elif item["type"].endswith("_output"):
                assert item["call_id"] in waiting, "No tool call found for function call output."
                waiting.remove(item["call_id"])
            elif "call_id" in item:
                waiting.add(item["call_id"])
        assert not waiting, "No tool output found for function call."

    def reply(self, body, message, thought):
        items = []
        if thought:
            summary = [{"type": "summary_text", "text": thought}]
            item = {"type": "reasoning", "summary": summary}
            items.append(item | {"encrypted_content": self.signed(thought)})
        if message["content"]:
            items.append(message_item(message["content"]))
        for call in message.get("tool_calls", ()):
            items.append({"type": "function_call", "call_id": call["id"], **call["function"]})
        return responses_reply(body.get("stream"), items)

    def read(self, body):
        for item in body["input"]:
            if item["type"] == "reasoning":
                yield "thought", item["encrypted_content"]
            elif item["type"] == "function_call":
                yield "call", item["name"], json.loads(item["arguments"])
            for part in _parts(item.get("content") or item.get("output")):
                is_image, role = part["type"] == "input_image", item.get("role", "tool")
                yield ("image", part["image_url"]) if is_image else (role, part["text"])


def message_item(text, annotations=(), **fields):
    content = [{"type": "output_text", "text": text, "annotations": list(annotations)}]
    item = {"type": "message", "role": "assistant", "status": "completed", "content": content}
    return item | fields


def responses_reply(stream, items, status="completed", **fields):
    items = [{"id": f"item_{index}"} | item for index, item in enumerate(items)]
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    usage["input_tokens_details"] = {"cached_tokens": 4}
    head = {"id": "resp_fake", "object": "response", "error": None, "output": []}
    response = head | {"status": status, "output": items, "usage": usage} | fields
    if not stream:
        return JSONResponse(response)
    sent = [{"type": "response.created", "response": head | {"status": "in_progress"}}]
    for index, item in enumerate(items):
        stem, text, empty = _item_pieces(item)
        place = {"output_index": index, "item_id": item["id"]}
        sent.append({"type": "response.output_item.added", "item": item | empty, **place})
        sent += [{"type": f"response.{stem}.delta", "delta": d, **place} for d in halves(text)]
        sent.append({"type": "response.output_item.done", "item": item, **place})
    return events(*sent, {"type": f"response.{status}", "response": response})


def _item_pieces(item):
    match item:
        case {"content": [{"text": text}]}:
            return "output_text", text, {"content": []}
        case {"summary": [{"text": text}]}:
            return "reasoning_summary_text", text, {"summary": [], "encrypted_content": "partial"}
        case {"arguments": text}:
            return "function_call_arguments", text, {"arguments": ""}
        case {"input": text}:
            return "custom_tool_call_input", text, {"input": ""}
    return None, "", {}


def _parts(content):
    return (
        [{"type": "text", "text": content}]
        if content and isinstance(content, str)
        else content or []
    )


FAKES = {fake.api: fake for fake in (FakeChat, FakeResponses, FakeAnthropic)}
