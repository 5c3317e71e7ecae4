"""A turn's toolset says what is offered now, runs a call, and gives the state to keep."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from connectors.json import Json, encode
from connectors.result import Result
from connectors.schema import ArgumentCheck, argument_check
from connectors.source import Caller


@dataclass(frozen=True, slots=True)
class Call:
    id: str
    name: str
    #: The text that the model wrote, which need not be JSON.
    arguments: str
    #: `function`, or `custom` for a tool that takes free text.
    type: str = "function"

    def as_chat(self) -> Json:
        field = "input" if self.type == "custom" else "arguments"
        body = {"name": self.name, field: self.arguments}
        return {"id": self.id, "type": self.type, self.type: body}


@dataclass(frozen=True, eq=False)
class Tool:
    """A server-side tool under the name that the model sees, bound to what runs it."""

    name: str
    source: str
    #: The MCP definition, with the source's own name for the tool.
    definition: Json
    #: The input schema in the form that providers accept.
    parameters: Json
    run: Callable[[Json, Caller], Awaitable[Result]]
    #: None for a tool that keeps its own time.
    timeout: float | None = 60
    max_result_chars: int | None = None

    @property
    def own_name(self) -> str:
        return str(self.definition["name"])

    @property
    def description(self) -> str:
        return str(self.definition.get("description") or "")

    @cached_property
    def read_only(self) -> bool:
        hints = self.definition.get("annotations")
        return isinstance(hints, dict) and hints.get("readOnlyHint") is True

    @cached_property
    def check(self) -> ArgumentCheck:
        return argument_check(self.definition.get("inputSchema") or {})

    def as_chat(self) -> Json:
        spec = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": spec}


class Catalog:
    """An ordered set of tools that never changes, so it is serialised once per provider."""

    __slots__ = ("__weakref__", "_encoded", "_tools")

    def __init__(self, tools: Iterable[Tool] = ()) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._encoded: dict[Callable[[Json], Json], bytes] = {}

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def __len__(self) -> int:
        return len(self._tools)

    def get(self, name: str) -> Tool | None:
        return self._tools.get(name)

    def encoded(self, render: Callable[[Json], Json]) -> bytes:
        """The comma-separated JSON of each chat definition, after a provider's `render`."""
        if (data := self._encoded.get(render)) is None:
            data = self._encoded[render] = encode([render(tool.as_chat()) for tool in self])[1:-1]
        return data


class Toolset(Protocol):
    @property
    def instructions(self) -> Sequence[str]:
        """Paragraphs for the system prompt. They do not change during a turn."""

    def offered(self) -> Catalog:
        """What the model is shown in the next step."""

    def find(self, name: str) -> Tool | None:
        """The tool that holds this name in this turn, whether or not it is shown now."""

    async def call(self, call: Call) -> Result:
        """Run a call. Every failure is an error result."""

    def restore(self, state: Json) -> None:
        """Take up the state of the conversation's latest turn, before the first step."""

    def state(self) -> Json:
        """What the next turn needs, under one key per wrapper."""


#: The proxy's one call path. A wrapper runs the tools that it adds through this.
CallPath = Callable[[Tool, Call], Awaitable[Result]]


class WrappedToolset:
    """Passes everything on to another toolset; a wrapper overrides what it changes."""

    def __init__(self, inner: Toolset) -> None:
        self.inner = inner

    @property
    def instructions(self) -> Sequence[str]:
        return self.inner.instructions

    def offered(self) -> Catalog:
        return self.inner.offered()

    def find(self, name: str) -> Tool | None:
        return self.inner.find(name)

    async def call(self, call: Call) -> Result:
        return await self.inner.call(call)

    def restore(self, state: Json) -> None:
        self.inner.restore(state)

    def state(self) -> Json:
        return self.inner.state()
