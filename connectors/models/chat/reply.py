"""Assembles a Chat Completions reply. A whole reply is read as a stream of one chunk."""

from typing import Literal

import msgspec

from connectors.http import TooLargeError
from connectors.json import Json, decode, encode
from connectors.model import ModelEvent, Step
from connectors.models.chat.choice import Choice
from connectors.models.errors import Failures

_ENVELOPE = frozenset(("id", "object", "created", "model", "choices", "usage", "obfuscation"))
_FINISH_REASONS = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), "length"),
    **dict.fromkeys(("content_filter", "safety", "recitation", "refusal"), "content_filter"),
    **dict.fromkeys(("prohibited_content", "blocklist", "spii", "sensitive"), "content_filter"),
    **dict.fromkeys(("error", "network_error", "insufficient_system_resource"), "error"),
    **dict.fromkeys(("abort", "malformed_function_call"), "error"),
}
#: What a chunk counts for beside its content, so that an endless run of empty ones ends too.
_CHUNK_BYTES = 16
_MAX_CHOICES = 1024


class _PlainChoice(msgspec.Struct, gc=False):
    delta: Json
    index: Literal[0] = 0
    finish_reason: None = None
    logprobs: None = None
    error: None = None


class _PlainChunk(msgspec.Struct, gc=False):
    """Nearly every chunk is one delta and no other news. The rest fail to decode as this."""

    choices: tuple[_PlainChoice]
    usage: None = None
    error: None = None


_decode_plain = msgspec.json.Decoder(_PlainChunk).decode


class ChatReply:
    """An `Assembly`."""

    def __init__(
        self, failures: Failures, max_bytes: int, *, late_state: bool = False, several: bool = False
    ) -> None:
        """Unless `several` choices were asked for, all are one: some split text from calls."""
        self._several = several
        self._failures = failures
        self._max_bytes = max_bytes
        self._late_state = late_state
        self._size = 0
        self._choices: dict[int, Choice] = {}
        self._usage: Json | None = None
        self._extra: Json = {}
        self.done = False

    @property
    def complete(self) -> bool:
        choices = self._choices.values()
        return bool(choices) and (self.done or all(choice.finish_reason for choice in choices))

    def feed(self, batch: list[bytes]) -> None:
        try:
            self._size += _CHUNK_BYTES * len(batch) + self._add_batch(batch)
        except (ValueError, TypeError, AttributeError, IndexError):
            what = "its reply is not a chat completion (check its `base_url` and `api`)"
            raise self._failures.broken(what) from None
        if self._size > self._max_bytes:
            raise TooLargeError(self._max_bytes)

    def flush(self) -> list[ModelEvent]:
        return [event for choice in self._choices.values() for event in choice.flush()]

    def finish(self) -> tuple[list[ModelEvent], Step]:
        if not self.complete:
            what = "its reply was cut short" if self._choices else "its reply held no answer"
            raise self._failures.broken(what)
        ends = [self._choices[index].finish() for index in sorted(self._choices)]
        step, *step.alternatives = (step for _, step in ends)
        step.usage, step.extra = self._usage, self._extra
        return [event for events, _ in ends for event in events], step

    def _add_batch(self, batch: list[bytes]) -> int:
        """Says about how many bytes are kept."""
        size, first = 0, self._choices.get(0)
        for data in batch:
            if data == b"[DONE]":
                self.done = True
                break
            try:
                delta = first and _decode_plain(data).choices[0].delta
            except (ValueError, RecursionError):
                delta = None
            if not (first and delta):
                size += self._add_chunk(decode(data) or {})
                first = self._choices.get(0)
            elif len(delta) == 1 and type(text := delta.get("content")) is str and not first.blocks:
                first.new_text.append(text)
                size += len(text)
            else:
                first.add(delta)
                size += len(encode(delta))
        return size

    def _add_chunk(self, chunk: Json) -> int:
        if chunk.get("error") or (
            not chunk.get("choices") and chunk.keys() & {"message", "detail"}
        ):
            raise self._failures.reported(chunk)
        extra = {k: v for k, v in chunk.items() if v and k not in _ENVELOPE}
        size = len(encode(extra)) if extra.keys() - self._extra.keys() else 0
        self._extra |= extra
        self._add_usage(chunk.get("usage"))
        for place, given in enumerate(filter(None, chunk.get("choices") or ())):
            if given.get("error"):
                raise self._failures.reported(given)
            self._add_usage(given.get("usage"))
            index = place if given.get("index") is None else range(_MAX_CHOICES)[given["index"]]
            index = index if self._several else 0
            if (choice := self._choices.get(index)) is None:
                choice = self._choices[index] = Choice(index, late_state=self._late_state)
            # Some providers send both: a `message` that repeats the deltas, or an empty `delta`.
            delta, message = given.get("delta") or {}, given.get("message")
            whole = bool(message and (choice.is_empty or place > index) and _says_nothing(delta))
            choice.add(message if whole else delta, given.get("logprobs"), whole=whole)
            size += len(encode((delta, given.get("logprobs"))))
            if reason := str(given.get("finish_reason") or "").lower():
                if _FINISH_REASONS.get(reason) == "error":
                    raise self._failures.broken(f"it stopped with `{reason}`")
                choice.finish_reason = _FINISH_REASONS.get(reason, "stop")
        return size

    def _add_usage(self, usage: Json | None) -> None:
        """Usage may run on from chunk to chunk, so the last figure of each kind counts."""
        if usage and (known := {k: v for k, v in usage.items() if v is not None}):
            self._usage = (self._usage or {}) | known


def _says_nothing(delta: Json) -> bool:
    return not any(value for name, value in delta.items() if name != "role")
