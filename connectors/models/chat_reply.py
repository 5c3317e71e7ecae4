"""Assembles a Chat Completions reply. A whole reply is read as a stream of one chunk."""

from typing import Literal

import msgspec

from connectors.http import TooLargeError
from connectors.json import Json, decode, encode
from connectors.model import ModelEvent, Step
from connectors.models.chat_choice import Choice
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


class ChatReply:
    """An `Assembly`."""

    def __init__(self, failures: Failures, max_bytes: int) -> None:
        self._failures = failures
        self._max_bytes = max_bytes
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
        except (ValueError, TypeError, AttributeError, IndexError):
            raise self._failures.broken(
                "its reply is not a chat completion (check its `base_url` and `api`)"
            ) from None

    def _add_chunk(self, chunk: Json) -> int:
        if chunk.get("error") or ("message" in chunk and not chunk.get("choices")):
            raise self._failures.reported(chunk)
        extra = {k: v for k, v in chunk.items() if v and k not in _ENVELOPE}
        size = len(encode(extra)) if extra.keys() - self._extra.keys() else 0
        self._extra |= extra
        self._add_usage(chunk.get("usage"))
        for place, given in enumerate(chunk.get("choices") or ()):
            if given.get("error"):
                raise self._failures.reported(given)
            self._add_usage(given.get("usage"))
            index = place if given.get("index") is None else range(_MAX_CHOICES)[given["index"]]
            if (choice := self._choices.get(index)) is None:
                choice = self._choices[index] = Choice(index)
            # Some providers send both: a `message` that repeats the deltas, or an empty `delta`.
            delta, message = given.get("delta") or {}, given.get("message")
            whole = bool(message and choice.is_empty and _says_nothing(delta))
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
