"""Assembles a Messages reply, streamed or whole."""

from typing import Literal

import msgspec

from connectors.json import Json, decode, dumps
from connectors.model import Step
from connectors.models.anthropic import forms
from connectors.models.assembler import Assembler
from connectors.models.crossing import ANTHROPIC_STATE
from connectors.models.upstream import Upstream

_PLAIN_REASONS = frozenset(forms.STOP_REASONS.values())
#: A delta's type → its field, which is its block's too.
_GROWING = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


class _Text(msgspec.Struct, gc=False):
    type: Literal["text_delta"]
    text: str


class _TextEvent(msgspec.Struct, gc=False):
    index: int
    delta: _Text


_decode_text = msgspec.json.Decoder(_TextEvent).decode


class MessagesReply(Assembler):
    def __init__(self, upstream: Upstream, shows_layout: bool) -> None:
        """With `shows_layout`, the client is told where each text block ends, for citations."""
        super().__init__(upstream)
        self._shows_layout = shows_layout
        self._blocks: list[Json] = []
        #: By index: each block that has not ended, and the pieces of its fields so far.
        self._open: dict[int, tuple[Json, dict[str, list[str]]]] = {}
        self._usage: Json = {}
        self._extra: Json = {}

    def take_text(self, data: bytes) -> str:
        event = _decode_text(data)
        if (opened := self._open.get(event.index)) is None:
            raise ValueError
        opened[1]["text"].append(event.delta.text)
        self.say(event.delta.text)
        return event.delta.text

    def take(self, event: Json) -> None:
        match event["type"]:
            case "content_block_delta":
                self._grow(event["index"], event["delta"])
            case "content_block_start":
                self._begin(event["index"], event["content_block"])
            case "content_block_stop" if event["index"] in self._open:
                self._end(event["index"])
            case "message_start":
                self._note(event["message"])
            case "message_delta":
                self._note(event | event["delta"])
            case "message_stop":
                self.done = True
            case "message":
                self._take_whole(event)

    def complete_step(self, step: Step) -> None:
        step.usage = forms.chat_usage(self._usage) if self._usage else None
        step.extra = self._extra
        if self.has_state:
            step.message[ANTHROPIC_STATE] = forms.layout_of(self._blocks)

    def _take_whole(self, message: Json) -> None:
        blocks = message["content"]
        was_cut = forms.FINISH_REASONS.get(message.get("stop_reason") or "") == "length"
        for index, block in enumerate(blocks):
            if was_cut and block["type"] == "tool_use" and block is blocks[-1]:
                # The API closes the object of a call that was cut off. It must not run.
                block["input"] = dumps(block.get("input") or {})[:-1]
            self._begin(index, block)
            self._end(index)
        self._note(message | {"stop_reason": message.get("stop_reason") or "end_turn"})

    def _begin(self, index: int, block: Json) -> None:
        self._blocks.append(block)
        self._open[index] = (block, {"text": []})
        if block["type"] == "tool_use":
            id = str(block.get("id") or "")
            self.calls.add(index, id, block["name"], block.get("input"), separate=True)
        elif block["type"] == "text":
            self.say(block.get("text") or "")
        else:
            self.has_state = True
            if block["type"] == "thinking":
                self.say(block.get("thinking") or "", "reasoning_content")

    def _grow(self, index: int, delta: Json) -> None:
        block, pieces = self._open[index]
        if field := _GROWING.get(delta["type"]):
            pieces.setdefault(field, []).append(delta[field])
            if field != "signature":
                self.say(delta[field], "content" if field == "text" else "reasoning_content")
        elif delta["type"] == "citations_delta":
            block["citations"] = block.get("citations") or []
            block["citations"].append(delta["citation"])
        elif delta["type"] != "input_json_delta":
            block |= {name: value for name, value in delta.items() if name != "type"}
        elif block["type"] == "tool_use":
            self.calls.add(index, arguments=delta["partial_json"])
        else:
            pieces.setdefault("input", []).append(delta["partial_json"])

    def _end(self, index: int) -> None:
        block, pieces = self._open.pop(index)
        for field, run in pieces.items():
            if joined := "".join(run):
                block[field] = (
                    decode(joined) if field == "input" else (block.get(field) or "") + joined
                )
        if block["type"] == "thinking":
            block.setdefault("signature", "")
        is_plain = block["type"] == "text" and not block.get("citations")
        if block["type"] != "tool_use" and (self._shows_layout or not is_plain):
            self.has_state |= not is_plain
            self.show({ANTHROPIC_STATE: forms.layout_of([block])})

    def _note(self, message: Json) -> None:
        self._usage |= {k: v for k, v in (message.get("usage") or {}).items() if v}
        self._extra |= {name: message[name] for name in forms.EXTRA_FIELDS if message.get(name)}
        if reason := message.get("stop_reason"):
            for index in list(self._open):
                self._end(index)
            self.finish_reason = forms.FINISH_REASONS.get(reason, "stop")
            if reason not in _PLAIN_REASONS:
                self._extra["stop_reason"] = reason
