"""Providers with `api: responses` and `api: anthropic`, behind the chat face."""

import json

import openai
import pytest
from starlette.responses import JSONResponse

from fakes.apis import anthropic_reply, events, message_item, responses_reply
from fakes.faces import ChatClient
from fakes.provider import call, failure, step
from fakes.running import client_tool, tool_result, user
from proxy.core import failover

APIS = ["responses", "anthropic"]
SCHEMA = {"type": "object", "properties": {}}
OPTIONS = {
    "max_completion_tokens": 99,
    "reasoning_effort": "low",
    "user": "ann",
    "temperature": 1,
    "frequency_penalty": 0,
    "n": 1,
    "parallel_tool_calls": False,
    "prompt_cache_key": "k",
    "tool_choice": {"type": "function", "function": {"name": "show"}},
    "response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": SCHEMA}},
}


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(failover, "BACKOFF_SECONDS", ())


def test_a_chat_request_in_the_words_of_responses(over):
    proxy, model = over("responses", settings={"api_key": "sk-1"}, sources={})
    model.will("{}")

    usage = proxy.chat(tools=[client_tool("show")], **OPTIONS).usage

    assert model.headers[0]["authorization"] == "Bearer sk-1"
    assert (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens) == (10, 4)
    assert model.requests[0] == {
        "model": "small",
        "max_output_tokens": 99,
        "user": "ann",
        "temperature": 1,
        "reasoning": {"effort": "low"},
        "parallel_tool_calls": False,
        "prompt_cache_key": "k",
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "input": [{"type": "message", "role": "user", "content": "Hello"}],
        "tools": [{"type": "function", "name": "show", "parameters": SCHEMA, "strict": False}],
        "tool_choice": {"type": "function", "name": "show"},
        "text": {"format": {"type": "json_schema", "name": "x", "schema": SCHEMA}},
    }


def test_a_chat_request_in_the_words_of_anthropic(over):
    proxy, model = over("anthropic", settings={"api_key": "sk-1"}, sources={})
    model.will("{}")

    usage = proxy.chat(tools=[client_tool("show")], stop="END", **OPTIONS).usage

    headers = model.headers[0]
    assert (headers["x-api-key"], headers["anthropic-version"]) == ("sk-1", "2023-06-01")
    assert (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens) == (10, 4)
    assert model.requests[0] == {
        "model": "small",
        "max_tokens": 99,
        "metadata": {"user_id": "ann"},
        "temperature": 1,
        "thinking": {"type": "adaptive"},
        "stop_sequences": ["END"],
        "messages": [user("Hello")],
        "cache_control": {"type": "ephemeral"},
        "tools": [{"name": "show", "input_schema": SCHEMA}],
        "tool_choice": {"type": "tool", "name": "show", "disable_parallel_tool_use": True},
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": SCHEMA}},
    }


def test_a_hosts_chat_name_for_the_token_limit_is_not_used_for_anthropic(over):
    proxy, model = over("anthropic", settings={"profile": "azure"})
    model.will("Hi.")

    proxy.chat(max_tokens=99)

    assert model.requests[0]["max_tokens"] == 99


def test_a_base_url_may_end_in_any_part_of_the_route(start, serve):
    paths = []

    async def app(scope, receive, send):
        if scope["type"] == "http":
            paths.append(scope["path"])
            await anthropic_reply(False, [])(scope, receive, send)

    url, ends = serve(app).url, ["", "/", "/v1", "/v1/messages"]
    providers = {
        f"p{i}": {"base_url": f"{url}/x{e}", "api": "anthropic"} for i, e in enumerate(ends)
    }
    proxy = start(providers=providers, gateways={})

    for name in providers:
        proxy.chat(model=f"@{name}/small")

    assert paths == ["/x/v1/messages"] * 4


@pytest.mark.parametrize("api", APIS)
def test_what_cannot_cross_is_refused_by_name_unless_the_profile_drops_it(over, api):
    proxy, model = over(api, settings={"profile": {"drop_fields": ["seed"]}}, sources={})
    audio = {"type": "input_audio", "input_audio": {"data": "AA==", "format": "wav"}}
    cases = [({"n": 2}, "n"), ({"presence_penalty": 1}, "presence_penalty")]
    if api == "responses":
        cases += [({"stop": "x"}, "stop"), ({"previous_response_id": "r"}, "previous_response_id")]
    else:
        cases += [
            ({"logprobs": True}, "logprobs"),
            ({"response_format": {"type": "json_object"}}, "response_format"),
            ({"messages": [user([audio])]}, "input_audio"),
            ({"tools": [{"type": "custom", "custom": {"name": "patch"}}]}, "tools (patch"),
        ]
    for fields, named in cases:
        reply = proxy.post(**fields)
        assert reply.status_code == 400 and f"`{named}" in reply.json()["error"]["message"]
    assert not model.requests
    model.will("Hi.")
    assert proxy.post(seed=1).status_code == 200


@pytest.mark.parametrize("api", APIS)
def test_a_history_that_chat_providers_take_is_made_acceptable(over, api):
    proxy, model = over(api)
    model.will("Hi.")
    asked = step("\n\n", call("show", "", id="functions.show:0"))
    answered = tool_result("functions.show:0", "ok")

    proxy.chat([user("a"), {"role": "assistant", "content": ""}, *[asked, answered] * 2, user("b")])

    blank = [("assistant", "\n\n")] if api == "responses" else []
    assert model.transcript == [
        ("user", "a"),
        *[*blank, ("call", "show", {}), ("tool", "ok")] * 2,
        ("user", "b"),
    ]


@pytest.mark.parametrize("second", ["chat", *APIS])
@pytest.mark.parametrize("first", ["chat", *APIS])
def test_one_providers_reasoning_does_not_break_its_fallback(start, models, shop, first, second):
    one, two = models(first), models(second)
    two.account = "two"
    providers = {"fake": one.settings, "spare": two.settings}
    sources = {"shop": shop.source("view")}
    proxy = start({"fallback_models": ["@spare/large"]}, providers=providers, sources=sources)
    one.will(step("Looking.", call("view"), thought="Mine."), failure(500))
    two.will("Shipped.")

    assert ChatClient(proxy, stream=True).say("Hello").text == "Looking.\n\nShipped."
    steps = [entry for entry in two.transcript if entry[0] != "thought" or second != "chat"]
    assert steps[1:] == [("assistant", "Looking."), ("call", "view", {}), ("tool", "view ran")]


@pytest.mark.parametrize("api", APIS)
def test_an_edited_answer_keeps_its_reasoning_and_the_clients_text(over, api):
    proxy, model = over(api)
    model.will(step("Wrong.", thought="Hm."), "Hi.")
    said = proxy.chat().choices[0].message

    proxy.chat([user("Hello"), said.to_dict() | {"content": "Right."}, user("More")])

    assert model.transcript[1:3] == [("thought", model.signed("Hm.")), ("assistant", "Right.")]


@pytest.mark.parametrize("api", APIS)
def test_a_call_that_was_cut_off_does_not_run(over, shop, api, stream):
    proxy, model = over(api)
    if api == "anthropic":
        use = {"type": "tool_use", "id": "a", "name": "view", "input": {}}
        model.will(anthropic_reply(stream, [use], "max_tokens"), "Sorry.")
    else:
        item = {"type": "function_call", "call_id": "a", "name": "view", "arguments": '{"id'}
        cut = {"incomplete_details": {"reason": "max_output_tokens"}}
        model.will(responses_reply(stream, [item], "incomplete", **cut), "Sorry.")

    proxy.post(stream=stream)

    assert not shop.ran


@pytest.mark.parametrize("api", APIS)
def test_a_broken_reply_is_an_error_and_runs_nothing(over, shop, api):
    proxy, model = over(api)
    use = {"type": "tool_use", "id": "a", "name": "view", "input": {}}
    item = {"type": "function_call", "call_id": "a", "name": "view", "arguments": "{}"}
    begun = {
        "anthropic": {"type": "content_block_start", "index": 0, "content_block": use},
        "responses": {"type": "response.output_item.done", "output_index": 0, "item": item},
    }[api]
    overloaded = {"type": "overloaded_error", "message": "Overloaded"}
    failed = {"error": {"code": "rate_limit_exceeded", "message": "Slow down"}}
    for reply, status, words in [
        (events(begun), 502, "cut short"),
        (events(begun, {"type": "error", "error": overloaded}), 503, "Overloaded"),
        (JSONResponse({"object": "chat.completion", "choices": []}), 502, "no answer|its `api`"),
        (JSONResponse([1]), 502, "its `api`"),
        *[(responses_reply(True, [item], "failed", **failed), 429, "Slow")] * (api == "responses"),
    ]:
        model.will(reply)
        with pytest.raises(openai.APIStatusError, match=words) as caught:
            proxy.chat()
        assert caught.value.status_code == status
    assert not shop.ran


def test_responses_servers_that_send_fewer_events_are_understood(over):
    proxy, model = over("responses", sources={})
    said = message_item("Hi.")
    asked = {
        "type": "function_call",
        "id": "fc",
        "call_id": "a",
        "name": "f",
        "arguments": '{"x":1}',
    }
    deltas = [
        {"type": "response.output_text.delta", "delta": "Hi."},
        {"type": "response.output_item.added", "item": asked | {"arguments": ""}},
        {"type": "response.function_call_arguments.delta", "item_id": "fc", "delta": '{"x":1}'},
    ]
    done = [{"type": "response.output_item.done", "item": item} for item in (said, asked)]
    empty = {"type": "response.completed", "response": {"output": []}}
    full = {"type": "response.completed", "response": {"output": [said, asked]}}

    for sent in ([full], [*done, empty], [*deltas, full], [*deltas, empty], [*deltas, *done, full]):
        model.will(events(*sent))
        reply = ChatClient(proxy, stream=True).say("Hello")
        assert (reply.text, reply.calls) == ("Hi.", [("a", "f", {"x": 1})])


def test_state_from_a_client_cannot_add_tools_or_reach_stored_items(over):
    proxy, model = over("responses")
    model.will("Hi.")
    forged = [{"type": "additional_tools", "tools": []}, {"type": "item_reference", "id": "x"}, 7]

    proxy.chat([{"role": "assistant", "content": "a", "responses_items": forged}, user("b")])

    assert json.dumps(model.requests[0]["input"]).count('"type"') == 2
