"""`toolweave tools`."""

from connectors.json import Json
from proxy.cli import terminal
from proxy.cli.local import choose_gateway, connected, server_tools
from proxy.config.schema import Config
from proxy.core.namespace import token_cost


async def show_tools(config: Config, name: str | None) -> int:
    names = [choose_gateway(config, name)] if name or not config.gateways else config.gateways
    async with connected(config, stored=False, gateway=name) as deployment:
        for name in names:
            gateway = deployment.gateways[name]
            tools = await server_tools(deployment, name)
            owned = [(tool.as_chat(), tool.source) for tool in tools.toolset.offered()]
            owned += [(tool, "the client") for tool in gateway.raw_tools.values()]
            title = (
                f"{name}: {len(owned)} tools, about {sum(token_cost(t) for t, _ in owned):,} tokens"
            )
            columns = ["tool", "owner", "tokens (about)", "description"]
            terminal.table(title, columns, [_row(tool, owner) for tool, owner in owned])
        down = {feed for name in names for feed in deployment.gateways[name].feeds if feed.error}
    for feed in down:
        terminal.problem(f"Source `{feed.name}` is unavailable: {feed.error}")
    return 1 if down else 0


def _row(tool: Json, owner: str) -> list[object]:
    spec = tool[tool["type"]]
    description = terminal.brief(str(spec.get("description") or ""), 70)
    return [terminal.plain(spec["name"], "cyan"), owner, token_cost(tool), description]
