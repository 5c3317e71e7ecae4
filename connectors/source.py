"""A source lists tools and calls one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol

from connectors.json import Json
from connectors.result import Result

#: The W3C `traceparent` and `tracestate` of the call that this task is making, while tracing is on.
trace_context: ContextVar[Mapping[str, str] | None] = ContextVar("trace_context", default=None)


@dataclass(frozen=True, slots=True)
class Listing:
    """What a source offers. Each tool is an MCP tool definition, as the source gave it."""

    tools: tuple[Json, ...]
    instructions: str | None = None
    ttl: float | None = None
    #: Entries that the source had to leave out, each as a sentence for its admin.
    warnings: tuple[str, ...] = ()


class Peer(Protocol):
    """An MCP client behind a request. All JSON here is in MCP's wire shape."""

    #: Whether the client asked for progress.
    wants_progress: bool
    #: The lowest level of log message that the client asked for, if any.
    log_level: str | None
    #: The client's own `elicitation` capability. None if it cannot be asked.
    elicitation: Json | None
    #: The client's answers by question id, when it sends a request again after `InputRequired`.
    answers: Json | None
    #: The `state` of that `InputRequired`.
    state: str | None

    async def notify(self, method: str, params: Json) -> None:
        """Pass on `notifications/progress` (less its token) or `notifications/message`."""


@dataclass(slots=True)
class Caller:
    """On whose behalf a source is asked."""

    key: str
    gateway: str
    user: str | None = None
    conversation: str | None = None
    metadata: Json = field(default_factory=dict)
    #: The client's headers, by lower-case name, less those that carried its Toolweave key.
    headers: Mapping[str, str] = field(default_factory=dict)
    #: The face that the request came through: chat, responses, messages, mcp or cli.
    face: str = "chat"
    #: Without one, progress is dropped and a source's request for input is an error.
    peer: Peer | None = None


class SourceError(Exception):
    """A source could not list or call. The message is short, and safe to show to a model."""

    @classmethod
    def of_call(cls, reason: str, *, sent: bool) -> "SourceError":
        outcome = "may have run: its outcome is unknown" if sent else "did not run"
        return cls(f"{reason}. The call {outcome}")


class RefusedError(SourceError):
    """An MCP server answered with a JSON-RPC error."""

    def __init__(self, message: str, code: int, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data


class InputRequired(Exception):
    """The source needs the peer's answers before it can go on. Only for a peer that can be asked.

    Send the same request again, with the peer's `answers` and `state` set.
    """

    def __init__(self, questions: Json, state: str | None) -> None:
        super().__init__("the source asked for input")
        #: `elicitation/create` requests (`method` and `params`), by id.
        self.questions = questions
        self.state = state


class Source(ABC):
    #: Set by whoever keeps the list; the source calls it when told that its tools changed.
    on_change: Callable[[], None] = staticmethod(lambda: None)
    #: The same for its `prompts` or `resources`.
    on_other_change: Callable[[str], None] = staticmethod(lambda _: None)

    @abstractmethod
    async def list_tools(self, caller: Caller | None) -> Listing:
        """`caller` is given only for one who has an `audience`."""

    @abstractmethod
    async def call(self, name: str, arguments: Json, caller: Caller) -> Result:
        """Run a tool, at most once. Timeouts and hang-ups arrive as cancellation."""

    async def request(self, method: str, params: Json, caller: Caller) -> Json | None:
        """The result of an MCP request about prompts, resources or completions.

        A list comes whole, not in pages. None means that the source has no such feature.
        """
        return None

    def audience(self, caller: Caller) -> Hashable | None:
        """Callers with equal audiences share a list. None is the list for everyone."""
        return None

    async def aclose(self) -> None:  # noqa: B027
        """Let go of connections and children."""
