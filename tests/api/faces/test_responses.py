import json
import sqlite3
import time

import openai
import pytest
from pydantic import BaseModel

from fakes.apis import message_item, responses_reply
from fakes.faces import ResponsesClient
from fakes.provider import call, failure, step
from fakes.running import user
from fakes.streams import DONE, completion, delta, sse, tc
from proxy.api import delivery

KEYS = {
    "backend": {"key": "unused"},
    "second": {"key": "second"},
    "website": {"key": "public", "type": "public", "gateways": ["team"]},
}
SHOW = ResponsesClient.tool("show")


@pytest.fixture
def proxy(start, shop):
    gateways = {name: {"model": "@fake/small", "sources": ["*"]} for name in ("team", "other")}
    gateways["team"]["require_approval"] = ["refund"]
    sources = {"shop": shop.source("view", "refund"), "wiki": shop.source("search", "edit")}
    return start(sources=sources, gateways=gateways, keys=KEYS)


@pytest.fixture
def client(proxy, stream):
    return ResponsesClient(proxy, stream)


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


def test_a_previous_response_brings_back_its_steps_but_not_its_instructions(client, provider):
    provider.will(step(call("view"), call("show")), "Shown.", "Welcome.")

    first = client.create("Show it", instructions="Old.", tools=[SHOW])
    result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "ok"}
    second = client.create([result], previous_response_id=first.id, tools=[SHOW])
    third = client.create("Thanks", previous_response_id=second.id, instructions="New.")

    said = [message["content"] for message in provider.messages]
    assert said == ["New.", "Show it", None, "view ran", "ok", "Shown.", "Thanks"]
    assert third.conversation_token == first.conversation_token


def test_a_long_chain_and_its_branches_are_whole_and_take_little_room(proxy, provider, tmp_path):
    provider.otherwise = lambda body: f"re {body['messages'][-1]['content']}"
    client, ids = ResponsesClient(proxy), [None]
    for turn in range(40):
        ids.append(client.create(f"<{turn}>", previous_response_id=ids[-1]).id)

    for length in (40, 32, 31, 7, 1):
        client.create("branch", previous_response_id=ids[length])
        expected = [text for n in range(length) for text in (f"<{n}>", f"re <{n}>")]
        assert [message["content"] for message in provider.messages] == [*expected, "branch"]
    with sqlite3.connect(tmp_path / "toolweave.db") as database:
        values = [value for (value,) in database.execute("select value from records")]
    assert sum(b'"<0>"' in value for value in values) == 9  # 1, 2, 4… and three of the branches.


def test_a_chain_lives_while_it_is_used_and_no_longer(start, provider, monkeypatch):
    provider.otherwise = "Hi."
    client, real, ahead = ResponsesClient(start(conversation_ttl=1000)), time.time, 0
    monkeypatch.setattr(time, "time", lambda: real() + ahead)
    last = None
    for _ in range(7):
        last = client.create(previous_response_id=last).id
        ahead += 990

    client.create(previous_response_id=last, store=False)
    assert len(provider.messages) == 15
    ahead += 1300
    with pytest.raises(openai.BadRequestError, match=r"`previous_response_id`.*not stored"):
        client.create(previous_response_id=last)


def test_a_response_is_found_only_by_its_key_gateway_and_user(proxy, provider):
    provider.otherwise = "Hi."
    ours = ResponsesClient(proxy)
    stored, unstored = ours.create("secret", user="ann"), ours.create(user="ann", store=False)
    reference = [{"type": "item_reference", "id": stored.output[0].id}, user("More")]

    for client, name in [
        (ResponsesClient(proxy, key="second"), "ann"),
        (ResponsesClient(proxy, model="other"), "ann"),
        (ours, "bob"),
        (ours, None),
    ]:
        with pytest.raises(openai.BadRequestError, match=r"`previous_response_id`.*not stored"):
            client.create(previous_response_id=stored.id, user=name)
        with pytest.raises(openai.BadRequestError, match=r"`input\[0\].id`.*not stored"):
            client.create(reference, user=name)
    for id in (unstored.id, "resp_123"):
        with pytest.raises(openai.BadRequestError, match=r"`previous_response_id`.*not stored"):
            ours.create(previous_response_id=id, user="ann")
    with pytest.raises(openai.NotFoundError):
        ResponsesClient(proxy, key="second").sdk.responses.retrieve(stored.id)
    with pytest.raises(openai.NotFoundError):
        ours.sdk.responses.delete(stored.id, extra_headers={"X-Toolweave-User": "bob"})
    assert len(provider.requests) == 2


def test_a_stored_response_can_be_read_deleted_and_forgotten(proxy, provider):
    provider.otherwise = "Hi."
    client = ResponsesClient(proxy)
    first = client.create(metadata={"topic": "orders"})
    second, alone = client.create(previous_response_id=first.id), client.create()

    assert client.sdk.responses.retrieve(first.id) == first
    client.sdk.responses.delete(alone.id)
    proxy.request("DELETE", f"/v1/conversations/{first.conversation_token}", "unused")

    for response in (first, second, alone):
        with pytest.raises(openai.NotFoundError):
            client.sdk.responses.retrieve(response.id)


def test_items_sent_by_reference_restore_their_turn(client, provider):
    provider.will(call("view"), "Shipped.", "Welcome.")
    references = [{"type": "item_reference", "id": item.id} for item in client.create().output]

    client.create([user("Hello"), *references, user("Thanks")])

    said = [message["content"] for message in provider.messages]
    assert said == ["Hello", None, "view ran", "Shipped.", "Thanks"]
    with pytest.raises(openai.BadRequestError, match="again"):
        client.create(references * 2)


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


def test_options_reach_a_chat_provider_in_its_words(proxy, provider):
    class Order(BaseModel):
        id: int

    provider.will('{"id": 7}')

    response = ResponsesClient(proxy).sdk.responses.parse(
        model="team",
        input="Hello",
        text_format=Order,
        max_output_tokens=99,
        reasoning={"effort": "high", "summary": "auto"},
        metadata={"a": "b"},
        tools=[SHOW],
        tool_choice={"type": "function", "name": "show"},
        include=["reasoning.encrypted_content"],
        extra_body={"top_k": 3},
    )

    sent = provider.requests[0]
    assert response.output_parsed == Order(id=7)
    assert sent.pop("response_format")["json_schema"]["schema"]["required"] == ["id"]
    assert {name: sent[name] for name in sent.keys() - {"model", "messages", "tools"}} == {
        "max_completion_tokens": 99,
        "reasoning_effort": "high",
        "top_k": 3,
        "tool_choice": {"type": "function", "function": {"name": "show"}},
    }


def test_custom_and_namespaced_tools_make_the_round_trip(over, stream):
    proxy, model = over("responses")
    client = ResponsesClient(proxy, stream)
    grammar = {"type": "grammar", "syntax": "regex", "definition": ".*"}
    patch = {"type": "custom", "name": "patch", "format": grammar}
    tools = [patch, {"type": "namespace", "name": "ui", "description": "", "tools": [SHOW]}]
    items = [
        {"type": "custom_tool_call", "call_id": "a", "name": "patch", "input": " not JSON"},
        {"type": "function_call", "call_id": "b", "name": "ui__show", "arguments": "{}"},
    ]
    model.will(responses_reply(stream, items), "Done.")

    custom, shown = client.create(tools=tools).output
    results = [
        {"type": "custom_tool_call_output", "call_id": "a", "output": "patched"},
        {"type": "function_call_output", "call_id": "b", "output": "shown"},
    ]
    client.create([user("Hello"), custom, shown, *results], tools=tools)

    assert (custom.input, shown.namespace, shown.name) == (" not JSON", "ui", "show")
    assert model.requests[-1]["tools"][2] == patch
    assert model.requests[-1]["input"][1:] == items + results


def test_a_providers_own_tool_works_with_its_items_phases_and_citations(over, stream):
    proxy, model = over("responses")
    client = ResponsesClient(proxy, stream)
    action = {"type": "search", "query": "tides"}
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": action}
    cited = {"type": "url_citation", "url": "u", "title": "t", "start_index": 0, "end_index": 4}
    answer = message_item("Noon.", [cited], id="msg_1", phase="final_answer")
    model.will(responses_reply(stream, [search, answer]), "Welcome.")

    first = client.create(tools=[{"type": "web_search"}], truncation="auto")
    client.create("Thanks", previous_response_id=first.id)

    assert kinds(first) == ["web_search_call", "message"]
    assert first.output[1].content[0].annotations[0].to_dict() == cited
    assert model.requests[0]["tools"][-1] == {"type": "web_search"}
    assert model.requests[0]["truncation"] == "auto"
    assert model.requests[1]["input"][1:3] == [search, answer]


def test_a_cut_reply_a_refusal_and_logprobs_keep_their_meaning(client, provider):
    logprobs = {"content": [{"token": "On", "logprob": -0.5, "bytes": None, "top_logprobs": []}]}
    provider.will(
        completion({"content": "On"}, finish="length", logprobs=logprobs),
        completion({"content": None, "refusal": "No."}),
        completion({"content": ""}),
    )

    cut, refused, empty = client.create(top_logprobs=1), client.create(), client.create()

    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert cut.output[0].content[0].logprobs[0].logprob == -0.5
    assert refused.output[0].content[0].refusal == "No."
    assert (kinds(empty), empty.output_text) == (["message"], "")


def test_calls_whose_pieces_are_mixed_stream_apart(start, provider):
    pieces = [tc("a", '{"x"', index=0, id="1"), tc("b", '{"y"', index=1, id="2")]
    pieces += [tc(None, ":1}", index=0), tc(None, ":2}", index=1)]
    provider.will(sse(*pieces, delta("tool_calls"), DONE, pause=0.01))

    said = ResponsesClient(start(), stream=True).say("Hello")

    assert said.calls == [("1", "a", {"x": 1}), ("2", "b", {"y": 2})]


def test_a_quiet_stream_stays_alive_and_a_failed_one_says_so(proxy, provider, shop, monkeypatch):
    monkeypatch.setattr(delivery, "KEEP_ALIVE_SECONDS", 0.05)
    shop.handlers["view"] = lambda _: time.sleep(0.3) or "slow"
    provider.will(call("view"), failure(400, "Too much.", param="max_completion_tokens"))
    client = ResponsesClient(proxy, stream=True)

    with pytest.raises(openai.APIError, match="Too much"):
        client.create()

    *_, error, failed = client.events
    assert [event["type"] for event in client.events].count("response.in_progress") > 1
    assert (error["param"], failed["response"]["status"]) == ("max_output_tokens", "failed")


def test_a_history_from_another_server_is_understood(proxy, provider):
    provider.will("Fine.")
    served = {"id": "mcp_1", "server_label": "x", "name": "a.b", "arguments": "{}", "output": "42"}
    asked = {"type": "function_call", "call_id": "c", "name": "show", "arguments": "{}"}

    ResponsesClient(proxy).create(
        [
            {"type": "mcp_list_tools", "id": "mcpl_1", "server_label": "x", "tools": []},
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAA"},
            {"type": "mcp_call", **served},
            *({"role": "assistant", "content": "Look."}, asked, user("Hurry")),
            {"type": "function_call_output", "call_id": "c", "output": "ok"},
        ]
    )

    said = [(message["role"], message["content"]) for message in provider.messages]
    assert said == [
        *(("assistant", None), ("tool", "42"), ("assistant", "Look."), ("tool", "ok")),
        ("user", "Hurry"),
    ]
    assert "gAAA" not in json.dumps(provider.requests)


def test_refusals_name_the_clients_own_field(proxy, provider):
    asked = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    sealed = {"type": "reasoning", "encrypted_content": f"sealed-tw{'0' * 30}.!"}
    shop = {"type": "mcp", "server_label": "shop"}
    for key, fields, param in [
        ("unused", {"input": None}, "input"),
        ("unused", {"input": [7]}, "input[0]"),
        ("unused", {"input": [{"role": "robot", "content": "x"}]}, "input[0].role"),
        ("unused", {"input": [user([{"type": "input_image"}])]}, "input[0].content[0]"),
        ("unused", {"input": [{"type": "computer_call"}]}, "input[0].type"),
        ("unused", {"input": [asked]}, "input"),
        ("unused", {"input": [{"type": "function_call_output", "call_id": "c"}]}, "input"),
        ("unused", {"input": [sealed]}, "input[0].encrypted_content"),
        ("unused", {"max_output_tokens": "9"}, "max_output_tokens"),
        ("unused", {"text": {"format": {"type": "xml"}}}, "text.format.type"),
        ("unused", {"tools": [{"type": "function", "function": {}}]}, "tools[0].name"),
        ("unused", {"tools": [ResponsesClient.tool("view")]}, "tools"),
        ("unused", {"tools": [{"type": "apply_patch"}]}, "tools[0].type"),
        ("unused", {"tools": [shop | {"headers": {"a": "b"}}]}, "tools[0].headers"),
        ("unused", {"tools": [shop, {"type": "web_search"}]}, "tools[1] (web_search)"),
        ("unused", {"background": True}, "background"),
        ("unused", {"conversation": "conv_1"}, "conversation"),
        ("unused", {"truncation": "auto"}, "truncation"),
        ("unused", {"reasoning": {"mode": "pro"}}, "reasoning.mode"),
        ("unused", {"n": 2}, "n"),
        ("public", {"store": True}, "store"),
        ("public", {"previous_response_id": "resp_1"}, "previous_response_id"),
        ("public", {"input": [{"id": "msg_1"}]}, "item_reference"),
        ("public", {"tools": [shop]}, "tools[0] (mcp)"),
        ("public", {"tools": [{"type": "web_search"}]}, "tools[0] (web_search)"),
        ("public", {"prompt": {"id": "pmpt_1"}}, "prompt"),
        ("public", {"builtin_tools": {"tools": ["DateTime"]}}, "builtin_tools"),
    ]:
        body = {"model": "team", "input": "Hello"} | fields
        reply = proxy.request("POST", "/v1/responses", key, json=body)
        assert (reply.status_code, reply.json()["error"]["param"]) == (400, param), reply.text
    assert not provider.requests


def test_a_public_key_gets_no_source_a_token_limit_and_nothing_stored(proxy, provider, tmp_path):
    provider.will("Hi.")

    response = ResponsesClient(proxy, key="public").create(max_output_tokens=10**6)

    assert (provider.tool_names, provider.requests[0]["max_completion_tokens"]) == ([], 4096)
    with sqlite3.connect(tmp_path / "toolweave.db") as database:
        assert not database.execute("select 1 from records where name like 'response%'").fetchall()
    assert proxy.request("GET", f"/v1/responses/{response.id}", "public").status_code == 403
