"""Assembles one choice of a Chat Completions reply from its deltas."""

from typing import Any

from connectors.json import Json
from connectors.model import CallDelta, Delta, ModelEvent, Step, text_of
from connectors.models.calls import Calls
from connectors.models.fragments import merge, merge_blocks
from connectors.toolset import Call

_CALL_FIELDS = frozenset(("index", "id", "type", "function", "custom"))
#: Fields that clients keep, so they are no reason to store a turn.
_STANDARD = frozenset(("refusal", "annotations", "audio", "function_call", "name"))


class Choice:
    def __init__(self, index: int, *, late_state: bool) -> None:
        self.index = index
        self._late_state = late_state
        #: What has arrived since the last flush.
        self.new_text: list[str] = []
        self._new_fields: list[Json] = []
        self._new_logprobs: list[Json] = []
        self._deltas: list[Delta] = []
        #: The content, once any of it has come as a list.
        self.blocks: list[Json] = []
        self._calls: Calls | None = None
        self._has_state = False
        self._whole = False
        self.finish_reason: str | None = None

    def add(self, delta: Json, logprobs: Json | None = None, *, whole: bool = False) -> None:
        self._whole |= whole
        fields = {}
        for name, value in delta.items():
            if not value or name in ("role", "index"):
                continue
            if name == "content":
                self._add_content(value)
            elif name == "tool_calls":
                self.finish_reason = None  # One that came before does not vouch for these.
                for fragment in filter(None, value):
                    self._add_call(fragment, whole)
            else:
                fields[name] = value
                self._has_state |= name not in _STANDARD
        if fields:
            self._new_fields.append(fields)
        if logprobs:
            self._new_logprobs.append({**logprobs})

    @property
    def is_empty(self) -> bool:
        return not (self._deltas or any(self.new_text) or self._calls)

    def flush(self) -> list[ModelEvent]:
        delta = Delta("".join(self.new_text), None, None, self.index)
        self.new_text.clear()
        if self._new_fields:
            delta.fields, self._new_fields = merge(self._new_fields), []
        if self._new_logprobs:
            delta.logprobs, self._new_logprobs = merge(self._new_logprobs), []
        events: list[ModelEvent] = []
        if delta.text or delta.fields or delta.logprobs:
            self._deltas.append(delta)
            events.append(delta)
        if self._calls:
            events += self._call_deltas(self._calls.news())
        return events

    def finish(self) -> tuple[list[ModelEvent], Step]:
        events = self.flush()
        reason = self.finish_reason or "stop"
        text = "".join([delta.text for delta in self._deltas])
        fields = merge([delta.fields for delta in self._deltas if delta.fields])
        logprobs = merge([delta.logprobs for delta in self._deltas if delta.logprobs])
        message = {"role": "assistant", "content": text, **fields}
        message.pop("annotations", None)
        if isinstance(fields.get("audio"), dict):
            message["audio"] = {"id": fields["audio"].get("id")}
        if self.blocks:
            message["content"] = self.blocks if self._whole else merge_blocks(self.blocks)
        calls = []
        if self._calls:
            events += self._call_deltas(self._calls.finish(cut_off=reason == "length"))
            if calls := self._calls.whole():
                message["content"] = message["content"] or None
                message["tool_calls"] = self._calls.for_replay()
                reason = "tool_calls" if reason == "stop" else reason
        step = Step(message, text, calls, reason, None, self._has_state, fields, logprobs or None)
        return events, step

    def _add_content(self, content: Any) -> None:
        if isinstance(content, str):
            self.new_text.append(content)
            if self.blocks:
                self.blocks.append(_text_block(content))
            return
        listed = content if isinstance(content, list) else [content]
        blocks = [_text_block(each) if isinstance(each, str) else {**each} for each in listed]
        if not self.blocks and (before := "".join([d.text for d in self._deltas] + self.new_text)):
            self.blocks.append(_text_block(before))
        self.blocks += blocks
        texts = [block for block in blocks if block.get("type") == "text"]
        self.new_text.append(text_of(texts))
        self._has_state |= len(texts) < len(blocks)

    def _add_call(self, fragment: Json, whole: bool) -> None:
        self._calls = self._calls or Calls()
        kind = "custom" if fragment.get("custom") else "function"
        body = fragment.get(kind) or {}
        state = {k: v for k, v in fragment.items() if v and k not in _CALL_FIELDS}
        self._has_state |= bool(state) or self._late_state
        self._calls.add(
            fragment.get("index"),
            None if fragment.get("id") is None else str(fragment["id"]),
            body.get("name") or "",
            body.get("input" if kind == "custom" else "arguments"),
            type=kind,
            state=state,
            separate=whole,
        )

    def _call_deltas(self, news: list[tuple[int, Call]]) -> list[CallDelta]:
        return [CallDelta(place, call, self._has_state, self.index) for place, call in news]


def _text_block(text: str) -> Json:
    return {"type": "text", "text": text}
