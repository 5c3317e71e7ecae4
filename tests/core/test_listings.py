"""What an MCP server says about itself and its tools, and what becomes of it."""

import pytest

from fakes.provider import call
from fakes.rogue import HANDSHAKE, Rogue, tool
from fakes.workshop import Workshop


@pytest.mark.parametrize(("excluded", "is_told"), [([], True), (["*"], False)])
def test_a_servers_instructions_come_and_go_with_its_tools(
    start, serve, provider, excluded, is_told
):
    proxy = start(sources={"workshop": {"url": f"{serve(Workshop(HANDSHAKE).app).url}/mcp"}})
    provider.will("Hi.")

    proxy.post(exclude_tools=excluded)

    assert ("Measure twice." in provider.messages[0]["content"]) is is_told


@pytest.mark.parametrize("fields", [{"annotations": ["readOnlyHint"]}, {"inputSchema": None}])
def test_a_loosely_defined_tool_runs_under_the_sdks_retry_guard(start, provider, cleanup, fields):
    server = Rogue()
    cleanup.callback(server.stop)
    server.pages = lambda _: {"tools": [tool("say", **fields)]}
    provider.will(call("say"), "Done.")

    start(sources={"odd": {"url": server.url}}).chat()

    assert provider.results == ["ok"]
