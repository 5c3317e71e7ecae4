"""The commands and their options. Each imports its work when run, to keep the others quick."""

import asyncio
import gc
import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from proxy.config.schema import Config

app = typer.Typer(
    name="toolweave",
    help="An MCP-native proxy that runs server-side tools behind the OpenAI API.",
    epilog="New here? Run `toolweave demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_QUICK = "Without a file"
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", "-c", help="The configuration file.", show_default="toolweave.yaml"),
]
BaseUrl = Annotated[
    str | None, typer.Option(help="A provider's URL, ending in /v1.", rich_help_panel=_QUICK)
]
ApiKey = Annotated[
    str | None,
    typer.Option(help="That provider's key.", envvar="PROVIDER_API_KEY", rich_help_panel=_QUICK),
]
McpUrls = Annotated[
    list[str] | None, typer.Option(help="An MCP server's URL. Repeatable.", rich_help_panel=_QUICK)
]
McpConfig = Annotated[
    Path | None,
    typer.Option(
        help="An mcp.json from Claude Desktop, Cursor or VS Code.", rich_help_panel=_QUICK
    ),
]
GatewayOption = Annotated[
    str | None, typer.Option("--gateway", "-g", help="Needed if there are several.")
]


@app.command()
def serve(
    config: ConfigFile = None,
    host: Annotated[str, typer.Option(help="Anything but loopback needs keys.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8080,
    workers: Annotated[
        int,
        typer.Option(
            min=1, help="Processes. Each has its own MCP sessions and children, and their state."
        ),
    ] = 1,
    base_url: BaseUrl = None,
    api_key: ApiKey = None,
    mcp: McpUrls = None,
    mcp_config: McpConfig = None,
) -> None:
    """Run the proxy."""
    gc.disable()  # Imports make no garbage. `run_server` turns it on again.
    from proxy.cli.serve import run_server

    run_server(_load(config, base_url, api_key, mcp, mcp_config), host, port, workers)


@app.command()
def check(
    config: ConfigFile = None,
    base_url: BaseUrl = None,
    mcp: McpUrls = None,
    mcp_config: McpConfig = None,
) -> None:
    """Connect to every source and report every problem. Exits with 1 if there is one."""
    from proxy.cli.check import run_check

    raise typer.Exit(asyncio.run(run_check(_load(config, base_url, None, mcp, mcp_config))))


@app.command()
def tools(
    gateway: Annotated[str | None, typer.Argument(help="All of them, if left out.")] = None,
    config: ConfigFile = None,
) -> None:
    """List a gateway's tools, with the owner and token cost of each."""
    from proxy.cli.tools import show_tools

    raise typer.Exit(asyncio.run(show_tools(_in_force(config), gateway)))


@app.command()
def call(
    tool: Annotated[str, typer.Argument(help="The name that the model sees.")],
    arguments: Annotated[str, typer.Argument(help="A JSON object.")] = "{}",
    gateway: GatewayOption = None,
    user: Annotated[str | None, typer.Option(help="Call on this user's behalf.")] = None,
    config: ConfigFile = None,
) -> None:
    """Run one server-side tool, as a model would, and print its result."""
    from proxy.cli.call import call_tool

    raise typer.Exit(asyncio.run(call_tool(_in_force(config), gateway, tool, arguments, user)))


@app.command()
def chat(
    model: Annotated[
        str | None,
        typer.Argument(help="A gateway, or @provider/model. Needed if there are several."),
    ] = None,
    message: Annotated[
        str | None, typer.Option("--message", "-m", help="Send this and exit.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Talk to a gateway in the terminal, and watch its tool calls. Needs no running server."""
    from proxy.cli.chat import run_chat

    raise typer.Exit(run_chat(_in_force(config), model, message))


@app.command()
def key(config: ConfigFile = None) -> None:
    """Print a new key, to put under `keys`."""
    from proxy.config.schema import new_key

    print(new_key())


@app.command()
def lock(config: ConfigFile = None) -> None:
    """Write every source's tool definitions to toolweave.lock. Later changes are withheld."""
    from proxy.cli.lock import run_lock

    raise typer.Exit(asyncio.run(run_lock(_in_force(config))))


@app.command()
def test(
    file: Annotated[Path, typer.Argument(help="A YAML file of scenarios.")],
    config: ConfigFile = None,
) -> None:
    """Run scenarios against a gateway. Exits with 1 if one fails."""
    from proxy.cli.scenarios import run_scenarios

    raise typer.Exit(asyncio.run(run_scenarios(_in_force(config), file)))


@app.command()
def stdio(
    gateway: Annotated[str, typer.Argument(help="The gateway whose tools to serve.")] = "default",
    config: ConfigFile = None,
    mcp: McpUrls = None,
    mcp_config: McpConfig = None,
) -> None:
    """Serve a gateway's tools to a desktop MCP client, on standard input and output."""
    from proxy.cli.stdio import run_stdio

    asyncio.run(run_stdio(_load(config, None, None, mcp, mcp_config), gateway))


@app.command()
def demo(
    base_url: Annotated[str | None, typer.Option(help="A real provider's URL.")] = None,
    model: Annotated[str | None, typer.Option(help="Its model. Else a script stands in.")] = None,
    api_key: Annotated[str | None, typer.Option(help="Its key.", envvar="PROVIDER_API_KEY")] = None,
    serve: Annotated[bool, typer.Option("--serve", help="Keep running, for the console.")] = False,
    config: Annotated[
        Path | None, typer.Option("--config", "-c", help="Borrow the first gateway's model.")
    ] = None,
) -> None:
    """Show a conversation that mixes server-side and client-side tools."""
    from proxy.cli.demo.show import run_demo

    run_demo(base_url, model, api_key, _load(config) if config else None, keep_serving=serve)


def _load(
    path: Path | None,
    base_url: str | None = None,
    api_key: str | None = None,
    mcp: list[str] | None = None,
    mcp_config: Path | None = None,
) -> "Config":
    from proxy.config.errors import ConfigError
    from proxy.config.loading import load_config
    from proxy.config.quick import quick_config

    if base_url or mcp or mcp_config:
        if path:
            fix = "cannot be mixed with --base-url, --mcp or --mcp-config; put those in the file"
            raise ConfigError([("--config", fix)])
        return quick_config(base_url, api_key, mcp or [], mcp_config)
    usual = Path("toolweave.yaml")
    if path is None and not usual.exists():
        fix = "name one with --config, or start without: toolweave serve --base-url URL --mcp URL"
        raise ConfigError([("", f"There is no toolweave.yaml here; {fix}")])
    return load_config(path or usual)


def _in_force(path: Path | None) -> "Config":
    """The file, and what admins have stored beside it."""
    from proxy.live import with_stored_entries

    return asyncio.run(with_stored_entries(_load(path))).config


def main() -> None:
    from proxy.config.errors import ConfigError
    from proxy.core.errors import EXPECTED

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal takes Unicode.
    try:
        app(prog_name="toolweave")
    except (ConfigError, *EXPECTED) as mistake:
        from proxy.cli.terminal import problem

        for line in str(mistake).splitlines():
            problem(line)
        sys.exit(2)
