"""Assembles a reply in chat form from the events of another API."""

from abc import ABC, abstractmethod

from connectors.http import TooLargeError
from connectors.json import Json, decode, encode
from connectors.model import CallDelta, Delta, ModelEvent, Step
from connectors.models.calls import Calls
from connectors.models.fragments import merge
from connectors.models.upstream import Upstream

#: What an event counts for beside its content, so that an endless run of empty ones ends too.
_EVENT_BYTES = 16


class Assembler(ABC):
    """Turns events, or one whole reply, into chat form. See `Assembly` for how it is driven."""

    def __init__(self, upstream: Upstream) -> None:
        self.done = False
        self.failures = upstream.failures
        self.calls = Calls()
        self.has_state = False
        #: None until the provider has said why it stopped.
        self.finish_reason: str | None = None
        self._room = self._max_bytes = upstream.max_bytes
        self._deltas: list[Delta] = []
        self._flushed = 0
        #: Pieces that have arrived in a row, and the chat field that they belong to.
        self._pieces: list[str] = []
        self._field = "content"

    @abstractmethod
    def take_text(self, data: bytes) -> str:
        """Take an event that is nothing but text, quickly. Raises `ValueError` for any other."""

    @abstractmethod
    def take(self, event: Json) -> None: ...

    @abstractmethod
    def complete_step(self, step: Step) -> None:
        """Add the usage, and the state that the provider wants back."""

    @property
    def complete(self) -> bool:
        return self.finish_reason is not None

    def feed(self, batch: list[bytes]) -> None:
        for data in batch:
            try:
                self._room -= len(self.take_text(data)) + _EVENT_BYTES
            except (ValueError, RecursionError):
                self._take_any(data)
            if self.done:
                break
        if self._room < 0:
            raise TooLargeError(self._max_bytes)

    def say(self, piece: str, field: str = "content") -> None:
        if type(piece) is not str:
            raise TypeError
        if field != self._field:
            self._end_run()
            self._field = field
        self._pieces.append(piece)

    def show(self, fields: Json | None, logprobs: Json | None = None) -> None:
        self._end_run()
        self._deltas.append(Delta("", fields, logprobs))

    def flush(self) -> list[ModelEvent]:
        self._end_run()
        events: list[ModelEvent] = [*self._deltas[self._flushed :]]
        self._flushed = len(self._deltas)
        return events + [CallDelta(*news, self.has_state) for news in self.calls.news()]

    def finish(self) -> tuple[list[ModelEvent], Step]:
        if (reason := self.finish_reason) is None:
            raise self.failures.broken("its reply was cut short, or held no answer")
        events = self.flush()
        last_news = self.calls.finish(cut_off=reason == "length")
        events += [CallDelta(*news, self.has_state) for news in last_news]
        text = "".join([delta.text for delta in self._deltas])
        fields = merge([delta.fields for delta in self._deltas if delta.fields])
        logprobs = merge([delta.logprobs for delta in self._deltas if delta.logprobs])
        message: Json = {"role": "assistant", "content": text}
        if calls := self.calls.whole():
            message |= {"content": text or None, "tool_calls": self.calls.for_replay()}
            reason = "tool_calls" if reason == "stop" else reason
        step = Step(message, text, calls, reason, None, self.has_state, fields, logprobs or None)
        self.complete_step(step)
        return events, step

    def _take_any(self, data: bytes) -> None:
        if data == b"[DONE]":
            self.done = True
            return
        try:
            event = decode(data)
            if event.get("error") or event.get("type") == "error":
                raise self.failures.reported(event)
            delta = event.get("delta")
            self._room -= _EVENT_BYTES + (len(encode(delta)) if delta else len(data))
            self.take(event)
        except (ValueError, TypeError, AttributeError, LookupError):
            what = "its reply is not in the form of its `api` (check that, and its `base_url`)"
            raise self.failures.broken(what) from None

    def _end_run(self) -> None:
        if run := "".join(self._pieces):
            is_text = self._field == "content"
            self._deltas.append(Delta(run) if is_text else Delta("", {self._field: run}))
        self._pieces.clear()
