import json
import subprocess
import sys

import pytest
from mcp import MCPError

from fakes.mcp_clients import modern_message, names, over_http, post
from fakes.serving import free_port
from fakes.workshop import MODERN

KEYS = {
    "app": {"key": "app", "gateways": ["team"]},
    "other": {"key": "other", "gateways": []},
    "site": {"key": "site", "type": "public", "gateways": ["team"]},
}
PING = {"jsonrpc": "2.0", "id": 7, "method": "ping"}


@pytest.mark.anyio
@pytest.mark.parametrize("path", ["/mcp", "/mcp/", "/mcp/default", "/mcp/default/"])
async def test_the_default_gateway_needs_no_name(start, shop, path):
    gateways = {"default": {"sources": ["orders"]}}
    proxy = start(sources={"orders": shop.source("view")}, gateways=gateways)

    async with over_http(proxy, path=path) as client:
        assert await names(client) == ["view"]


def test_keys_and_gateways_are_checked(start, shop):
    proxy = start(sources={"orders": shop.source("view")}, keys=KEYS)

    for key, path, status, code in [
        (None, "/mcp/team", 401, "invalid_api_key"),
        ("wrong", "/mcp/team", 401, "invalid_api_key"),
        ("site", "/mcp/team", 403, "forbidden"),
        ("other", "/mcp/team", 403, "model_not_allowed"),
        ("app", "/mcp/teem", 404, "model_not_found"),
        ("app", "/mcp/@fake", 404, "model_not_found"),
    ]:
        reply = post(proxy, "tools/call", key, path=path, name="view")
        assert (reply.status_code, reply.json()["error"]["data"]) == (status, {"code": code})
    assert shop.ran == []


def test_a_web_page_cannot_reach_a_proxy_without_keys(start):
    assert post(start(), "tools/list", None, {"Origin": "https://example.com"}).status_code == 403


@pytest.mark.anyio
async def test_the_sdk_client_is_told_why_a_gateway_is_stopped(start, shop, era):
    proxy = start(sources={"a": shop.source("view"), "b": shop.source("view")})

    with pytest.RaisesGroup(
        pytest.RaisesExc(MCPError, match="both source"), flatten_subgroups=True
    ):
        async with over_http(proxy, era):
            pass
    assert post(proxy, "tools/list").status_code == 409


def test_a_source_that_is_down_is_named_and_blocks_nothing(start, shop):
    down = {"url": f"http://127.0.0.1:{free_port()}/mcp"}
    proxy = start(sources={"down": down, "orders": shop.source("view")})

    reply = post(proxy, "tools/list")

    assert [tool["name"] for tool in reply.json()["result"]["tools"]] == ["view"]
    assert reply.headers["toolweave-unavailable-sources"] == "down"
    assert "`down` is unavailable" in post(proxy, "tools/call", name="x").json()["error"]["message"]
    assert post(proxy, "prompts/list").json()["result"]["prompts"] == []


def test_malformed_requests_get_an_error_that_names_the_cause(start):
    proxy = start(limits={"max_body_bytes": 2000, "max_json_depth": 20})
    deep = json.loads("[" * 30 + "]" * 30)
    listing = modern_message("tools/list")
    modern = {"MCP-Protocol-Version": MODERN, "Mcp-Method": "tools/list"}

    for body, headers, status, code, words in [
        ("{", {}, 400, -32700, "not valid JSON"),
        ([PING], {}, 400, -32700, "JSON object"),
        (PING | {"params": {"a": deep}}, {}, 400, -32700, "max_json_depth"),
        (PING | {"params": {"a": "x" * 2000}}, {}, 413, -32600, "max_body_bytes"),
        (PING | {"id": None}, {}, 400, -32600, "one JSON-RPC"),
        (PING | {"id": True}, {}, 400, -32600, "one JSON-RPC"),
        (PING | {"params": []}, {}, 400, -32600, "one JSON-RPC"),
        (PING | {"method": {}}, {}, 400, -32600, "one JSON-RPC"),
        ({"jsonrpc": "2.0", "id": 1, "result": {}}, {}, 400, -32600, "one JSON-RPC"),
        (PING | {"method": "tools/call", "params": {"name": 5}}, {}, 400, -32602, "params.name"),
        (PING | {"method": "tools/melt"}, {}, 200, -32601, "not found"),
        (PING, {"X-Conversation-Token": "x" * 200}, 400, -32600, "128 characters"),
        (listing, {}, 400, -32020, "mcp-protocol-version"),
        (listing, modern | {"Mcp-Method": "ping"}, 400, -32020, "mcp-method"),
        (PING, modern, 400, -32602, "_meta"),
        (modern_message("ping"), modern | {"Mcp-Method": "ping"}, 404, -32601, "not found"),
    ]:
        content = body if isinstance(body, str) else json.dumps(body)
        reply = proxy.request("POST", "/mcp/team", None, headers, content=content)
        error = reply.json()["error"]
        assert (reply.status_code, error["code"]) == (status, code), body
        assert words in error["message"]


def test_a_body_may_be_as_large_and_deep_as_the_limits_say(start, shop):
    proxy = start(sources={"orders": shop.source("view")})
    arguments = {"deep": json.loads("[" * 197 + "]" * 197), "long": "x" * 5_000_000}

    reply = post(proxy, "tools/call", name="view", arguments=arguments)

    assert reply.json()["result"]["isError"] is False
    assert shop.calls[0]["function"]["content"] == arguments


def test_there_are_no_sessions(start):
    proxy = start()
    notice = {"jsonrpc": "2.0", "method": "notifications/initialized"}

    reply = proxy.request("POST", "/mcp/team", json=PING)

    assert reply.json() == {"jsonrpc": "2.0", "id": 7, "result": {}}
    assert "mcp-session-id" not in reply.headers
    assert proxy.request("POST", "/mcp/team", json=notice).status_code == 202
    assert [proxy.request(m, "/mcp/team").status_code for m in ("GET", "DELETE")] == [405, 405]


def test_a_client_that_takes_only_json_gets_no_stream(start, open_workshop):
    proxy = start(sources={"w": open_workshop().source})
    params = {"name": "count", "arguments": {"to": 2}, "_meta": {"progressToken": 1}}
    call, accept = PING | {"method": "tools/call", "params": params}, {"Accept": "application/json"}

    reply = proxy.request("POST", "/mcp/team", None, accept, json=call)

    assert reply.json()["result"]["content"][0]["text"] == "counted to 2"
    assert post(proxy, "subscriptions/listen", None, accept, notifications={}).status_code == 406


def test_an_argument_that_is_mirrored_in_a_header_must_match_it(start, shop):
    schema = {"type": "object", "properties": {"area": {"type": "string", "x-mcp-header": "Area"}}}
    proxy = start(sources={"orders": shop.source("view", schema=schema)})

    statuses = [
        post(proxy, "tools/call", None, headers, name="view", arguments={"area": "eu"}).status_code
        for headers in ({}, {"Mcp-Param-Area": "us"}, {"Mcp-Param-Area": "eu"})
    ]

    assert statuses == [400, 400, 200]
    assert shop.ran == ["view"]


def test_the_sdk_is_not_imported_until_it_is_needed():
    script = "import sys, proxy.app; assert not {'mcp', 'mcp_types'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
