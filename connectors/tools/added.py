"""Tools that the proxy runs itself, and the toolset that adds them to another."""

from collections.abc import Awaitable, Callable, Collection, Sequence

from connectors.json import Json
from connectors.result import Result
from connectors.source import Caller
from connectors.toolset import Call, CallPath, Catalog, Tool, Toolset, WrappedToolset


def definition(
    name: str,
    description: str,
    properties: Json,
    *,
    optional: Collection[str] = (),
    read_only: bool = True,
) -> Json:
    """An MCP tool definition. A property that is given as text is a string so described."""
    schemas = {
        key: {"type": "string", "description": value} if isinstance(value, str) else value
        for key, value in properties.items()
    }
    schema: Json = {"type": "object", "properties": schemas}
    if required := [key for key in properties if key not in optional]:
        schema["required"] = required
    hints = {"readOnlyHint": read_only}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints}


def hosted_tool(source: str, spec: Json, run: Callable[[Json, Caller], Awaitable[Result]]) -> Tool:
    return Tool(spec["name"], source, spec, spec["inputSchema"], run)


async def unbound(arguments: Json, caller: Caller) -> Result:
    """For a definition that all turns share. Each turn's toolset binds a copy to itself."""
    raise TypeError("This tool runs only through its toolset.")


class AddedTools(WrappedToolset):
    def __init__(
        self,
        inner: Toolset,
        tools: Sequence[Tool],
        offered: Catalog,
        run: CallPath,
        instructions: Sequence[str] = (),
    ) -> None:
        """`offered` takes the place of all that `inner` offers."""
        super().__init__(inner)
        self._tools = {tool.name: tool for tool in tools}
        self._offered = offered
        self._run = run
        self._instructions = instructions

    @property
    def instructions(self) -> Sequence[str]:
        return [*self.inner.instructions, *self._instructions]

    def offered(self) -> Catalog:
        return self._offered

    def find(self, name: str) -> Tool | None:
        return self._tools.get(name) or self.inner.find(name)

    async def call(self, call: Call) -> Result:
        tool = self._tools.get(call.name)
        return await (self._run(tool, call) if tool else self.inner.call(call))
