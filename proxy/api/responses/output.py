"""The items of one response as they grow, and the events that tell a stream about them."""

from dataclasses import dataclass, field

from connectors.json import Json, decode, dumps
from connectors.model import CallDelta, Delta, text_of
from connectors.models.crossing import RESPONSES_STATE, state_of
from connectors.models.responses import forms
from connectors.toolset import Call
from proxy.api.responses.items import APPROVAL_PREFIX
from proxy.api.thoughts import Thought
from proxy.api.translation import named_event
from proxy.core.events import ServerCall
from proxy.core.gateway import APPROVAL_TOOL
from proxy.core.ids import reply_id
from proxy.core.turn import Turn

#: By the type of what grows: the stem of its events, and the field that holds it.
_GROWING = {
    "output_text": ("response.output_text", "text"),
    "refusal": ("response.refusal", "refusal"),
    "summary_text": ("response.reasoning_summary_text", "text"),
    "function_call": ("response.function_call_arguments", "arguments"),
    "custom_tool_call": ("response.custom_tool_call_input", "input"),
    "mcp_call": ("response.mcp_call_arguments", "arguments"),
}


@dataclass(slots=True)
class _Open:
    item: Json
    #: What its events say to point at it, and then at its part.
    place: Json
    #: What grows: the item's one part, or the item itself.
    part: Json
    pieces: list[str] = field(default_factory=list)


class Output:
    def __init__(self, turn: Turn, namespaced: dict[str, Json]) -> None:
        self.items: list[Json] = []
        self._turn = turn
        self._namespaced = namespaced
        self._events: list[bytes] | None = [] if turn.loop.stream else None
        self._sequence = 0
        #: The message or reasoning item that is being written. Any other item ends it.
        self._writing: _Open | None = None
        self._thought = Thought()
        self._calls: dict[int, _Open] = {}
        self._running: dict[int, _Open] = {}
        self._has_answer = False

    def emit(self, kind: str, fields: Json) -> None:
        if self._events is not None:
            event = {"type": kind, "sequence_number": self._sequence, **fields}
            self._events.append(named_event(event))
            self._sequence += 1

    def take_events(self) -> bytes:
        data, self._events = b"".join(self._events or ()), []
        return data

    def add_delta(self, delta: Delta) -> None:
        fields = delta.fields or {}
        if RESPONSES_STATE in fields:
            for item in state_of(fields, RESPONSES_STATE):
                self._add_provider_item(item)
        elif fields and Thought.is_in(fields):
            self._think(fields)
        if delta.text or delta.logprobs:
            message = self._message("output_text")
            logprobs = _logprobs(delta.logprobs.get("content")) if delta.logprobs else []
            message.part["logprobs"] += logprobs
            self._grow(message, delta.text, logprobs=logprobs)
        if fields:
            for annotation in state_of(fields, "annotations"):
                self._annotate(forms.flattened(annotation))
            if refusal := text_of(fields.get("refusal")):
                self._grow(self._message("refusal"), refusal)

    def add_call(self, piece: CallDelta) -> None:
        call, self._has_answer = piece.call, True
        if call.name == APPROVAL_TOOL and call.name not in self._turn.loop.client_tools.names:
            self._done(self._begin(self._approval_request(call)))
            return
        if piece.index not in self._calls:
            item = forms.call_item(Call(call.id, call.name, "", call.type))
            item |= self._namespaced.get(call.name, {})
            prefix = "fc_" if call.type == "function" else "ctc_"
            self._calls[piece.index] = self._begin(self._head(prefix) | item)
        self._grow(self._calls[piece.index], call.arguments)

    def add_server_call(self, event: ServerCall) -> None:
        call = event.call
        if (running := self._running.pop(id(call), None)) is None:
            label = event.source or "unknown"
            item = {"type": "mcp_call", "server_label": label, "name": call.name, "arguments": ""}
            asked = (a.id for a in self._turn.restored.approvals if a.call is call)
            outcome = {"approval_request_id": next(map(_approval_id, asked), None), "output": None}
            running = self._begin(self._head("mcp_") | item | outcome | {"error": None})
            self.emit("response.mcp_call.in_progress", running.place)
            self._grow(running, call.arguments)
            self._grown(running)
        if event.result is None:
            self._running[id(call)] = running
            return
        if event.result.is_error:
            content = [{"type": "text", "text": event.output}]
            running.item["error"] = {"type": "mcp_tool_execution_error", "content": content}
        else:
            running.item["output"] = event.output
        self.emit(f"response.mcp_call.{event.state.lower()}", running.place)
        self._done(running, event.state.lower())

    def finish(self, status: str) -> None:
        if not self._has_answer:
            self._message("output_text")
        self._end_writing(status)
        for index, call in self._calls.items():
            self._grown(call)
            self._done(call, status if index == len(self._calls) - 1 else "completed")

    def _head(self, prefix: str) -> Json:
        """Each id holds the turn's, so any one item that comes back restores the hidden steps."""
        id = f"{reply_id(prefix, self._turn.id)}{len(self.items):x}"
        return {"id": id, "status": "in_progress"}

    def _begin(self, item: Json) -> _Open:
        self._end_writing()
        index = len(self.items)
        self.items.append(item)
        self.emit("response.output_item.added", {"output_index": index, "item": item})
        return _Open(item, {"item_id": item.get("id"), "output_index": index}, item)

    def _grow(self, growing: _Open, piece: str, **more: object) -> None:
        growing.pieces.append(piece)
        if self._events is not None:
            stem = _GROWING[growing.part["type"]][0]
            self.emit(f"{stem}.delta", {**growing.place, "delta": piece, **more})

    def _grown(self, growing: _Open) -> None:
        part = growing.part
        stem, name = _GROWING[part["type"]]
        part[name] = "".join(growing.pieces)
        if self._events is not None:
            told = {key: part[key] for key in (name, "name", "logprobs") if key in part}
            self.emit(f"{stem}.done", growing.place | told)

    def _done(self, ended: _Open, status: str = "completed") -> None:
        if ended.item.get("status") == "in_progress":
            ended.item["status"] = status
        index = ended.place["output_index"]
        self.emit("response.output_item.done", {"output_index": index, "item": ended.item})

    def _message(self, kind: str) -> _Open:
        if self._writing and self._writing.part["type"] == kind:
            return self._writing
        item: Json = self._head("msg_") | {"type": "message", "role": "assistant", "content": []}
        self._writing = message = self._begin(item)
        self._has_answer = True
        empty = {"text": "", "annotations": [], "logprobs": []}
        message.part = {"type": kind, **({"refusal": ""} if kind == "refusal" else empty)}
        message.place["content_index"] = 0
        item["content"].append(message.part)
        self.emit("response.content_part.added", message.place | {"part": message.part})
        return message

    def _annotate(self, annotation: Json) -> None:
        message = self._message("output_text")
        told = {"annotation": annotation, "annotation_index": len(message.part["annotations"])}
        message.part["annotations"].append(annotation)
        self.emit("response.output_text.annotation.added", message.place | told)

    def _think(self, fields: Json) -> None:
        reasoning = self._writing
        if not reasoning or reasoning.item["type"] != "reasoning":
            item = {"id": self._head("rs_")["id"], "type": "reasoning", "summary": []}
            self._writing = reasoning = self._begin(item)
        if piece := self._thought.add(fields):
            if not reasoning.pieces:
                reasoning.part = {"type": "summary_text", "text": ""}
                reasoning.place["summary_index"] = 0
                reasoning.item["summary"].append(reasoning.part)
                told = reasoning.place | {"part": reasoning.part}
                self.emit("response.reasoning_summary_part.added", told)
            self._grow(reasoning, piece)

    def _add_provider_item(self, item: Json) -> None:
        """A finished item from a provider of this API. Its text may have been sent already."""
        if item["type"] != "reasoning":
            self._done(self._begin(dict(item)))
            return
        text = "" if any(self._thought.pieces) else forms.reasoning_text(item)
        self._think({"reasoning_content": text, RESPONSES_STATE: [item]})
        self._end_writing()

    def _end_writing(self, status: str = "completed") -> None:
        ended, self._writing = self._writing, None
        if ended is None:
            return
        is_reasoning = ended.item["type"] == "reasoning"
        if is_reasoning:
            ended.item["encrypted_content"] = self._thought.sealed(self._turn.id)
            self._thought = Thought()
        if ended.part is not ended.item:
            self._grown(ended)
            kind = "reasoning_summary_part" if is_reasoning else "content_part"
            self.emit(f"response.{kind}.done", ended.place | {"part": ended.part})
        self._done(ended, status)

    def _approval_request(self, call: Call) -> Json:
        asked = decode(call.arguments)
        tool = self._turn.loop.tools.toolset.find(asked["tool"])
        return {
            "id": _approval_id(call.id),
            "type": "mcp_approval_request",
            "server_label": tool.source if tool else "unknown",
            "name": asked["tool"],
            "arguments": dumps(asked["arguments"]),
        }


def _approval_id(call_id: str) -> str:
    return APPROVAL_PREFIX + call_id.removeprefix("call_")


def _logprobs(entries: object) -> list[Json]:
    """Chat may leave out what this API requires."""
    return [e | {"top_logprobs": _tokens(e.get("top_logprobs"))} for e in _tokens(entries)]


def _tokens(entries: object) -> list[Json]:
    listed = entries if type(entries) is list else ()
    return [each | {"bytes": each.get("bytes") or []} for each in listed if type(each) is dict]
