"""Assembles a Responses reply, streamed or whole."""

from typing import Literal

import msgspec

from connectors.json import Json
from connectors.model import Step
from connectors.models.assembler import Assembler
from connectors.models.crossing import RESPONSES_STATE, state_of
from connectors.models.responses import forms
from connectors.models.upstream import Upstream

#: An event's type → the chat field that its `delta` adds to.
_GROWING = {
    "response.output_text.delta": "content",
    "response.refusal.delta": "refusal",
    "response.reasoning_summary_text.delta": "reasoning_content",
    "response.reasoning_text.delta": "reasoning_content",
}
_FINISH_REASONS = {reason: chat for chat, reason in forms.INCOMPLETE_REASONS.items()}


class _TextEvent(msgspec.Struct, gc=False):
    type: Literal["response.output_text.delta"]
    delta: str
    logprobs: tuple[()] | None = None


_decode_text = msgspec.json.Decoder(_TextEvent).decode


class ResponsesReply(Assembler):
    """Servers differ in which events they send, so a finished item adds whatever was not heard."""

    def __init__(self, upstream: Upstream) -> None:
        super().__init__(upstream)
        self._items: list[Json] = []
        #: The chat fields that deltas have added to, for the items that have not ended.
        self._heard: set[str] = set()
        self._needs_gap = False
        #: A call's number, by each name that events may use for it.
        self._numbers: dict[object, int] = {}
        self._call_types: list[str] = []
        self._heard_calls: set[int] = set()
        self._response: Json = {}

    def take_text(self, data: bytes) -> str:
        text = _decode_text(data).delta
        self._hear(text, "content")
        return text

    def take(self, event: Json) -> None:
        kind = event.get("type") or event["object"]
        if field := _GROWING.get(kind):
            self._hear(event["delta"], field)
            if logprobs := event.get("logprobs"):
                self.show(None, {"content": logprobs})
            return
        match kind:
            case "response.function_call_arguments.delta" | "response.custom_tool_call_input.delta":
                number = self._number(event.get("output_index"), event.get("item_id"))
                latest = len(self._call_types) - 1
                self._grow_call(latest if number is None else number, event["delta"])
            case "response.output_item.added" if event["item"]["type"] in forms.CALL_TYPES:
                self._begin_call(event.get("output_index"), event["item"])
            case "response.reasoning_summary_part.added" if event.get("summary_index"):
                self.say("\n\n", "reasoning_content")
            case "response.output_item.done":
                self._end_item(event.get("output_index"), event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._end(event["response"], kind.removeprefix("response."))
            case "response":
                self._end(event, event.get("status") or "completed")

    def complete_step(self, step: Step) -> None:
        if type(usage := self._response.get("usage")) is dict:
            step.usage = forms.chat_usage(usage)
        if tier := self._response.get("service_tier"):
            step.extra = {"service_tier": tier}
        if refusal := step.fields.get("refusal"):
            step.message["refusal"] = refusal
        if self.has_state:
            step.message[RESPONSES_STATE] = self._items

    def _hear(self, piece: str, field: str) -> None:
        if piece:
            self._heard.add(field)
            if self._needs_gap and field == "content":
                piece, self._needs_gap = piece if piece[0].isspace() else f"\n\n{piece}", False
            self.say(piece, field)

    def _number(self, index: object, id: object) -> int | None:
        return self._numbers.get(id if index is None else index)

    def _begin_call(self, index: int | None, item: Json) -> int:
        number, kind = len(self._call_types), forms.CALL_TYPES[item["type"]]
        self._call_types.append(kind)
        names = (index, item.get("id"), item.get("call_id"))
        self._numbers |= {name: number for name in names if name is not None}
        self.calls.add(number, item.get("call_id") or "", item["name"], type=kind, separate=True)
        return number

    def _grow_call(self, number: int, piece: str) -> None:
        if piece:
            self._heard_calls.add(number)
            self.calls.add(number, arguments=piece, type=self._call_types[number])

    def _end_item(self, index: int | None, item: Json) -> None:
        item = {name: value for name, value in item.items() if value is not None}
        if kind := forms.CALL_TYPES.get(item["type"]):
            number = self._number(index, item.get("call_id"))
            number = self._begin_call(index, item) if number is None else number
            if number not in self._heard_calls:
                self._grow_call(number, item.get(forms.CALL_ITEMS[kind][1], ""))
            item = {name: item[name] for name in ("type", "id", "call_id") if name in item}
        elif item["type"] == "message":
            self._end_message(item)
        else:
            if item["type"] == "reasoning":
                item.pop("status", None)
                if "reasoning_content" not in self._heard:
                    self.say(forms.reasoning_text(item), "reasoning_content")
                self._heard.discard("reasoning_content")
            self.has_state = True
            self.show({RESPONSES_STATE: [item]})
        self._items.append(item)

    def _end_message(self, item: Json) -> None:
        heard = self._heard.copy()
        for part in item.get("content", ()):
            field = "refusal" if part["type"] == "refusal" else "content"
            if field not in heard:
                self._hear(part.get("text") or part.get("refusal") or "", field)
                if logprobs := part.get("logprobs"):
                    self.show(None, {"content": logprobs})
            if annotations := state_of(part, "annotations"):
                self.show({"annotations": [forms.nested(each) for each in annotations]})
        self.has_state |= "phase" in item
        self._needs_gap |= "content" in self._heard
        self._heard -= {"content", "refusal"}

    def _end(self, response: Json, status: str) -> None:
        if response.get("error"):
            raise self.failures.reported(response)
        if status not in ("completed", "incomplete"):
            raise self.failures.broken(f"its response ended as `{status:.20}`")
        # Some servers send no `output_item.done`, and others no `output` at the end.
        if not self._items:
            begun = set(self._numbers)
            for index, item in enumerate(response.get("output") or ()):
                self._end_item(None if item.get("call_id") in begun else index, item)
        reason = (response.get("incomplete_details") or {}).get("reason") or ""
        self.finish_reason = (
            "stop" if status == "completed" else _FINISH_REASONS.get(reason, "length")
        )
        self._response, self.done = response, True
