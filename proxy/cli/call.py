"""`toolweave call`."""

from connectors.toolset import Call
from proxy.cli import terminal
from proxy.cli.local import choose_gateway, connected, server_tools
from proxy.config.errors import suggestion
from proxy.config.schema import Config
from proxy.core.errors import invalid


async def call_tool(
    config: Config, gateway: str | None, name: str, arguments: str, user: str | None
) -> int:
    gateway = choose_gateway(config, gateway)
    async with connected(config, stored=True, gateway=gateway) as deployment:
        tools = await server_tools(deployment, gateway, user)
        if tools.toolset.find(name) is None:
            fix = suggestion(name, [tool.name for tool in tools.toolset.offered()])
            down = "".join(f" Source `{source}` is unavailable." for source in tools.unavailable)
            raise invalid("tool", f"Gateway `{gateway}` has no tool `{name}`.{down} {fix}")
        result = await tools.toolset.call(Call("call_cli", name, arguments))
    if result.is_error:
        terminal.problem(result.text)
    elif terminal.out.is_terminal:
        terminal.out.print(terminal.plain(result.text), soft_wrap=True)
    else:
        print(result.text)
    return int(result.is_error)
