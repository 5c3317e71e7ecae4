"""One model step in each provider API: as a whole reply, and as the events of a stream."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.workloads import MODEL, Json


@dataclass(frozen=True)
class Step:
    """The chunks of an answer or, with a `tool`, of that call's arguments."""

    chunks: tuple[str, ...]
    tool: str | None = None
    call_id: str = ""

    @property
    def text(self) -> str:
        return "".join(self.chunks)


def chat(step: Step) -> tuple[Json, list[Json]]:
    head = {"id": "chatcmpl-$ticket", "created": 1, "model": MODEL}
    usage = {"prompt_tokens": 30, "completion_tokens": 20, "total_tokens": 50}
    message: Json = {"role": "assistant", "content": step.text}
    deltas: list[Json] = [{"content": chunk} for chunk in step.chunks]
    if step.tool:
        function = {"name": step.tool, "arguments": step.text}
        call = {"id": step.call_id, "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [call]}
        parts = [call | {"function": function | {"arguments": ""}}]
        parts += [{"function": {"arguments": chunk}} for chunk in step.chunks]
        deltas = [{"tool_calls": [{"index": 0, **part}]} for part in parts]
    finish = "tool_calls" if step.tool else "stop"
    choices: list[Json] = [
        {"index": 0, "delta": delta, "finish_reason": None}
        for delta in [{"role": "assistant", "content": ""}, *deltas]
    ]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    chunk = head | {"object": "chat.completion.chunk"}
    events = [chunk | {"choices": [choice]} for choice in choices]
    choice = {"index": 0, "message": message, "finish_reason": finish}
    whole = head | {"object": "chat.completion", "choices": [choice], "usage": usage}
    return whole, [*events, chunk | {"choices": [], "usage": usage}]


def responses(step: Step) -> tuple[Json, list[Json]]:
    item: Json = {"id": f"item_$ticket{step.call_id}", "status": "completed"}
    place = {"item_id": item["id"], "output_index": 0}
    empty: Json
    if step.tool:
        item |= {"type": "function_call", "name": step.tool, "call_id": step.call_id}
        empty, kind, done = {"arguments": ""}, "function_call_arguments", {"arguments": step.text}
        item |= done
    else:
        part = {"type": "output_text", "text": step.text, "annotations": []}
        item |= {"type": "message", "role": "assistant", "content": [part]}
        empty, kind, done = {"content": []}, "output_text", {"text": step.text}
        place["content_index"] = 0
    usage = {"input_tokens": 30, "output_tokens": 20, "total_tokens": 50}
    head = {"id": "resp_$ticket", "object": "response", "created_at": 1, "model": MODEL}
    whole = head | {"status": "completed", "output": [item], "usage": usage}
    events: list[tuple[str, Json]] = [
        ("created", {"response": head | {"status": "in_progress", "output": []}}),
        ("output_item.added", {"output_index": 0, "item": item | empty}),
        *((f"{kind}.delta", place | {"delta": chunk}) for chunk in step.chunks),
        (f"{kind}.done", place | done),
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": whole}),
    ]
    return whole, [
        {"type": f"response.{name}", "sequence_number": number, **fields}
        for number, (name, fields) in enumerate(events)
    ]


def anthropic(step: Step) -> tuple[Json, list[Json]]:
    empty: Json = {"type": "text", "text": ""}
    block = empty | {"text": step.text}
    deltas = [{"type": "text_delta", "text": chunk} for chunk in step.chunks]
    if step.tool:
        empty = {"type": "tool_use", "id": step.call_id, "name": step.tool, "input": {}}
        block = empty | {"input": json.loads(step.text)}
        deltas = [{"type": "input_json_delta", "partial_json": chunk} for chunk in step.chunks]
    stop = {"stop_reason": "tool_use" if step.tool else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": 30, "output_tokens": 20}
    head = {"id": "msg_$ticket", "type": "message", "role": "assistant", "model": MODEL}
    return head | stop | {"content": [block], "usage": usage}, [
        {"type": "message_start", "message": head | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


BY_PATH: dict[str, Callable[[Step], tuple[Json, list[Json]]]] = {
    "/v1/chat/completions": chat,
    "/v1/responses": responses,
    "/v1/messages": anthropic,
}
