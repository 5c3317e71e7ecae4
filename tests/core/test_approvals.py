import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from fakes.provider import call, step
from fakes.running import client_tool, tool_result, user
from fakes.serving import wait_for


@pytest.fixture
def settings(shop, provider):
    provider.will(step(call("view"), call("s_refund", {"amount": 5})))
    provider.otherwise = "Done."
    sources = {"shop": shop.source("refund", prefix="s_"), "desk": shop.source("view")}
    return {"team": {"require_approval": ["refund"]}, "sources": sources}


def ask(proxy, answer, **fields):
    """The history with the approval request, and this answer to it."""
    message = proxy.post(**fields).json()["choices"][0]["message"]
    return [user("Hello"), message, tool_result(message["tool_calls"][0]["id"], answer)]


def test_a_guarded_call_is_handed_to_the_client_to_approve(start, settings, shop, stream):
    choice = (
        start(**settings).chat(stream=stream, extra_body={"conversation_token": "t"}).choices[0]
    )

    (request,) = choice.message.tool_calls
    assert request.function.name == "request_approval" and request.id != "call_1"
    assert json.loads(request.function.arguments) == {
        "tool": "s_refund",
        "arguments": {"amount": 5},
    }
    assert shop.ran == ["view"]


def test_concurrent_approvals_on_two_nodes_run_the_stored_call_once(
    start, settings, provider, shop
):
    shop.handlers["refund"] = lambda arguments: asyncio.sleep(0.3, f"sent {arguments['amount']}")
    nodes = [start(**settings), start(**settings)]
    history = ask(nodes[0], "approve")
    tampered = '{"tool": "s_refund", "arguments": {"amount": 5000}}'
    history[1]["tool_calls"][0]["function"]["arguments"] = tampered

    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda node: node.post(messages=history), nodes * 3))

    assert [reply.status_code for reply in replies] == [200] * 6
    assert shop.ran == ["view", "refund"]
    for request in provider.requests[1:]:
        assert request["messages"][1:] == [
            step(call("view"), call("s_refund", {"amount": 5})),
            tool_result("call_0", "view ran"),
            tool_result("call_1", "sent 5"),
        ]


@pytest.mark.parametrize("answer", ["no", "", "do not approve"])
def test_anything_else_declines_for_good(start, settings, provider, shop, answer):
    proxy = start(**settings)
    history = ask(proxy, answer)

    proxy.post(messages=history)
    proxy.post(messages=[*history[:2], history[2] | {"content": "approve"}])

    assert shop.ran == ["view"]
    assert "declined" in provider.results[1]


def test_access_is_checked_again_on_approval(start, settings, provider, shop):
    history = ask(start(**settings, keys={"app": {"key": "k"}}), "approve", key="k")
    restricted = start(**settings, keys={"app": {"key": "k", "deny_tools": ["refund"]}})

    restricted.post("k", messages=history)

    assert shop.ran == ["view"]
    assert provider.results[1].startswith("Error:")


def test_an_approval_that_is_no_longer_stored_is_refused(start, settings, shop):
    proxy = start(**settings)
    history = ask(proxy, "approve", conversation_token="t")
    proxy.request("DELETE", "/v1/conversations/t")

    reply = proxy.post(messages=history)

    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "approval_expired")
    assert shop.ran == ["view"]


def test_forgetting_the_conversation_that_approved_does_not_free_the_call(start, settings, shop):
    proxy = start(**settings)
    history = ask(proxy, "approve", conversation_token="asked")
    proxy.post(messages=history, conversation_token="approved")
    proxy.request("DELETE", "/v1/conversations/approved")

    assert proxy.post(messages=history).status_code == 200
    assert shop.ran == ["view", "refund"]


def test_the_approval_tools_name_is_reserved(start, settings):
    reply = start(**settings).post(tools=[client_tool("request_approval")])

    assert reply.json()["error"]["code"] == "reserved_tool_name"


def test_after_a_crash_the_outcome_is_unknown(write_config, spawn, start, settings, provider, shop):
    shop.handlers["refund"] = lambda _: asyncio.sleep(60, "sent")
    doomed = spawn(write_config(**settings))
    history = ask(doomed, "approve")
    with ThreadPoolExecutor(1) as pool, suppress(httpx.TransportError):
        approving = pool.submit(doomed.post, messages=history)
        wait_for(lambda: "refund" in shop.ran)
        doomed.server.kill()
        approving.result()

    start(**settings).post(messages=history)

    assert "outcome unknown" in provider.results[1]
    assert shop.ran == ["view", "refund"]
