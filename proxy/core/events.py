"""What a turn yields. Every reply, streamed or not and in any API, is a rendering of these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from connectors.json import Json
from connectors.model import CallDelta, Delta
from connectors.result import Result
from connectors.toolset import Call


@dataclass(slots=True)
class ServerCall:
    """A stream gets two for each server-side call: as it starts, and with its result."""

    call: Call
    source: str
    result: Result | None = None
    max_chars: int = 0

    @property
    def state(self) -> Literal["Created", "Completed", "Failed"]:
        if self.result is None:
            return "Created"
        return "Failed" if self.result.is_error else "Completed"

    @property
    def output(self) -> str:
        """The result as the model reads it."""
        return str(self.result.for_model(self.max_chars)) if self.result else ""


@dataclass(slots=True)
class Answer:
    """One choice of the reply, as the client sees it."""

    text: str
    calls: Sequence[Call]
    finish_reason: str
    #: Other fields of a chat message: `reasoning_content`, `refusal`, `annotations`…
    fields: Json
    logprobs: Json | None

    def as_chat(self) -> Json:
        is_empty = not (self.calls or self.fields.get("refusal") or self.fields.get("audio"))
        content = self.text or ("" if is_empty else None)
        message = {"role": "assistant", "content": content, "refusal": None, **self.fields}
        if self.calls:
            message["tool_calls"] = [call.as_chat() for call in self.calls]
        return message


@dataclass(slots=True)
class Finished:
    """The last event. The turn is stored by now, and a stream has had all of its content."""

    answers: Sequence[Answer]
    usage: Json | None
    step_usage: Sequence[Json | None]
    #: The last event of each server-side call, in the order they started.
    server_calls: Sequence[ServerCall]
    #: Fields of the provider's last reply, such as `system_fingerprint`.
    extra: Json


Event = Delta | CallDelta | ServerCall | Finished
