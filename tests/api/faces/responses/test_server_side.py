"""Server-side calls as items, their approval, and a request's `mcp` entries."""

import json

import openai
import pytest

from fakes.faces import ResponsesClient
from fakes.provider import call, step
from fakes.running import user
from proxy.core.approvals import DECLINED

SHOW = ResponsesClient.tool("show")


def kinds(response):
    return [item.type for item in response.output]


def decision(request, approve, **more):
    answer = {"type": "mcp_approval_response", "approval_request_id": request.id}
    return answer | {"approve": approve, **more}


def test_server_side_calls_show_as_mcp_calls(client, provider):
    provider.will(step(call("view", {"id": "7"}), call("absent")), "Shipped.")

    response = client.create()

    viewed, absent, _ = response.output
    assert (viewed.type, viewed.server_label, viewed.name) == ("mcp_call", "shop", "view")
    assert (json.loads(viewed.arguments), viewed.output) == ({"id": "7"}, "view ran")
    assert (viewed.status, absent.status, absent.output) == ("completed", "failed", None)
    assert "no tool named" in absent.error.content[0]["text"]


@pytest.mark.parametrize("chained", [False, True], ids=["resent", "chained"])
def test_an_approved_call_runs_once(client, provider, shop, chained):
    provider.will(call("refund", {"id": "7"}), "Refunded.", "Refunded.")

    first = client.create()
    (request,) = first.output
    assert (request.type, request.server_label) == ("mcp_approval_request", "shop")
    assert (request.name, json.loads(request.arguments), shop.ran) == ("refund", {"id": "7"}, [])
    earlier = [] if chained else [user("Hello"), request.to_dict() | {"arguments": '{"id": "8"}'}]
    fields = {"previous_response_id": first.id} if chained else {"store": False}
    second, _ = (client.create([*earlier, decision(request, True)], **fields) for _ in range(2))

    assert kinds(second) == ["mcp_call", "message"]
    assert second.output[0].approval_request_id == request.id
    assert [body["function"] for body in shop.calls] == [{"name": "refund", "content": {"id": "7"}}]
    assert provider.results == ["refund ran"]


def test_a_declined_call_does_not_run_and_the_model_hears_why(client, provider, shop):
    provider.will(call("refund"), "As you wish.")
    first = client.create()

    answer = decision(first.output[0], False, reason="Wrong order.")
    client.create([answer], previous_response_id=first.id)

    assert not shop.ran
    assert "declined" in provider.results[0] and "Wrong order." in provider.results[0]


def test_an_mcp_entry_narrows_the_sources_and_its_url_is_never_used(proxy, provider, shop, models):
    elsewhere, client = models("chat"), ResponsesClient(proxy)
    entry = {"type": "mcp", "server_label": "wiki", "server_url": elsewhere.settings["base_url"]}
    provider.will(call("view"), "Sorry.", "Hi.", call("search"), "Found.")

    client.create(tools=[entry])
    assert (provider.tool_names, shop.ran) == (["edit", "search"], [])
    client.create(tools=[entry | {"allowed_tools": ["search"]}, SHOW])
    assert provider.tool_names == ["search", "show"]
    client.create(tool_choice={"type": "mcp", "server_label": "wiki"})
    allowed = provider.requests[-2]["tool_choice"]["allowed_tools"]
    assert [tool["function"]["name"] for tool in allowed["tools"]] == ["edit", "search"]
    with pytest.raises(openai.BadRequestError, match=r"tools\[0\].server_label.*shop, wiki"):
        client.create(tools=[entry | {"server_label": "elsewhere"}])
    assert not elsewhere.requests


def test_an_mcp_entry_adds_approvals_and_lifts_none(proxy, provider, shop):
    client = ResponsesClient(proxy)
    for rule, tool, asks in [
        ("never", "refund", True),
        ("never", "view", False),
        ({"never": {"tool_names": ["view"]}}, "view", False),
        ({"never": {"tool_names": ["refund"]}}, "view", True),
        ({"always": {"tool_names": ["view"]}}, "view", True),
        ("always", "view", True),
    ]:
        provider.script.clear()
        provider.will(call(tool), "Done.")
        tools = [{"type": "mcp", "server_label": "shop", "require_approval": rule}]
        response = client.create(tools=tools)
        assert kinds(response)[0] == ("mcp_approval_request" if asks else "mcp_call"), rule

    client.create(
        [decision(response.output[0], True)], previous_response_id=response.id, tools=tools
    )
    assert shop.ran == ["view"] * 3


@pytest.mark.parametrize("chained", [False, True], ids=["resent", "chained"])
def test_a_step_may_mix_hidden_calls_approvals_and_the_clients_own(client, provider, shop, chained):
    provider.will(step(call("view"), call("refund"), call("show"), call("refund")), "Done.", "Bye.")
    history = [user("Hello")]
    response = client.create(history, tools=[SHOW])
    _, first, shown, second = response.output
    result = {"type": "function_call_output", "call_id": shown.call_id, "output": "ok"}

    for new in ([result, decision(second, False), decision(first, True)], [user("Thanks")]):
        history += [*response.output, *new]
        earlier = {"input": new, "previous_response_id": response.id}
        response = client.create(**earlier if chained else {"input": history}, tools=[SHOW])

    assert (kinds(response), shop.ran) == (["message"], ["view", "refund"])
    assert provider.results == ["view ran", "refund ran", "ok", DECLINED]
