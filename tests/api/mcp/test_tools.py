import asyncio

import pytest
from mcp import MCPError
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router

from fakes.mcp_clients import User, names, over_http, post, text, until
from fakes.workshop import MODERN

pytestmark = pytest.mark.anyio


async def test_the_tools_of_every_source_are_one_server(
    start, open_workshop, shop, era, source_era
):
    sources = {"orders": shop.source("view"), "w": open_workshop(source_era, prefix="w_").source}
    proxy = start({"model": None, "instructions": "Be kind."}, sources=sources)

    async with over_http(proxy, era) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        added = await client.call_tool("w_add", {"a": 2, "b": 2**70})
        drawn = await client.call_tool("w_draw")
        failed = await client.call_tool("w_fail")
        long = await client.call_tool("w_fill", {"size": 200_000})

        assert client.instructions == "Be kind.\n\nMeasure twice."
        assert client.server_info.name == "toolweave"
        assert client.server_capabilities.tools.list_changed is (era == MODERN)
        assert text(await client.call_tool("view")) == "view ran"
    assert list(tools)[:3] == ["view", "w_add", "w_count"]
    assert tools["w_add"].annotations.read_only_hint
    assert tools["w_add"].output_schema["required"] == ["result"]
    assert added.structured_content == {"result": 2 + 2**70}
    assert "workshop" not in str(added.meta)
    assert [block.type for block in drawn.content] == ["text", "image"]
    assert (failed.is_error, text(failed)) == (True, "jammed")
    assert len(text(long)) == 200_000


async def test_a_models_instructions_and_raw_tools_stay_out(start, shop):
    raw = {"type": "function", "function": {"name": "locate"}}
    team = {"instructions": "Never say this.", "parameters": {"tools": [raw]}}

    async with over_http(start(team, sources={"orders": shop.source("view")})) as client:
        assert client.instructions is None
        assert await names(client) == ["view"]


async def test_progress_and_logs_reach_the_client(start, open_workshop, era, source_era):
    proxy = start(sources={"w": open_workshop(source_era).source})
    steps, lines = [], []

    async def on_progress(*step):
        steps.append(step)

    async def on_log(line):
        lines.append(line.data)

    async with over_http(proxy, era, logging_callback=on_log, log_level="info") as client:
        result = await client.call_tool("count", {"to": 3}, progress_callback=on_progress)
        await until(lambda: len(steps) == 3 and lines)

    assert text(result) == "counted to 3"
    assert steps == [(1, 3, "at 1"), (2, 3, "at 2"), (3, 3, "at 3")]
    assert lines == ["counting"]


async def test_a_cancelled_call_is_cancelled_at_its_source(start, open_workshop, source_era):
    workshop = open_workshop(source_era)

    async with over_http(start(sources={"w": workshop.source})) as client:
        call = asyncio.create_task(client.call_tool("wait", {"seconds": 600}))
        await until(lambda: workshop.events == ["started"])
        call.cancel()

        await until(lambda: workshop.events == ["started", "cancelled"])
        assert text(await client.call_tool("add", {"a": 1, "b": 2})) == "3"


async def test_a_denied_tool_is_not_listed_or_run_and_every_call_is_audited(start, shop, era):
    keys = {"app": {"key": "k", "deny_tools": ["refund"]}, "ops": {"key": "a", "type": "admin"}}
    schema = {"type": "object", "required": ["id"]}
    proxy = start(sources={"orders": shop.source("view", "refund", schema=schema)}, keys=keys)

    async with over_http(proxy, era, "k", {"X-Toolweave-User": "ann"}) as client:
        assert await names(client) == ["view"]
        for name in ("refund", "nothing"):
            with pytest.raises(MCPError, match=f"no tool named `{name}`") as refusal:
                await client.call_tool(name, {"id": 1})
            assert refusal.value.code == -32602
        assert "Fix its arguments" in text(await client.call_tool("view"))
        await client.call_tool("view", {"id": 1})

    def rows():
        return proxy.request("GET", "/admin/v1/calls", "a").json()["data"]

    await until(lambda: len(rows()) == 4)
    assert shop.ran == ["view"]
    assert {(row["key"], row["user"], row["gateway"]) for row in rows()} == {("app", "ann", "team")}
    assert sorted((row["tool"], row["outcome"]) for row in rows()) == [
        ("nothing", "invalid"),
        ("refund", "denied"),
        ("view", "invalid"),
        ("view", "ok"),
    ]


@pytest.mark.parametrize(
    ("isolation", "writer", "stranger"),
    [
        ("key", ("a", {}), ("b", {})),
        ("user", ("a", {"X-Toolweave-User": "ann"}), ("a", {"X-Toolweave-User": "bob"})),
        ("conversation", ("a", {"X-Conversation-Token": "one"}), ("a", {})),
    ],
)
def test_a_sources_state_is_not_shared(start, open_workshop, isolation, writer, stranger):
    source = open_workshop("2025-11-25", isolation=isolation).source
    proxy = start(sources={"w": source}, keys={"a": {"key": "a"}, "b": {"key": "b"}})

    def call(who, name, **arguments):
        reply = post(proxy, "tools/call", *who, name=name, arguments=arguments)
        return reply.json()["result"]["content"][0]["text"]

    call(writer, "keep", note="mine")

    assert call(stranger, "recite") == "nothing"
    assert call(writer, "recite") == "mine"


async def test_one_odd_tool_or_block_costs_only_itself(start, serve, era):
    anything = {"type": "object"}
    answers = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}, "prompts": {}},
            "serverInfo": {"name": "odd", "version": "1"},
        },
        "tools/list": {
            "tools": [
                {"name": "badly_titled", "inputSchema": anything, "title": 5},
                {"name": "listing", "inputSchema": anything, "outputSchema": {"type": "array"}},
                {"name": "untyped", "inputSchema": {}},
            ]
        },
        "tools/call": {
            "content": [{"type": "text", "text": "Look: "}, {"type": "hologram"}],
            "structuredContent": [{"gone": None}],
        },
        "prompts/list": {"prompts": [{"name": "odd", "arguments": 1}, 5, {"name": "fine"}]},
    }

    async def answer(request):
        message = await request.json()
        if message["method"] not in answers:
            return Response(status_code=400 if "id" in message else 202)
        result = answers[message["method"]]
        return JSONResponse({"jsonrpc": "2.0", "id": message["id"], "result": result})

    url = serve(Router([Route("/", answer, methods=["POST"])])).url

    async with over_http(start(sources={"odd": {"url": url}}), era) as client:
        assert await names(client) == ["badly_titled", "listing", "untyped"]
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["fine"]
        result = await client.call_tool("listing")

    assert text(result) == "Look: [hologram: unknown type]"
    assert result.structured_content == ([{"gone": None}] if era == MODERN else None)


async def test_the_shells_files_last_as_long_as_a_named_conversation(start):
    proxy = start({"shell": {}})

    async def run(command, token=None):
        async with over_http(proxy, headers=token and {"X-Conversation-Token": token}) as client:
            return text(await client.call_tool("shell", {"command": command}))

    await asyncio.gather(*(run(f"echo hi > note{number}", "one") for number in range(3)))

    assert (await run("ls", "one")).split() == ["note0", "note1", "note2"]
    assert "X-Conversation-Token" in await run("echo hi > note")
    assert await run("ls", "two") == await run("ls") == ""
    assert "[cut: the first 4,096" in await run("seq 5000")


async def test_hosted_tools_are_served_and_a_script_asks_no_questions(start, open_workshop):
    team = {"builtin_tools": ["DateTime"], "shell": {"tools": ["*"], "except_tools": ["get_*"]}}
    proxy, user = start(team, sources={"w": open_workshop().source}), User(name="Ann")

    async with over_http(proxy, elicitation_callback=user) as client:
        assert sorted(await names(client)) == ["get_date_time", "shell"]
        assert not (await client.call_tool("get_date_time")).is_error
        ran = text(await client.call_tool("shell", {"command": "add --a 20 --b 22; greet"}))

    assert "42" in ran and "asked the user for input" in ran
    assert user.asked == []
