"""What the demo does and says."""

import asyncio
import logging
import signal
import sys
from contextlib import suppress

import aiohttp

from connectors.models.settings import ProviderSettings
from proxy.cli import terminal
from proxy.cli.demo import stage
from proxy.cli.demo.client import MAP_TOOL, Client, tool
from proxy.cli.terminal import out, plain
from proxy.config.errors import ConfigError
from proxy.config.loading import validate
from proxy.config.quick import provider_settings
from proxy.config.references import takes_any
from proxy.config.schema import Config, new_key
from proxy.core.errors import ProxyError

RealModel = tuple[ProviderSettings, str]
_KINDS = {"weather": "an MCP server", "orders": "a protocol function"}


def run_demo(
    base_url: str | None,
    model: str | None,
    api_key: str | None,
    config: Config | None,
    *,
    keep_serving: bool,
) -> None:
    if bool(base_url) != bool(model):
        raise ConfigError([("", "a real model needs both --base-url and --model")])
    real = None
    if base_url and model:
        real = validate(ProviderSettings, provider_settings(base_url, api_key)), model
    elif config:
        real = _first_model(config)
    logging.basicConfig(level=logging.CRITICAL)
    with suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(_run(real, keep_serving))


def _first_model(config: Config) -> RealModel:
    for gateway in config.gateways.values():
        if gateway.model and not takes_any(gateway.model):
            provider, _, model = gateway.model[1:].partition("/")
            return config.providers[provider], model
    raise ConfigError([("gateways", "none has a fixed `model` for the demo to borrow")])


async def _run(real: RealModel | None, keep_serving: bool) -> None:
    if sys.platform != "win32" and (task := asyncio.current_task()):
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    key = new_key()
    model = f"`{real[1]}`" if real else "a scripted stand-in, not a real model"
    out.print("Toolweave demo", style="bold")
    out.print(plain(f"The proxy and the tools are real. The model is {model}."))
    headers, patient = {"Authorization": f"Bearer {key}"}, aiohttp.ClientTimeout()
    async with stage.running(real, key) as url:
        async with aiohttp.ClientSession(url, headers=headers, timeout=patient) as session:
            await _perform(Client(session, stage.GATEWAY))
        if keep_serving:
            _heading("Still serving. Ctrl-C stops it.")
            for line in (f"Console: {url}/console", f"API:     {url}/v1", f"Key:     {key}"):
                out.print(line, soft_wrap=True)
            await asyncio.Event().wait()
    _heading("What to run next")
    for command, purpose in (
        ("demo --serve", "the same, with the admin console"),
        ("demo --base-url URL --model NAME", "the same, with a real model"),
        ("serve --base-url URL --mcp-config mcp.json", "your model and your MCP servers"),
    ):
        out.print(plain(f"toolweave {command:<43}", "cyan"), plain(purpose, "dim"), soft_wrap=True)


async def _perform(client: Client) -> None:
    with terminal.err.status("Connecting to sources"):
        tools = await client.server_tools()
    rows = [[each["function"]["name"], f"Toolweave, on {_KINDS[each['source']]}"] for each in tools]
    out.print()
    terminal.table("1. One namespace", ["tool", "run by"], [*rows, ["show_on_map", "this client"]])

    out.print("2. Server-side and client-side tools in one conversation", style="bold")
    await _say(client, "Look up order 7. Get the weather in its city, and show it on my map.")

    _heading("3. A follow-up that needs a result which this client never stored")
    await _say(client, "What is the order's tracking code?")
    out.print(
        f"Toolweave restored the hidden steps of {client.restored_turns} turn(s).", style="dim"
    )

    _heading("4. A client tool whose name is taken is refused, before any model call")
    try:
        await client.say("Hello", [tool("get_weather", "The client's own forecast.")])
    except ProxyError as refusal:
        out.print(plain(f"{refusal.status} {refusal.code}:", "red"), plain(refusal))


async def _say(client: Client, text: str) -> None:
    out.print(plain("you>", "bold blue"), plain(text))
    await client.say(text, [MAP_TOOL])


def _heading(text: str) -> None:
    out.print(f"\n{text}", style="bold")
