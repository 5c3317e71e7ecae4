"""Real SDK servers, over each transport and in each era."""

import json
import sys

import httpx
import pytest

from fakes.provider import call, step
from fakes.running import client_tool, tool_result, user
from fakes.serving import wait_for
from fakes.workshop import ERAS, HANDSHAKE, MODERN, Workshop

KINDS = ["modern", "handshake", "sse", "modern-stdio", "handshake-stdio"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_server_is_listed_called_cancelled_and_heard(
    start, workshop, use, listed, provider, kind
):
    proxy = start(sources={"shop": workshop(kind)})
    wait_for(lambda: listed(proxy))

    assert use(proxy, "add", {"a": 2, "b": 3}) == "5"
    assert "Measure twice." in provider.messages[0]["content"]
    assert json.loads(use(proxy, "inspect"))["era"] == (MODERN if "modern" in kind else HANDSHAKE)
    assert use(proxy, "fail") == "Error: jammed"
    assert use(proxy, "draw") == "A dot.\n[image: image/png]"
    assert use(proxy, "count", {"to": 2}) == "counted to 2"
    asked = use(proxy, "greet")
    assert asked.startswith("Error:") and "Your name?" in asked

    provider.will(call("wait", {"seconds": 60}))
    body = {"model": "team", "messages": [user("Wait")], "stream": True}
    with httpx.stream("POST", f"{proxy.url}/v1/chat/completions", json=body, verify=False) as reply:
        lines = reply.iter_lines()
        next(line for line in lines if "Created" in line)
        wait_for(lambda: use(proxy, "events") == "started")
    wait_for(lambda: use(proxy, "events") == "started cancelled")

    use(proxy, "grow", {"name": "sprout"})
    wait_for(lambda: "sprout" in listed(proxy))
    assert use(proxy, "sprout") == "grown"


def test_mcp_server_time_shares_a_step_with_a_function_and_the_client(
    start, provider, shop, listed, stream
):
    clock = {"command": sys.executable, "args": ["-m", "mcp_server_time"]}
    proxy = start(sources={"clock": clock, "orders": shop.source("view_order")})
    wait_for(lambda: "convert_time" in listed(proxy))
    noon = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    provider.will(step(call("convert_time", noon), call("locate"), call("view_order")), "At 21:00.")
    request = {"stream": stream, "tools": [client_tool("locate")]}

    message = proxy.chat("When?", **request).choices[0].message
    [mine] = message.tool_calls
    history = [user("When?"), message, tool_result(mine.id, "Tokyo")]
    answer = proxy.chat(history, **request).choices[0].message

    assert (mine.function.name, answer.content) == ("locate", "At 21:00.")
    assert "T21:00:00+09:00" in provider.results[0]
    assert provider.results[1:] == ["Tokyo", "view_order ran"]


@pytest.mark.parametrize("options", [{"json_response": True}, {"stateless": True}], ids=str)
def test_other_modes_of_the_handshake_era_work(start, workshop, use, options):
    proxy = start(sources={"shop": workshop("handshake", **options)})
    assert use(proxy, "add", {"a": 2, "b": 3}) == "5"


def test_an_sse_server_works_without_being_named_as_one(start, workshop, use):
    proxy = start(sources={"shop": {"url": workshop("sse")["url"]}})
    assert use(proxy, "add", {"a": 2, "b": 3}) == "5"


@pytest.mark.parametrize("after", [*ERAS, "sse"])
@pytest.mark.parametrize("before", [MODERN, HANDSHAKE])
def test_a_restarted_server_is_found_again_even_in_another_era(
    start, serve, use, listed, before, after
):
    old = serve(Workshop(before).app, timeout_graceful_shutdown=0)
    proxy = start(sources={"shop": {"url": f"{old.url}/mcp"}})
    assert use(proxy, "add", {"a": 1, "b": 1}) == "2"
    old.stop()
    assert "did not run" in use(proxy, "add", {"a": 1, "b": 1})

    new = Workshop(after)
    new.server.add_tool(lambda: "new", name="upgrade")
    app = new.server.sse_app(sse_path="/mcp") if after == "sse" else new.app
    serve(app, port=old.port, timeout_graceful_shutdown=0)

    if after != "sse":
        assert use(proxy, "add", {"a": 2, "b": 2}) == "4"
    wait_for(lambda: use(proxy, "add", {"a": 2, "b": 2}) == "4")
    wait_for(lambda: "upgrade" in listed(proxy))


@pytest.mark.parametrize("kind", ["handshake", "sse"])
def test_a_restart_is_noticed_without_a_call(start, serve, listed, kind):
    def app(server):
        return server.sse_app if kind == "sse" else server.app

    old = serve(app(Workshop(HANDSHAKE)), timeout_graceful_shutdown=0)
    proxy = start(sources={"shop": {"url": f"{old.url}/{'sse' if kind == 'sse' else 'mcp'}"}})
    assert "add" in listed(proxy)
    new = Workshop(HANDSHAKE)
    new.server.add_tool(lambda: "new", name="upgrade")

    old.stop()
    serve(app(new), port=old.port, timeout_graceful_shutdown=0)

    wait_for(lambda: "upgrade" in listed(proxy))


@pytest.mark.parametrize("send_context", [False, True])
def test_context_is_sent_only_when_asked_for(start, workshop, use, send_context):
    source = workshop("modern") | {"send_context": send_context}
    proxy = start(sources={"shop": source}, keys={"app": {"key": "key-of-the-app-0123456789"}})
    request = {"user": "ada", "metadata": {"plan": "pro"}, "conversation_token": "talk-1"}

    meta = json.loads(use(proxy, "inspect", key="key-of-the-app-0123456789", **request))["meta"]

    expected = {
        "toolweave/key": "app",
        "toolweave/user": "ada",
        "toolweave/metadata": {"plan": "pro"},
        "toolweave/conversation_token": "talk-1",
    }
    ours = {name: value for name, value in meta.items() if name.startswith("toolweave/")}
    assert ours == (expected if send_context else {})
