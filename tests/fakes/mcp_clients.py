"""The SDK's client, and bare requests, for the proxy's MCP endpoint."""

import asyncio
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import mcp_types as types
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

import proxy
from fakes.workshop import MODERN

_TLS = httpx2.create_ssl_context()  # Building one costs more than most tests do.


def _client(transport, era, **options):
    mode = "auto" if era == MODERN else "legacy"
    return Client(transport, mode=mode, cache=None, read_timeout_seconds=60, **options)


@asynccontextmanager
async def over_http(running, era=MODERN, key=None, headers=None, path="/mcp/team", **options):
    headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, verify=_TLS) as http,
        _client(streamable_http_client(running.url + path, http_client=http), era, **options) as c,
    ):
        assert c.protocol_version == era
        yield c


def over_stdio(era, *args, cwd=None, **options):
    command = StdioServerParameters(
        command=sys.executable,
        args=["-m", "proxy", "stdio", *map(str, args)],
        env={"PYTHONPATH": str(Path(proxy.__file__).parent.parent)},
        cwd=cwd,
    )
    return _client(command, era, **options)


def modern_message(method, **params):
    """From a 2026-07-28 client that can be asked."""
    meta = {
        types.PROTOCOL_VERSION_META_KEY: MODERN,
        types.CLIENT_CAPABILITIES_META_KEY: {"elicitation": {}},
    }
    return {"jsonrpc": "2.0", "id": 7, "method": method, "params": {"_meta": meta, **params}}


def post(running, method, key=None, headers=None, path="/mcp/team", **params):
    routing = {"MCP-Protocol-Version": MODERN, "Mcp-Method": method}
    if name := params.get("name") or params.get("uri"):
        routing["Mcp-Name"] = name
    message = modern_message(method, **params)
    return running.request("POST", path, key, routing | (headers or {}), json=message)


class User:
    """Gives every question the same answer."""

    def __init__(self, action="accept", **content):
        self.asked = []
        self._answer = types.ElicitResult(action=action, content=content or None)

    async def __call__(self, context, question):
        self.asked.append(question.message)
        return self._answer


def text(result):
    return "".join(block.text for block in result.content)


async def names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


async def until(condition):
    """The limit only ends a hang."""
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)
