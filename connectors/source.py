"""A source lists tools and calls one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field

from connectors.json import Json
from connectors.result import Result


@dataclass(frozen=True, slots=True)
class Listing:
    """What a source offers. Each tool is an MCP tool definition, as the source gave it."""

    tools: tuple[Json, ...]
    instructions: str | None = None
    ttl: float | None = None
    #: Entries that the source had to leave out, each as a sentence for its admin.
    warnings: tuple[str, ...] = ()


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


class SourceError(Exception):
    """A source could not list or call. The message is short, and safe to show to a model."""


class Source(ABC):
    #: Set by whoever keeps the list; the source calls it when told that its tools changed.
    on_change: Callable[[], None] = staticmethod(lambda: None)

    @abstractmethod
    async def list_tools(self, caller: Caller | None) -> Listing:
        """`caller` is given only for one who has an `audience`."""

    @abstractmethod
    async def call(self, name: str, arguments: Json, caller: Caller) -> Result:
        """Run a tool, at most once. Timeouts and hang-ups arrive as cancellation."""

    def audience(self, caller: Caller) -> Hashable | None:
        """Callers with equal audiences share a list. None is the list for everyone."""
        return None

    async def aclose(self) -> None:  # noqa: B027
        """Let go of connections and children."""
