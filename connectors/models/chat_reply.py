"""Assembles a Chat Completions reply. A whole reply is read as a stream of one chunk."""

from typing import Any, Literal

import msgspec

from connectors.http import TooLargeError
from connectors.json import Json, decode, encode
from connectors.model import CallDelta, Delta, ModelEvent, Step, text_of
from connectors.models.calls import Calls
from connectors.models.errors import Failures
from connectors.models.fragments import merge, merge_blocks
from connectors.toolset import Call

_ENVELOPE = frozenset(("id", "object", "created", "model", "choices", "usage", "obfuscation"))
_ASSEMBLED = frozenset(("role", "content", "tool_calls", "index"))
_CALL_FIELDS = frozenset(("index", "id", "type", "function", "custom"))
#: Fields that clients keep, so they are no reason to store a turn.
_STANDARD = frozenset(("refusal", "annotations", "audio", "function_call", "name"))
_FINISH_REASONS = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), "length"),
    **dict.fromkeys(("content_filter", "safety", "recitation", "refusal"), "content_filter"),
    **dict.fromkeys(("prohibited_content", "blocklist", "spii", "sensitive"), "content_filter"),
    **dict.fromkeys(("error", "network_error", "insufficient_system_resource"), "error"),
    **dict.fromkeys(("abort", "malformed_function_call"), "error"),
}
#: What a chunk counts for beside its content, so that an endless run of empty ones ends too.
_CHUNK_BYTES = 16


class _Text(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    content: str
    role: str | None = None
    refusal: None = None
    tool_calls: None = None
    reasoning: None = None
    reasoning_content: None = None


class _TextChoice(msgspec.Struct, gc=False):
    delta: _Text
    index: Literal[0] = 0
    finish_reason: None = None
    logprobs: None = None
    error: None = None


class _TextChunk(msgspec.Struct, gc=False):
    """Nearly every chunk is text and nothing more. Those that are not fail to decode as this."""

    choices: tuple[_TextChoice]
    usage: None = None
    error: None = None


_decode_text_chunk = msgspec.json.Decoder(_TextChunk).decode


class _Choice:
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
        self.finish_reason: str | None = None

    def add(self, delta: Json, logprobs: Json | None, *, whole: bool) -> None:
        content = delta.get("content")
        if isinstance(content, list) and self._blocks is None:
            before = "".join([sent.text for sent in self._deltas] + self.new_text)
            self._blocks = [{"type": "text", "text": before}] if before else []
        if content:
            self._add_content(content)
        for fragment in delta.get("tool_calls") or ():
            self._add_call(fragment, whole)
        if fields := {k: v for k, v in delta.items() if v and k not in _ASSEMBLED}:
            self._new_fields.append(fields)
        if logprobs:
            self._new_logprobs.append(logprobs)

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
        if "audio" in message:
            message["audio"] = {"id": fields["audio"].get("id")}
        if self._blocks:
            message["content"] = merge_blocks(self._blocks)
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
        else:
            blocks = [{"type": "text", "text": content}]
            self.new_text.append(content)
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
            str(fragment.get("id") or ""),
            body.get("name") or "",
            body.get("input" if kind == "custom" else "arguments"),
            type=kind,
            state=state,
            separate=whole,
        )

    def _call_deltas(self, news: list[tuple[int, Call]]) -> list[CallDelta]:
        return [CallDelta(place, call, self._has_state, self.index) for place, call in news]


class ChatReply:
    """Takes chunks through `feed`, hands on what is new through `flush`, and ends with `finish`."""

    def __init__(self, failures: Failures, max_bytes: int) -> None:
        self._failures = failures
        self._max_bytes = max_bytes
        self._size = 0
        self._choices: dict[int, _Choice] = {}
        self._usage: Json | None = None
        self._extra: Json = {}
        #: Whether the provider has said that nothing more is coming.
        self.done = False

    @property
    def complete(self) -> bool:
        choices = self._choices.values()
        return bool(choices) and (self.done or all(choice.finish_reason for choice in choices))

    def feed(self, batch: list[bytes]) -> None:
        plain = self._plain_text()
        size = self._size + _CHUNK_BYTES * len(batch)
        for data in batch:
            if plain is not None:
                try:
                    text = _decode_text_chunk(data).choices[0].delta.content
                except (ValueError, RecursionError):
                    pass
                else:
                    plain.append(text)
                    size += len(text)
                    continue
            if data == b"[DONE]":
                self.done = True
                break
            size += self._add(data)
            plain = self._plain_text()
        self._size = size
        if size > self._max_bytes:
            raise TooLargeError(self._max_bytes)

    def flush(self) -> list[ModelEvent]:
        return [event for choice in self._choices.values() for event in choice.flush()]

    def finish(self) -> tuple[list[ModelEvent], Step]:
        """The last deltas, and the step."""
        if not self.complete:
            what = "its reply was cut short" if self._choices else "its reply held no answer"
            raise self._failures.broken(what)
        ends = [self._choices[index].finish() for index in sorted(self._choices)]
        step, *step.alternatives = (step for _, step in ends)
        step.usage, step.extra = self._usage, self._extra
        return [event for events, _ in ends for event in events], step

    def _plain_text(self) -> list[str] | None:
        first = self._choices.get(0)
        return first.new_text if first and first.takes_plain_text else None

    def _add(self, data: bytes) -> int:
        """Take any chunk, and say how much of it is kept."""
        try:
            return self._add_chunk(decode(data))
        except (ValueError, TypeError, AttributeError):
            raise self._failures.broken(
                "its reply is not a chat completion (check its `base_url` and `api`)"
            ) from None

    def _add_chunk(self, chunk: Json) -> int:
        if chunk.get("error") or chunk.get("object") == "error":
            raise self._failures.reported(chunk)
        if usage := chunk.get("usage"):
            self._usage = (self._usage or {}) | {k: v for k, v in usage.items() if v is not None}
        self._extra |= {k: v for k, v in chunk.items() if v and k not in _ENVELOPE}
        size = 0
        for given in chunk.get("choices") or ():
            if given.get("error"):
                raise self._failures.reported(given)
            index = int(given.get("index") or 0)
            if (choice := self._choices.get(index)) is None:
                choice = self._choices[index] = _Choice(index)
            # A stream's last chunk may repeat, as `message`, all that its deltas said.
            whole = "delta" not in given and choice.is_empty
            delta = given.get("message" if whole else "delta") or {}
            choice.add(delta, given.get("logprobs"), whole=whole)
            size += len(encode((delta, given.get("logprobs"))))
            if reason := str(given.get("finish_reason") or "").lower():
                choice.finish_reason = _FINISH_REASONS.get(reason, "stop")
                if choice.finish_reason == "error":
                    raise self._failures.broken(f"it stopped with `{reason}`")
        return size
