"""Puts together the server-side tools of one request."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from connectors.json import Json
from connectors.result import Result
from connectors.source import Caller
from connectors.toolset import Call, Catalog, Tool, Toolset
from proxy.core.calls import Calls
from proxy.core.deployment import Deployment
from proxy.core.gateway import Gateway
from proxy.core.hosting import HostedTurn
from proxy.core.names import Globs
from proxy.core.policy import Key

_NOTHING = Catalog()


@dataclass(slots=True)
class SourceTools:
    """The innermost toolset: what the gateway's sources offer to this request."""

    catalog: Catalog
    instructions: Sequence[str]
    calls: Calls
    #: With the tools that the key may not call, so that an attempt is audited as denied.
    everything: Catalog = _NOTHING

    def offered(self) -> Catalog:
        return self.catalog

    def find(self, name: str) -> Tool | None:
        return self.catalog.get(name)

    async def call(self, call: Call) -> Result:
        tool = self.catalog.get(call.name)
        if tool is None and (hidden := self.everything.get(call.name)):
            tool = None if self.calls.key.may_call(hidden) else hidden
        return await self.calls.run(tool, call)

    def restore(self, state: Json) -> None:
        """Sources keep their own state."""

    def state(self) -> Json:
        return {}


@dataclass(slots=True)
class ServerTools:
    toolset: Toolset
    calls: Calls
    #: The sources that have never answered.
    unavailable: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Narrowing:
    """A request's own limits on the sources' tools. They only ever add to the gateway's."""

    keeps: Callable[[Tool], bool]
    needs_approval: Callable[[Tool], bool]


async def open_tools(
    deployment: Deployment,
    gateway: Gateway,
    key: Key,
    caller: Caller,
    fields: Json,
    room: int | None = None,
    narrowing: Narrowing | None = None,
) -> ServerTools:
    """`fields` are the request's, with the gateway's defaults; see `HostedTurn` for `room`."""
    calls = Calls(deployment, gateway, key, caller)
    if key.is_public:
        return ServerTools(SourceTools(_NOTHING, (), calls), calls)
    namespace = await gateway.working_namespace(caller)
    catalog, instructions = namespace.view(key)
    excluded = Globs(fields.get("exclude_tools") or ())
    if excluded:
        catalog = Catalog(tool for tool in catalog if not excluded.match(tool.name))
    if narrowing:
        catalog = Catalog(filter(narrowing.keeps, catalog))
        calls.needs_approval = lambda t: gateway.needs_approval(t) or narrowing.needs_approval(t)
    if excluded or narrowing:
        instructions = namespace.notes(catalog)

    def offers(tool: Tool) -> bool:
        return key.may_call(tool) and not excluded.match(tool.name)

    toolset = gateway.hosting.wrap_toolset(
        SourceTools(catalog, instructions, calls, namespace.catalog),
        HostedTurn(caller, fields, room, offers, calls.needs_approval, calls.run),
    )
    return ServerTools(toolset, calls, [feed.name for feed in namespace.unavailable])
