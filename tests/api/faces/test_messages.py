import json

import anthropic
import pytest
from starlette.responses import JSONResponse

from fakes.apis import anthropic_reply
from fakes.faces import MessagesClient
from fakes.provider import call, failure, step
from fakes.running import user
from fakes.streams import DONE, completion, delta, sse, tc

MARKER = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
SHOW = MessagesClient.tool("show")
KEYS = {
    "backend": {"key": "unused"},
    "website": {"key": "public", "type": "public", "gateways": ["team"]},
}


def text(words, **more):
    return {"type": "text", "text": words, **more}


@pytest.mark.parametrize(
    ("fields", "keeps_id", "restored"),
    [
        ({}, False, False),
        ({}, True, True),
        ({"metadata": {"user_id": "ann"}}, False, True),
        ({"extra_headers": {"X-Conversation-Token": "chat-1"}}, False, True),
        (MessagesClient.thinking, False, True),
    ],
    ids=["nothing", "message id", "user", "token", "sealed thinking"],
)
def test_what_restores_the_steps_behind_a_text_reply(over, fields, keeps_id, restored):
    proxy, model = over("chat")
    client = MessagesClient(proxy)
    model.will(call("view"), step("Shipped.", thought="Say so."), "Welcome.")

    reply = client.create(**fields)
    said = {"role": "assistant", "content": reply.content} | ({"id": reply.id} if keeps_id else {})
    client.create([user("Hello"), said, user("Thanks")], **fields)

    assert (("tool", "view ran") in model.transcript) == restored
    assert (reply.content[0].type == "thinking") == ("thinking" in fields)


def test_cache_markers_reach_the_provider_at_every_step(over, stream):
    proxy, model = over("anthropic", {"instructions": "Be brief."})
    client = MessagesClient(proxy, stream)
    model.will(step(call("view"), call("show")), call("find"), "Done.")
    fields = {"system": [text("Ours.", **MARKER)], "tools": [SHOW | MARKER]}

    (use,) = client.create([user([text("Hello", **MARKER)])], **fields).content
    result = {"type": "tool_result", "tool_use_id": use.id, "content": "no", "is_error": True}
    said = {"role": "assistant", "content": [use.to_dict() | MARKER]}
    reply = client.create([user("Hello"), said, user([result | MARKER])], **fields)

    assert model.requests[0]["messages"] == [user([text("Hello", **MARKER)])]
    for sent in model.requests[1:]:
        assert sent["system"] == [text("Be brief."), text("Ours.", **MARKER)]
        assert sent["tools"][-1] == SHOW | MARKER
        assert sent["messages"][1]["content"][-1]["cache_control"] == MARKER["cache_control"]
        shown = {"tool_use_id": "call_1", "content": [text("no")], **MARKER}
        assert sent["messages"][2]["content"][-1] == result | shown
    assert (reply.usage.input_tokens, reply.usage.cache_read_input_tokens) == (12, 8)


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("profile", ["generic", "openai"])
def test_other_apis_get_markers_only_if_their_profile_takes_them(over, api, profile):
    proxy, model = over(api, settings={"profile": profile})
    model.will("Hi.")
    use = {"type": "tool_use", "id": "a", "name": "show", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": "No.", "is_error": True}
    history = [user("Hello"), {"role": "assistant", "content": [use]}, user([result | MARKER])]

    MessagesClient(proxy).create(history, system=[text("Ours.", **MARKER)], tools=[SHOW | MARKER])

    assert ("cache_control" in json.dumps(model.requests)) == (profile == "generic")
    assert model.transcript[-2:] == [("tool", "Error: "), ("tool", "No.")]


def test_options_reach_a_chat_provider_in_its_words(start, provider):
    provider.will("{}")
    schema = {"type": "object"}

    MessagesClient(start()).create(
        stop_sequences=["END"],
        metadata={"user_id": "x" * 150},
        tools=[SHOW],
        thinking={"type": "enabled", "budget_tokens": 10000},
        output_config={"format": {"type": "json_schema", "schema": schema}},
        tool_choice={"type": "any", "disable_parallel_tool_use": True},
        extra_body={"context_management": {"edits": [{"type": "clear_thinking", "keep": "all"}]}},
    )

    sent = provider.requests[0]
    assert len(sent.pop("user")) == 64
    assert sent.pop("response_format")["json_schema"]["schema"] == schema
    assert {name: sent[name] for name in sent.keys() - {"model", "messages", "tools"}} == {
        "max_tokens": 2000,
        "stop": ["END"],
        "reasoning_effort": "medium",
        "tool_choice": "required",
        "parallel_tool_calls": False,
    }


def test_anthropics_own_features_work_over_its_api(over, stream):
    proxy, model = over("anthropic", settings={"headers": {"Anthropic-Beta": "ours"}})
    client = MessagesClient(proxy, stream)
    found = {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": []}
    place = {"type": "web_search_result_location", "url": "u", "encrypted_index": "e"}
    blocks = [
        {"type": "redacted_thinking", "data": "opaque"},
        text("Searching."),
        {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "q"}},
        *(found, text("High tide is "), text("at noon", citations=[place | {"cited_text": "c"}])),
        {"type": "tool_use", "id": "toolu_1", "name": "bash", "input": {"command": "date"}},
    ]
    ending = anthropic_reply(stream, [text("a")], "stop_sequence", stop_sequence="END")
    model.will(anthropic_reply(stream, blocks, "tool_use"), ending)
    tools = [
        {"type": "web_search_20250305", "name": "web_search"},
        {"type": "bash_20250124", "name": "bash"},
    ]
    fields = {"tools": tools, "extra_headers": {"anthropic-beta": "theirs"}} | client.thinking

    ((id, *_),) = client.say("Tides?", **fields).calls
    shown = [block.to_dict(exclude_none=True) for block in client.history[-1]["content"]]
    result = user([{"type": "tool_result", "tool_use_id": id}])
    last = client.create([*client.history, result], stop_sequences=["END"], **fields)

    assert shown == [*blocks[:-1], blocks[-1] | {"id": id}]
    assert model.requests[1]["messages"][1]["content"] == blocks
    assert model.requests[1]["tools"][2:] == tools
    assert model.requests[1]["thinking"] == client.thinking["thinking"]
    assert model.headers[1]["anthropic-beta"] == "ours,theirs"
    assert (last.stop_reason, last.stop_sequence) == ("stop_sequence", "END")


def test_calls_stream_one_at_a_time_however_the_provider_mixes_them(start, provider):
    pieces = [tc("a", "{}", index=0, id="1"), tc("b", '{"x"', index=1, id="2")]
    pieces += [tc("c", '{"y"', index=2, id="3"), delta(content="Late.")]
    pieces += [tc(None, ":1}", index=1), tc(None, ":2}", index=2)]
    provider.will(sse(*pieces, delta("tool_calls"), DONE, pause=0.01))

    said = MessagesClient(start(), stream=True).say("Hello")

    assert said.calls == [("1", "a", {}), ("2", "b", {"x": 1}), ("3", "c", {"y": 2})]
    assert said.text == "Late."


def test_stop_reasons_and_broken_arguments_keep_their_meaning(start, provider, shop, stream):
    client = MessagesClient(start(sources={"shop": shop.source("view")}), stream)
    half = step(call("show", '{"page": '))
    provider.will(completion(half, finish="length"), half, completion({"refusal": "No."}))

    cut, broken, refused = (client.create(tools=[SHOW]) for _ in range(3))

    assert (cut.stop_reason, cut.content[0].input) == ("max_tokens", {})
    assert (broken.stop_reason, broken.content[0].input) == (
        "tool_use",
        {"INVALID_JSON": '{"page": '},
    )
    assert (refused.stop_reason, refused.content[0].text) == ("refusal", "No.")


def test_an_approval_is_a_tool_use(over, shop, stream):
    proxy, model = over("anthropic", {"require_approval": ["view"]})
    client = MessagesClient(proxy, stream)
    model.will(call("view", {"id": "7"}), "Shipped.")

    ((id, *asked),) = client.say("Hello").calls
    assert (asked, shop.ran) == (
        ["request_approval", {"tool": "view", "arguments": {"id": "7"}}],
        [],
    )
    assert (client.answer(id, "approve").text, shop.ran) == ("Shipped.", ["view"])


@pytest.mark.parametrize("api", ["anthropic", "responses"])
def test_a_provider_that_can_count_is_asked_about_all_that_the_model_would_see(over, api):
    proxy, model = over(api, {"instructions": "Be brief."})
    client = MessagesClient(proxy)
    model.script += [JSONResponse({"input_tokens": 321}), failure(404)]

    counted = client.sdk.messages.count_tokens(model="team", messages=[user("Hi")], tools=[SHOW])

    assert (counted.input_tokens, client.headers["toolweave-token-count"]) == (321, "exact")
    assert model.transcript == [("system", "Be brief."), ("user", "Hi")]
    assert [tool["name"] for tool in model.requests[0]["tools"]] == ["find", "view", "show"]
    assert model.requests[0].keys().isdisjoint({"max_tokens", "store", "include"})
    client.sdk.messages.count_tokens(model="team", messages=[user("Hi")])
    assert client.headers["toolweave-token-count"] == "estimate"


def test_a_provider_behind_the_interpreter_is_not_sent_tools_to_count(over):
    proxy, model = over("anthropic", {"parameters": {"knownToolHandlerName": "react.v1.selfcall"}})
    client = MessagesClient(proxy)

    client.sdk.messages.count_tokens(model="team", messages=[user("Hi")])

    assert (client.headers["toolweave-token-count"], model.requests) == ("estimate", [])


def test_tokens_are_estimated_for_a_chat_provider(over):
    proxy, model = over("chat")
    client = MessagesClient(proxy)
    source = {"type": "base64", "media_type": "image/png", "data": "A" * 400_000}

    def count(content, **fields):
        asked = client.sdk.messages.count_tokens(model="team", messages=[user(content)], **fields)
        return asked.input_tokens

    assert count("Hi", extra_body={"exclude_tools": ["*"]}) < 10 < count("Hi")
    assert count("word " * 800) - count("Hi") == pytest.approx(1000, abs=5)
    assert count([{"type": "image", "source": source}]) < 2000
    assert not model.requests


def test_refusals_have_anthropics_shape_and_name_the_clients_own_field(over):
    proxy, model = over("responses", keys=KEYS)
    use = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
    cited = {
        "type": "document",
        "source": {"type": "text", "data": "x"},
        "citations": {"enabled": True},
    }
    search = {"type": "web_search_20250305", "name": "web_search"}
    for key, fields, named in [
        ("unused", {"messages": []}, "`messages`"),
        ("unused", {"messages": [{"role": "tool", "content": "x"}]}, "`messages[0].role`"),
        ("unused", {"messages": [user([{"type": "text"}])]}, "`messages[0].content[0]`"),
        ("unused", {"messages": [user([cited])]}, "`messages[0].content[0] (document)`"),
        ("unused", {"messages": [{"role": "assistant", "content": [use]}]}, "no `tool_result`"),
        ("unused", {"messages": [user([{"type": "tool_result", "tool_use_id": "a"}])]}, "`a`"),
        ("unused", {"messages": [user("x"), {"role": "assistant", "content": "{"}]}, "`prefill`"),
        ("unused", {"system": 7}, "`system`"),
        ("unused", {"max_tokens": "9"}, "`max_tokens`"),
        ("unused", {"stop_sequences": ["END"]}, "`stop_sequences`"),
        ("unused", {"tools": [{"name": "f"}]}, "`tools[0].input_schema`"),
        ("unused", {"tools": [MessagesClient.tool("view")]}, "source `shop` and the request"),
        ("unused", {"tools": [search]}, "`tools[0] (web_search_20250305)`"),
        ("unused", {"tools": [SHOW | {"input_examples": [{}]}]}, "`tools[0].input_examples`"),
        ("unused", {"output_format": {"type": "json_schema", "schema": {}}}, "`output_format`"),
        ("unused", {"tool_choice": {"type": "tool"}}, "`tool_choice`"),
        ("unused", {"mcp_servers": [{"name": "x"}]}, "`mcp_servers`"),
        ("public", {"tools": [search]}, "public key cannot use `tools[0]"),
        ("public", {"container": "c"}, "public key cannot use `container`"),
        ("public", {"exclude_tools": ["*"]}, "public key cannot use `exclude_tools`"),
    ]:
        with pytest.raises(anthropic.BadRequestError) as caught:
            MessagesClient(proxy, key=key).create(extra_body=fields)
        assert named in caught.value.body["error"]["message"]
    with pytest.raises(anthropic.AuthenticationError, match="authentication_error"):
        MessagesClient(proxy, key="wrong").create()
    with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
        MessagesClient(proxy, model="absent").create()
    with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
        MessagesClient(proxy).sdk.messages.batches.list()
    assert not model.requests


def test_a_public_key_gets_no_source_no_beta_and_a_token_limit(over):
    proxy, model = over("anthropic", keys=KEYS)
    model.will("Hi.")

    MessagesClient(proxy, key="public").create(
        max_tokens=9000, extra_headers={"anthropic-beta": "x"}
    )

    assert model.requests[0] == {"model": "small", "max_tokens": 4096, "messages": [user("Hello")]}
    assert "anthropic-beta" not in model.headers[0]
