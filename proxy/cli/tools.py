"""`toolweave tools`."""

from connectors.json import Json
from proxy.cli import terminal
from proxy.cli.local import choose_gateway, connected, server_tools
from proxy.config.schema import Config
from proxy.core.deployment import Deployment
from proxy.core.errors import ProxyError
from proxy.core.namespace import token_cost


async def show_tools(config: Config, name: str | None) -> int:
    names = [choose_gateway(config, name)] if name or not config.gateways else config.gateways
    problems = []
    async with connected(config, stored=False, gateway=name) as deployment:
        for name in names:
            try:
                await _show(deployment, name)
            except ProxyError as error:
                problems.append(str(error))
            down = [feed for feed in deployment.gateways[name].feeds if feed.error]
            problems += [f"Source `{feed.name}` is unavailable: {feed.error}" for feed in down]
    for problem in dict.fromkeys(problems):
        terminal.problem(problem)
    return 1 if problems else 0


async def _show(deployment: Deployment, name: str) -> None:
    tools = await server_tools(deployment, name)
    owned = [(tool.as_chat(), tool.source) for tool in tools.toolset.offered()]
    owned += [(tool, "the client") for tool in deployment.gateways[name].raw_tools.values()]
    tokens = sum(token_cost(tool) for tool, _ in owned)
    title = f"{name}: {terminal.count(len(owned), 'tool')}, about {tokens:,} tokens"
    columns = ["tool", "owner", "tokens (about)", "description"]
    terminal.table(title, columns, [_row(tool, owner) for tool, owner in owned])


def _row(tool: Json, owner: str) -> list[object]:
    spec = tool[tool["type"]]
    description = terminal.brief(str(spec.get("description") or ""), 70)
    return [terminal.plain(spec["name"], "cyan"), owner, token_cost(tool), description]
