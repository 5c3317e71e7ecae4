import asyncio
import json
import subprocess
from contextlib import nullcontext

import psutil
import pytest

from fakes.mcp_clients import User, modern_message, names, over_stdio, text, until
from fakes.serving import run_toolweave, toolweave, wait_for
from fakes.workshop import ERAS, HANDSHAKE, MODERN, Workshop, workshop_child


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize(("era", "source_era"), [ERAS, ERAS[::-1]])
async def test_a_desktop_client_gets_everything(
    anyio_backend, write_config, serve, shop, era, source_era
):
    workshop = Workshop(source_era)
    sources = {"w": {"url": f"{serve(workshop.app).url}/mcp"}, "orders": shop.source("refund")}
    team = {"model": None, "require_approval": ["refund"]}
    path = write_config(team, sources=sources)
    user, notices, steps = User(name="Ann"), [], []

    async def on_message(message):
        notices.append(message.method)

    async def on_progress(progress, *_):
        steps.append(progress)

    handlers = {"elicitation_callback": user, "message_handler": on_message}
    async with over_stdio(era, "team", "--config", path, **handlers) as client:
        assert (client.protocol_version, client.instructions) == (era, "Measure twice.")
        assert client.server_capabilities.tools.list_changed
        assert (await client.call_tool("add", {"a": 1, "b": 2})).structured_content == {"result": 3}
        assert (await client.read_resource("workshop://rules")).contents[0].text == "Wear goggles."
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["review"]

        await client.call_tool("count", {"to": 2}, progress_callback=on_progress)
        await until(lambda: steps == [1, 2])

        assert text(await client.call_tool("greet")) == "Hello, Ann"
        assert text(await client.call_tool("refund")) == "refund ran"
        assert user.asked == ["Your name?", "Run `refund` with these arguments?\n{}"]

        waiting = asyncio.create_task(client.call_tool("wait", {"seconds": 600}))
        await until(lambda: workshop.events == ["started"])
        waiting.cancel()
        await until(lambda: workshop.events == ["started", "cancelled"])

        async with client.listen(tools_list_changed=True) if era == MODERN else nullcontext():
            await client.call_tool("grow", {"name": "plane"})
            await until(lambda: "notifications/tools/list_changed" in notices)
            assert "plane" in await names(client)

            notices.clear()
            write_config(team, sources={"orders": sources["orders"]})
            await until(lambda: "notifications/tools/list_changed" in notices)
            assert await names(client) == ["refund"]


@pytest.fixture
def talk(cleanup):
    """Starts `toolweave stdio`, whose `ask` sends one line and reads the answer."""

    def talk(*args, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = cleanup.enter_context(toolweave("stdio", *args, **pipes, **options))
        cleanup.callback(process.kill)

        def ask(method, **params):
            print(json.dumps(modern_message(method, **params)), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        process.ask = ask
        return process

    return talk


@pytest.mark.parametrize("stop", [lambda p: p.stdin.close(), lambda p: p.terminate()])
def test_it_leaves_no_child_and_no_file_behind(talk, tmp_path, stop):
    servers = tmp_path / "mcp.json"
    servers.write_text(json.dumps({"mcpServers": {"w": workshop_child(HANDSHAKE)}}))
    process = talk("--mcp-config", servers, cwd=tmp_path)
    wait_for(lambda: process.ask("tools/list")["result"]["tools"], 60)
    seen = process.ask("tools/call", name="inspect")["result"]["content"][0]["text"]

    stop(process)

    assert process.wait(60) == 0
    assert not psutil.pid_exists(json.loads(seen)["pid"])
    assert list(tmp_path.iterdir()) == [servers]


def test_the_limits_hold_and_half_an_emoji_is_read(talk, write_config, shop):
    limits = {"max_body_bytes": 2000, "max_json_depth": 20}
    path = write_config(sources={"orders": shop.source("view")}, limits=limits)
    process = talk("team", "--config", path)

    def view(value):
        return process.ask("tools/call", name="view", arguments={"value": value})

    assert "max_body_bytes" in view("x" * 2000)["error"]["message"]
    assert "max_json_depth" in view(json.loads("[" * 20 + "]" * 20))["error"]["message"]
    view("cut \ud83d")
    assert [call["function"]["content"] for call in shop.calls] == [{"value": "cut \ufffd"}]


def test_requests_that_are_piped_in_are_answered_and_audited(write_config, start, shop):
    sections = {"sources": {"orders": shop.source("view")}}
    sections["keys"] = {"ops": {"key": "a", "type": "admin"}}
    line = json.dumps(modern_message("tools/call", name="view"))

    ended = run_toolweave("stdio", "team", "--config", write_config(**sections), input=line)

    assert json.loads(ended.stdout)["result"]["content"][0]["text"] == "view ran"
    (row,) = start(**sections).request("GET", "/admin/v1/calls", "a").json()["data"]
    assert (row["key"], row["tool"], row["outcome"]) == ("local", "view", "ok")


def test_an_unknown_gateway_is_named_with_a_fix(write_config):
    ended = run_toolweave("stdio", "teem", "--config", write_config())

    assert ended.returncode != 0
    assert "no gateway `teem`" in ended.stdout and "team" in ended.stdout
    assert "Traceback" not in ended.stdout
