"""How a source, a gateway or a key stands, beside its settings."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pydantic import Field

from connectors.json import Json
from connectors.toolset import Tool
from proxy.api.admin.operation import Shape
from proxy.config.entries import Composition, Ref
from proxy.core.deployment import Deployment
from proxy.core.names import Globs
from proxy.core.namespace import token_cost


class ToolStatus(Shape):
    name: str
    """The name that the model sees."""
    runs: Literal["server", "client"] = "server"
    owner: str
    """Its source, or what else gives it."""
    own_name: str | None = None
    description: str = ""
    parameters: Json | None = None
    tokens: int | None = None
    """About what its definition costs on every step."""
    read_only: bool = False
    needs_approval: bool = False
    also_in: list[str] = Field(default_factory=list)
    """Other sources with a tool of this name, which cannot share a gateway with this one."""


class ConflictStatus(Shape):
    gateway: str
    tool: str
    code: str
    message: str
    stops_gateway: bool
    """If not, only the tool that came later is withheld."""


class Status(Shape):
    origin: Literal["file", "api"]
    """Entries from the file are read-only here."""
    state: Literal["ok", "connecting", "unavailable", "stopped", "inactive"] = "ok"
    problem: str | None = None
    """Why the state is not `ok`."""
    warnings: list[str] = Field(default_factory=list)
    hides_stored: bool = False
    """Whether the file's entry hides a stored one, which `DELETE` removes."""
    used_by: list[str] = Field(default_factory=list)
    """A source's gateways, or a gateway's keys."""
    tool_count: int | None = None
    tools: list[ToolStatus] | None = None
    """Left out of lists."""
    conflicts: list[ConflictStatus] = Field(default_factory=list)


@dataclass
class Inspection:
    composition: Composition
    deployment: Deployment
    with_tools: bool

    async def status(self, ref: Ref) -> Status:
        composition = self.composition
        reason = composition.inactive.get(ref)
        if ref.find(composition.file):
            status = Status(origin="file", hides_stored=bool(reason))
        elif reason:
            return Status(origin="api", state="inactive", problem=f"Not in force: {reason}")
        else:
            broken = composition.broken.get(ref, ())
            status = Status(origin="api", warnings=[f"`{field}`: {text}" for field, text in broken])
        if ref.kind == "sources":
            await self._add_source(ref.name, status)
        elif ref.kind == "gateways":
            await self._add_gateway(ref.name, status)
        return status

    async def _add_source(self, name: str, status: Status) -> None:
        feed, gateways = self.deployment.feeds[name], self.deployment.gateways
        if feed.error:
            status.state, status.problem = "unavailable", feed.error
        elif not feed.tried.is_set():
            status.state = "connecting"
        status.warnings += feed.warnings
        status.used_by = [each.name for each in gateways.values() if feed in each.feeds]
        status.tool_count = len(feed.tools)
        for gateway in status.used_by:
            status.conflicts += [
                conflict
                for conflict in await self._conflicts(gateway)
                if name in self._holders[conflict.tool]
            ]
        if self.with_tools:
            status.tools = [self._tool(tool) for tool in feed.tools]

    async def _add_gateway(self, name: str, status: Status) -> None:
        gateway = self.deployment.gateways[name]
        status.conflicts = await self._conflicts(name)
        if stopping := [each.message for each in status.conflicts if each.stops_gateway]:
            status.state, status.problem = "stopped", stopping[0]
        elif not all(feed.tried.is_set() for feed in gateway.feeds):
            status.state = "connecting"
        status.warnings += gateway.problems
        status.warnings += [
            f"Source `{feed.name}` is unavailable: {feed.error}"
            for feed in gateway.feeds
            if feed.error
        ]
        status.used_by = [key for key, allowed in self._rights.items() if allowed.match(name)]
        offered = [tool for feed in gateway.feeds for tool in feed.tools]
        status.tool_count = len(offered) + len(gateway.hosting.names) + len(gateway.raw_tools)
        if self.with_tools:
            status.tools = [
                *(self._tool(tool, gateway.needs_approval(tool)) for tool in offered),
                *(ToolStatus(name=n, owner=owner) for n, owner in gateway.hosting.names.items()),
                *(_raw_tool(n, definition) for n, definition in gateway.raw_tools.items()),
            ]

    async def _conflicts(self, name: str) -> list[ConflictStatus]:
        namespace = await self.deployment.gateways[name].namespace()
        return [
            ConflictStatus(
                gateway=name,
                tool=each.name,
                code=each.code,
                message=each.message,
                stops_gateway=stops,
            )
            for stops, conflicts in ((True, namespace.conflicts), (False, namespace.withheld))
            for each in conflicts
        ]

    def _tool(self, tool: Tool, needs_approval: bool = False) -> ToolStatus:
        return ToolStatus(
            name=tool.name,
            owner=tool.source,
            own_name=tool.own_name,
            description=tool.description,
            parameters=tool.parameters,
            tokens=token_cost(tool.as_chat()),
            read_only=tool.read_only,
            needs_approval=needs_approval,
            also_in=[other for other in self._holders[tool.name] if other != tool.source],
        )

    @cached_property
    def _rights(self) -> dict[str, Globs]:
        keys = self.deployment.config.keys.items()
        return {name: Globs(["*"] if key.gateways is None else key.gateways) for name, key in keys}

    @cached_property
    def _holders(self) -> defaultdict[str, list[str]]:
        holders = defaultdict(list)
        for feed in self.deployment.feeds.values():
            for tool in feed.tools:
                holders[tool.name].append(feed.name)
        return holders


def _raw_tool(name: str, definition: Json) -> ToolStatus:
    description = str(definition[definition["type"]].get("description") or "")
    cost = token_cost(definition)
    return ToolStatus(
        name=name, runs="client", owner="the client", description=description, tokens=cost
    )
