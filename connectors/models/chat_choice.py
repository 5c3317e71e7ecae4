"""Assembles one choice of a Chat Completions reply from its deltas."""

from typing import Any

from connectors.json import Json
from connectors.model import CallDelta, Delta, ModelEvent, Step, text_of
from connectors.models.calls import Calls
from connectors.models.fragments import merge, merge_blocks
from connectors.toolset import Call

_ASSEMBLED = frozenset(("role", "content", "tool_calls", "index"))
_CALL_FIELDS = frozenset(("index", "id", "type", "function", "custom"))
#: Fields that clients keep, so they are no reason to store a turn.
_STANDARD = frozenset(("refusal", "annotations", "audio", "function_call", "name"))


class Choice:
    def __init__(self, index: int) -> None:
        self.index = index
        #: What has arrived since the last flush.
        self.new_text: list[str] = []
        self._new_fields: list[Json] = []
        self._new_logprobs: list[Json] = []
        self._deltas: list[Delta] = []
        self._blocks: list[Json] | None = None
        self._calls: Calls | None = None
        self._has_state = False
        self._whole = False
        self.finish_reason: str | None = None

    def add(self, delta: Json, logprobs: Json | None, *, whole: bool) -> None:
        content = delta.get("content")
        if content and isinstance(content, list) and self._blocks is None:
            before = "".join([sent.text for sent in self._deltas] + self.new_text)
            self._blocks = [{"type": "text", "text": before}] if before else []
        self._whole |= whole
        if content:
            self._add_content(content)
        for fragment in delta.get("tool_calls") or ():
            self._add_call(fragment, whole)
        if fields := {k: v for k, v in delta.items() if v and k not in _ASSEMBLED}:
            self._new_fields.append(fields)
        if logprobs:
            self._new_logprobs.append({**logprobs})

    @property
    def is_empty(self) -> bool:
        return not (self._deltas or any(self.new_text) or self._calls)

    @property
    def takes_plain_text(self) -> bool:
        return self._blocks is None

    def flush(self) -> list[ModelEvent]:
        events: list[ModelEvent] = []
        text = "".join(self.new_text)
        self.new_text.clear()
        if text or self._new_fields or self._new_logprobs:
            fields, logprobs = merge(self._new_fields), merge(self._new_logprobs)
            self._new_fields, self._new_logprobs = [], []
            self._deltas.append(Delta(text, fields or None, logprobs or None, self.index))
            events.append(self._deltas[-1])
            self._has_state |= not _STANDARD.issuperset(fields)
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
        if self._blocks:
            message["content"] = self._blocks if self._whole else merge_blocks(self._blocks)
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
        if isinstance(content, list):
            blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in content]
            self._has_state |= any(block.get("type") != "text" for block in blocks)
            self.new_text.append(text_of([b for b in blocks if b.get("type") == "text"]))
        elif isinstance(content, str):
            blocks = [{"type": "text", "text": content}]
            self.new_text.append(content)
        else:
            raise TypeError("content is neither text nor blocks")
        if self._blocks is not None:
            self._blocks += blocks

    def _add_call(self, fragment: Json, whole: bool) -> None:
        self._calls = self._calls or Calls()
        kind = "custom" if fragment.get("custom") else "function"
        body = fragment.get(kind) or {}
        state = {k: v for k, v in fragment.items() if v and k not in _CALL_FIELDS}
        self._has_state |= bool(state)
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
