"""Joins a turn's steps into the one message that the client sees."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from connectors.json import Json, decode
from connectors.model import CallDelta, Delta, Step, add_usage
from connectors.toolset import Call, Toolset
from proxy.core import ids
from proxy.core.approvals import as_approval_request
from proxy.core.client_tools import ClientTools
from proxy.core.events import Answer, Finished, ServerCall
from proxy.core.loop import StepEnded
from proxy.core.marks import calls_mark
from proxy.core.matching import HandedCall


class Reply:
    def __init__(
        self,
        turn_id: str,
        toolset: Toolset,
        client_tools: ClientTools,
        *,
        wants_json: bool,
        mints_ids: bool,
    ) -> None:
        """`mints_ids` says whether client-side calls get our ids if the turn hides anything."""
        self.steps: list[StepEnded] = []
        self.usage: Json | None = None
        #: By the id that the client sees.
        self.handed: dict[str, HandedCall] = {}
        self._turn_id = turn_id
        self._toolset = toolset
        self._names = client_tools.names
        self._relays = not toolset.offered()
        self._last_text_only = wants_json and not self._relays
        self._mints_ids = mints_ids
        self._calls: list[Call] = []
        self._relayed_ids: dict[int, str] = {}
        self._streamed: list[str] = []
        self._needs_gap = False

    @property
    def hides_anything(self) -> bool:
        hidden = any(ended.results or ended.step.has_state for ended in self.steps)
        return hidden or any(call.approval is not None for call in self.handed.values())

    def show(self, event: Delta | CallDelta) -> Delta | CallDelta | None:
        """What the client gets of a piece as it arrives."""
        if isinstance(event, CallDelta):
            return self._relay(event) if self._relays else None
        if self._last_text_only:
            return Delta("", event.fields) if event.fields else None
        if event.text and not event.choice:
            if self._needs_gap:
                event, self._needs_gap = replace(event, text=f"\n\n{event.text}"), False
            self._streamed.append(event.text)
        return event

    def add(self, ended: StepEnded) -> None:
        self.steps.append(ended)
        self.usage = add_usage(self.usage, ended.step.usage)
        self._needs_gap = bool(self._streamed)
        if ended.theirs:
            self._hand_over(ended.theirs)

    def held_back(self, answer: Answer) -> Iterator[Delta | CallDelta]:
        """What a stream has not had yet."""
        if self._last_text_only and answer.text:
            yield Delta(answer.text, logprobs=answer.logprobs)
        for index, call in enumerate(answer.calls):
            if index not in self._relayed_ids:
                yield CallDelta(index, call)

    def finish(self, server_calls: list[ServerCall]) -> Finished:
        steps = [ended.step for ended in self.steps]
        last = steps[-1]
        told = steps[-1:] if self._last_text_only else steps
        text = "".join(self._streamed) or "\n\n".join(step.text for step in told if step.text)
        fields, logprobs = Json(), Json()
        for step in steps:
            _join(fields, step.fields)
        for step in told:
            _join(logprobs, step.logprobs or {})
        answers = [Answer(text, self._calls, _reason(last, self._calls), fields, logprobs or None)]
        for other in last.alternatives:
            calls = [self._as_shown(call, call.id) for call in other.calls]
            reason = _reason(other, calls)
            answers.append(Answer(other.text, calls, reason, other.fields, other.logprobs))
        return Finished(answers, self.usage, [s.usage for s in steps], server_calls, last.extra)

    def _hand_over(self, calls: Sequence[Call]) -> None:
        to_approve = {call.id: tool for call in calls if (tool := self._toolset.find(call.name))}
        mint = self._mints_ids and (bool(to_approve) or self.hides_anything)
        for index, call in enumerate(calls):
            minted = ids.call_id(self._turn_id, index)
            if tool := to_approve.get(call.id):
                shown = as_approval_request(call, minted)
            else:
                shown_id = self._relayed_ids.get(index) or (minted if mint else call.id)
                shown = self._as_shown(call, shown_id)
            self._calls.append(shown)
            source = tool.source if tool else None
            self.handed[shown.id] = HandedCall(call.id, calls_mark([shown]), source)

    def _relay(self, piece: CallDelta) -> CallDelta:
        shown_id = piece.call.id
        if not piece.choice:
            if self._mints_ids and piece.has_state:
                shown_id = ids.call_id(self._turn_id, piece.index)
            shown_id = self._relayed_ids.setdefault(piece.index, shown_id)
        return CallDelta(piece.index, self._as_shown(piece.call, shown_id), choice=piece.choice)

    def _as_shown(self, call: Call, shown_id: str) -> Call:
        return Call(shown_id, self._names.get(call.name, call.name), call.arguments, call.type)


def _reason(step: Step, calls: list[Call]) -> str:
    if not calls:
        return "stop" if step.finish_reason == "tool_calls" else step.finish_reason
    if step.finish_reason == "length":
        try:
            decode(calls[-1].arguments)
        except ValueError:
            return "length"  # The client must not take half a call for a whole one.
    return "tool_calls"


def _join(joined: Json, fields: Json) -> None:
    """As a client adds up the deltas of a stream."""
    for name, value in fields.items():
        adds_up = isinstance(value, str | list) and type(joined.get(name)) is type(value)
        joined[name] = joined[name] + value if adds_up else value
