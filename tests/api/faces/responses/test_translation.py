"""What a request and a reply become on their way, and what is refused."""

import json
import time

import openai
import pytest
from pydantic import BaseModel

from fakes.apis import message_item, responses_reply
from fakes.faces import ResponsesClient
from fakes.provider import call, failure
from fakes.running import user
from fakes.streams import DONE, completion, delta, sse, tc
from proxy.api import delivery

SHOW = ResponsesClient.tool("show")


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

    assert [item.type for item in first.output] == ["web_search_call", "message"]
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
    assert ([item.type for item in empty.output], empty.output_text) == (["message"], "")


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


def test_a_public_key_gets_no_source_a_token_limit_and_nothing_stored(proxy, provider, database):
    provider.will("Hi.")

    response = ResponsesClient(proxy, key="public").create(max_output_tokens=10**6)

    assert (provider.tool_names, provider.requests[0]["max_completion_tokens"]) == ([], 4096)
    with database.begin() as connection:
        names = connection.exec_driver_sql("SELECT name FROM records").scalars().all()
    assert not [name for name in names if name.startswith("response")]
    assert proxy.request("GET", f"/v1/responses/{response.id}", "public").status_code == 403
