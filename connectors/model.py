"""A model runs one step and yields events."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from connectors.json import Json
from connectors.toolset import Call, Catalog
from connectors.verbatim import Verbatim


@dataclass(slots=True)
class Native:
    """What a request said in its own API's words, for a provider that speaks the same API."""

    api: str
    #: Request fields that chat form lacks, or only approximates.
    fields: Json = field(default_factory=dict)
    #: Definitions of client-side tools, by name.
    tools: dict[str, Json] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    #: The features that the request cannot do without. A provider of another API refuses them.
    needs: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Prompt:
    """One step's request, in chat form. A model never changes any part of it."""

    messages: list[Json]
    server_tools: Catalog
    #: Chat tool definitions, offered after the server-side ones.
    client_tools: Sequence[Json]
    #: Every other chat field, less `model`, `stream` and `stream_options`.
    options: Json
    stream: bool
    native: Native | None = None
    verbatim: Verbatim | None = None


@dataclass(slots=True)
class Delta:
    """Output as it arrives, when streaming."""

    text: str
    #: The other fields of a chat delta: `reasoning_content`, `refusal`, `annotations`…
    fields: Json | None = None
    logprobs: Json | None = None
    choice: int = 0


@dataclass(slots=True)
class CallDelta:
    """A piece of a call, when streaming. The first piece comes once the name is whole."""

    #: The call's place in `Step.calls`.
    index: int
    #: With the whole id and name in every piece, and only the new part of the arguments.
    call: Call
    #: Whether the step has provider state so far.
    has_state: bool = False
    choice: int = 0


@dataclass(slots=True)
class Step:
    """A finished step: always the last event, and the only one when not streaming."""

    #: The assistant message as the provider wants it back. Its `tool_calls` match `calls`, and
    #: hold valid JSON even where the model's arguments did not.
    message: Json
    text: str
    #: Each with an id that is not empty, and is the only one of its kind in this step.
    calls: Sequence[Call]
    #: `stop`, `length`, `content_filter`, or `tool_calls` (only when there are calls).
    finish_reason: str
    #: In chat form.
    usage: Json | None = None
    #: Whether `message` holds provider state that clients drop, such as reasoning or signatures.
    has_state: bool = False
    #: What a client is shown beside text and calls: the sum of every `Delta.fields`.
    fields: Json = field(default_factory=dict)
    logprobs: Json | None = None
    #: Fields of the provider's reply to hand on, such as `system_fingerprint`.
    extra: Json = field(default_factory=dict)
    #: The choices after the first, when `n` is above 1.
    alternatives: Sequence["Step"] = ()


ModelEvent = Delta | CallDelta | Step


class ProviderError(Exception):
    """A step failed. `status` is what the client should get, and the message holds no secret."""

    def __init__(
        self,
        status: int,
        message: str,
        *,
        code: str | None = None,
        param: str | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        #: `context_length_exceeded` for that error, however the provider words it.
        self.code = code
        self.param = param
        self.retryable = retryable
        self.retry_after = retry_after
        #: False where the client's own retry may help, since the proxy has made none.
        self.is_final = True


class Model(Protocol):
    def step(self, prompt: Prompt) -> AsyncGenerator[ModelEvent]:
        """Ask once, without retrying. Raises `ProviderError`."""


class Provider(Protocol):
    def model(self, name: str) -> Model:
        """Cheap enough to call for each request."""


def add_usage(total: Json | None, usage: Json | None) -> Json | None:
    """Sum two chat usages, their nested details included."""
    if not total or not usage:
        return total or usage
    summed = dict(total)
    for name, value in usage.items():
        held = summed.get(name)
        if type(value) in (int, float) and type(held) in (int, float):
            summed[name] += value
        elif isinstance(value, dict) and isinstance(held, dict):
            summed[name] = add_usage(held, value)
        elif value is not None:
            summed[name] = value
    return summed


def text_of(content: object) -> str:
    """The text of a chat message's `content`, be it a string, a list of parts or null."""
    if isinstance(content, list):
        texts = (part.get("text") for part in content if isinstance(part, dict))
        return "".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""


def cache_marker(message: Json) -> Json | None:
    """The `cache_control` of a chat message, or else the last one among its parts."""
    content = message.get("content")
    holders = [message, *reversed(content)] if isinstance(content, list) else [message]
    return next((marker for each in holders if (marker := each.get("cache_control"))), None)
