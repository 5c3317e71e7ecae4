import asyncio
import json

import psutil
import pytest
from mcp.client.subscriptions import PromptsListChanged, SubscriptionLost, ToolsListChanged

from fakes.mcp_clients import names, over_http, post, text, until
from fakes.serving import wait_for
from fakes.workshop import workshop_child

pytestmark = pytest.mark.anyio

EVERYTHING = {f"{kind}_list_changed": True for kind in ("tools", "prompts", "resources")}


async def heard(stream):
    async with asyncio.timeout(30):
        return await anext(stream)


async def test_a_sources_changes_are_passed_on(start, open_workshop, source_era):
    proxy = start(sources={"w": open_workshop(source_era).source})

    async with over_http(proxy) as client, client.listen(**EVERYTHING) as stream:
        await client.call_tool("grow", {"name": "plane"})

        assert {await heard(stream), await heard(stream)} == {
            ToolsListChanged(),
            PromptsListChanged(),
        }
        assert "plane" in await names(client)
        assert (await client.get_prompt("plane")).messages[0].content.text == "grown"


async def test_a_stream_carries_only_what_was_asked_for_and_what_its_key_sees(start, open_workshop):
    keys = {"app": {"key": "app", "deny_tools": ["secret"]}}
    proxy = start(sources={"w": open_workshop().source}, keys=keys)
    wanted = {"tools_list_changed": True, "resource_subscriptions": ["workshop://rules"]}

    async with over_http(proxy, key="app") as client, client.listen(**wanted) as stream:
        assert not stream.honored.resource_subscriptions
        await client.call_tool("grow", {"name": "secret"})
        await client.call_tool("grow", {"name": "plane"})

        assert await heard(stream) == ToolsListChanged()
        assert "plane" in await names(client)


async def test_a_stream_follows_the_configuration_and_keeps_no_old_source_open(
    start, write_config, shop
):
    proxy = start(sources={"w": workshop_child()})
    wait_for(lambda: post(proxy, "tools/list").json()["result"]["tools"], 60)

    async with over_http(proxy) as client, client.listen(tools_list_changed=True) as stream:
        child = json.loads(text(await client.call_tool("inspect")))["pid"]
        write_config(sources={"orders": shop.source("view")})

        assert await heard(stream) == ToolsListChanged()
        assert await names(client) == ["view"]
        await until(lambda: not psutil.pid_exists(child))


@pytest.mark.parametrize(
    ("later", "words"),
    [({"key": "new"}, "revoked"), ({"key": "old", "gateways": []}, "may not use")],
)
async def test_a_stream_ends_when_its_key_loses_the_gateway(start, write_config, later, words):
    proxy = start(keys={"app": {"key": "old"}})

    async with over_http(proxy, key="old") as client, client.listen(**EVERYTHING) as stream:
        write_config(keys={"app": later})

        with pytest.raises(SubscriptionLost) as ended:
            await heard(stream)
    assert words in str(ended.value.__cause__)


async def test_a_stream_does_not_hold_up_a_shutdown(write_config, spawn):
    proxy = spawn(write_config(limits={"shutdown_seconds": 600}))

    async with over_http(proxy) as client, client.listen(**EVERYTHING) as stream:
        proxy.server.terminate()

        with pytest.raises(StopAsyncIteration):
            await heard(stream)
    assert proxy.server.wait(60) == 0
