"""What each provider is sent."""

import asyncio
import json
import os
import re
import threading
from pathlib import Path

import jsonschema_rs
import pytest
from pydantic import ValidationError
from starlette.responses import StreamingResponse

from connectors.models.profiles import PROFILES, Profile
from connectors.models.settings import ProviderSettings
from fakes.provider import call, failure, step
from fakes.running import client_tool, tool_result, user
from fakes.streams import DONE, delta, framed, sse, tc

SIGNED = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
FORCED = {"type": "function", "function": {"name": "g"}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def text(words):
    return {"type": "text", "text": words}


def ids_in(messages):
    calls = [c["id"] for message in messages for c in message.get("tool_calls", [])]
    assert calls == [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    return calls


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://API.openai.com/v1", "openai"),
        ("https://eu.api.openai.com:443/v1", "openai"),
        ("https://acme.openai.azure.com/openai/v1", "azure"),
        ("https://generativelanguage.googleapis.com/v1beta/openai/", "gemini"),
        ("https://api.mistral.ai/v1", "mistral"),
        ("https://api.deepseek.com", "deepseek"),
        ("https://api.groq.com/openai/v1", "groq"),
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("http://localhost:11434/v1", "ollama"),
        ("https://api.openai.com.example.com/api.mistral.ai", "generic"),
    ],
)
def test_the_profile_is_inferred_from_the_url(url, name):
    assert ProviderSettings(base_url=url).resolved_profile == Profile(**PROFILES[name])


def test_overrides_apply_to_the_inferred_or_named_profile():
    def resolved(profile):
        return ProviderSettings(base_url="https://api.mistral.ai", profile=profile).resolved_profile

    assert resolved(" VLLM") == Profile(**PROFILES["vllm"])
    changed = Profile(**PROFILES["mistral"] | {"call_id_pattern": None, "tool_calling": False})
    assert resolved({"callIdPattern": None, "toolCalling": False}) == changed
    assert resolved({"extends": "generic", "drop_fields": ["n"]}) == Profile(drop_fields=["n"])
    with pytest.raises(ValidationError, match="use one of generic, openai"):
        resolved("mistrall")


@pytest.mark.parametrize(
    ("suffix", "profile", "header", "value"),
    [
        ("/?v=1", "openai", "authorization", "Bearer key-1"),
        ("/chat/completions?v=1", "azure", "api-key", "key-1"),
    ],
)
def test_the_key_headers_and_query_are_sent(
    start_with, provider, serve, suffix, profile, header, value
):
    targets = []

    async def recording(scope, receive, send):
        targets.append((scope.get("path"), scope.get("query_string")))
        await provider.app(scope, receive, send)

    settings = {"api_key": "key-1", "headers": {"X-Team": "a"}, "query": {"api-version": "2 b"}}
    provider.will("Hi.")
    start_with(base_url=f"{serve(recording).url}/v1{suffix}", profile=profile, **settings).chat()
    assert targets[-1] == ("/v1/chat/completions", b"v=1&api-version=2+b")
    sent = {k: v for k, v in provider.headers[0].items() if "key-1" in v or k == "x-team"}
    assert sent == {header: value, "x-team": "a"}


def test_a_signature_comes_back_when_its_call_was_hidden(start_with, provider, shop, stream):
    signed = step(call("f", **SIGNED), call("mine"))
    provider.will(signed, "Done.")
    proxy = start_with(sources={"shop": shop.source("f")}, profile="gemini")
    [mine] = proxy.chat(stream=stream, tools=[client_tool("mine")]).choices[0].message.tool_calls
    history = [user("Hello"), step(call("mine", id=mine.id)), tool_result(mine.id, "ok")]
    proxy.chat(history, stream=stream, tools=[client_tool("mine")])
    assert provider.messages[1] == signed


@pytest.mark.parametrize("state", [{"reasoning_content": "Hm."}, SIGNED])
def test_state_that_a_client_drops_is_restored_without_server_tools(start, provider, stream, state):
    original = step(call("mine", **state)) if state is SIGNED else step(call("mine"), **state)
    provider.will(original, "Done.")
    proxy = start()
    [mine] = proxy.chat(stream=stream, tools=[client_tool("mine")]).choices[0].message.tool_calls
    history = [user("Hello"), step(call("mine", id=mine.id)), tool_result(mine.id, "ok")]
    proxy.chat(history, tools=[client_tool("mine")])
    assert provider.messages[1] == original


@pytest.mark.parametrize(("profile", "held"), [("openrouter", 0), ("generic", 30)])
def test_state_that_follows_a_streamed_call_is_restored(
    start_with, provider, monkeypatch, profile, held
):
    monkeypatch.setattr("connectors.models.chat.late_state._HELD_SECONDS", held)
    details = [{"type": "reasoning.encrypted", "data": "c2ln"}]
    chunks = [tc("mine", "{}", index=0, id="a"), delta("tool_calls", reasoning_details=details)]
    provider.will(sse(*chunks, DONE, pause=0.05), "Done.")
    proxy = start_with(profile=profile)
    [mine] = proxy.chat(stream=True, tools=[client_tool("mine")]).choices[0].message.tool_calls
    proxy.chat([user("Hello"), step(call("mine", id=mine.id)), tool_result(mine.id, "ok")])
    assert provider.messages[1] == step(call("mine", id="a"), reasoning_details=details)


def test_a_long_call_is_relayed_while_it_is_being_written(start, provider):
    seen = threading.Event()

    async def writing():
        yield framed(tc("mine", '{"x"', index=0, id="a"))
        await asyncio.to_thread(seen.wait, 30)
        for chunk in (tc(None, ":", index=0), tc(None, "1}", index=0), delta("tool_calls"), DONE):
            yield framed(chunk)

    provider.will(StreamingResponse(writing(), media_type="text/event-stream"))
    request = {"model": "team", "messages": [user("Hello")], "tools": [client_tool("mine")]}
    pieces = []
    with start().openai() as client:
        for chunk in client.chat.completions.create(**request, stream=True):
            for piece in chunk.choices[0].delta.tool_calls or ():
                pieces.append(piece)
                seen.set()

    assert (pieces[0].id, pieces[0].function.arguments) == ("a", '{"x"')
    assert "".join(piece.function.arguments for piece in pieces) == '{"x":1}'


@pytest.mark.parametrize(
    "refusal",
    [
        failure(400, "JSON schema conversion failed:\nPattern must start with '^'"),
        failure(400, "The provided JSON schema contains features not supported by xgrammar."),
        failure(500, "Failed to parse grammar"),
    ],
)
def test_a_server_that_cannot_compile_a_schema_gets_a_plainer_one(
    start, provider, shop, stream, refusal
):
    schema = {"type": "object", "properties": {"id": {"type": "string", "pattern": "[0-9]+"}}}
    proxy = start(sources={"shop": shop.source("f", schema=schema)})
    provider.will(refusal, call("f", {"id": "x"}), "Sorry.")

    assert proxy.chat(stream=stream).choices[0].message.content == "Sorry."
    assert ["pattern" in str(sent["tools"]) for sent in provider.requests] == [True, False, False]
    assert shop.ran == []


def test_a_refusal_that_plainer_schemas_do_not_cure_is_relayed(start, provider, shop):
    provider.otherwise = failure(400, "Failed to parse grammar")

    assert start(sources={"shop": shop.source("f")}).post().status_code == 400
    assert len(provider.requests) == 2


def test_llama_cpp_is_known_by_its_server_header(start, provider, serve):
    url = serve(provider.app, headers=[("server", "llama.cpp")]).url
    proxy = start(providers={"fake": {"base_url": url}})
    provider.otherwise = "Hi."

    proxy.chat()
    proxy.chat(tools=[client_tool("f"), client_tool("g")], tool_choice=FORCED)

    assert (provider.tool_names, provider.requests[-1]["tool_choice"]) == (["g"], "required")


STATE = {"reasoning_content": "a", "reasoning": "b", "reasoning_details": [{"type": "c"}]}


@pytest.mark.parametrize(
    ("profile", "kept"),
    [
        ("generic", {*STATE, "extra_content", "thinking"}),
        ("openrouter", {*STATE, "extra_content", "thinking"}),
        ("openai", set()),
        ("azure", set()),
        ("gemini", {"extra_content"}),
        ("mistral", {"thinking"}),
        ("deepseek", {"reasoning_content"}),
        ("groq", {"reasoning"}),
        ("vllm", {"reasoning", "reasoning_content", "thinking"}),
        ("ollama", {"reasoning"}),
        ("llama.cpp", {"reasoning_content"}),
    ],
)
def test_a_fallback_gets_only_the_state_that_it_takes(start, provider, shop, profile, kept):
    blocks = [{"type": "thinking", "thinking": [text("Hm.")]}, text("Wait.")]
    first = step(call("f", **SIGNED), **STATE) | {"content": blocks}
    busy = failure(503, headers={"Retry-After": "0"})
    provider.will(first, busy, busy, busy, "Done.")
    providers = {"fake": {"base_url": provider.url}}
    providers["other"] = {"base_url": provider.url, "profile": profile}
    team = {"fallback_models": ["@other/large"]}
    start(team, providers=providers, sources={"shop": shop.source("f")}).chat()
    assert provider.requests[-1]["model"] == "large"
    sent = json.dumps(provider.messages[1])
    assert {name for name in (*STATE, "extra_content", "thinking") if f'"{name}"' in sent} == kept
    assert "Wait." in sent
    assert provider.requests[1]["messages"][1] == first


def test_what_sdks_add_to_a_history_is_not_sent_to_a_strict_provider(start_with, provider):
    made = call("f", id="a")
    echoed = made | {"index": 0, "function": made["function"] | {"parsed_arguments": None}}
    rest = [tool_result("a", "ok"), step("Done."), user("Thanks")]
    history = [
        user("Hi"),
        step(echoed, parsed=None),
        rest[0],
        step("Done.", tool_calls=[]),
        rest[2],
    ]
    provider.will("Hi.")
    start_with(profile="groq").post(messages=history)
    assert provider.messages == [user("Hi"), step(made), *rest]


def test_a_password_in_the_url_is_sent_unless_a_key_competes(start_with, provider):
    url = provider.url.replace("//", "//ann:pw@")
    provider.will("Hi.")
    start_with(base_url=url).chat()
    assert provider.headers[0]["authorization"] == "Basic YW5uOnB3"
    with pytest.raises(ValidationError, match="keep one"):
        ProviderSettings(base_url=url, api_key="key-1")


def test_steps_of_another_model_get_the_stand_ins_that_are_demanded(start_with, provider):
    history = [user("Hi"), step(call("f"), call("g"))]
    history += [tool_result("call_0", "a"), tool_result("call_1", "b")]
    provider.otherwise = "Done."
    start_with(profile="deepseek").chat(history)
    assert provider.messages[1]["reasoning_content"] == ""
    start_with(profile="gemini").chat(history)
    first, second = provider.messages[1]["tool_calls"]
    assert first["extra_content"]["google"]["thought_signature"].startswith("skip_")
    assert "extra_content" not in second


@pytest.mark.parametrize(
    ("profile", "own", "pattern"),
    [("mistral", "aB3dE6gH9", "[A-Za-z0-9]{9}"), ("openai", "functions.f:0", ".{1,40}")],
)
def test_only_foreign_ids_are_replaced(start_with, provider, shop, profile, own, pattern):
    history = [user("Hi")]
    for id in ("x" * 41, "x" * 42, "x" * 41):
        history += [step(call("mine", id=id)), tool_result(id, "ok")]
    provider.will(call("f", id=own), "Done.")
    start_with(sources={"shop": shop.source("f")}, profile=profile).chat(history)
    *foreign, last = ids_in(provider.messages)
    assert last == own
    assert len(set(foreign)) == 3
    assert all(re.fullmatch(pattern, id) for id in foreign)
    assert provider.messages[:-2] == provider.requests[0]["messages"]


def test_an_unknown_provider_gets_the_request_as_it_was_sent(start, provider):
    id = "functions.f:0" * 4
    history = [{"role": "developer", "content": [text("Be brief.")], "name": "n", "x": 1}]
    history += [step(call("g", id=id)), tool_result(id, "ok")]
    fields = {"tools": [client_tool("g")], "tool_choice": FORCED, "top_k": 3, "seed": 2**70}
    provider.will("Hi.")
    start().post(messages=history, **fields)
    assert provider.requests == [{"model": "small", "messages": history, **fields}]


@pytest.mark.parametrize(
    ("profile", "given", "sent"),
    [
        ("openai", {"max_tokens": 9, "metadata": {"a": "b"}}, {"max_completion_tokens": 9}),
        (
            "openai",
            {"store": True, "metadata": {"a": "b"}},
            {"store": True, "metadata": {"a": "b"}},
        ),
        ("gemini", {"store": False, "metadata": {"a": "b"}, "top_p": 1}, {"top_p": 1}),
        ("mistral", {"user": "ann", "seed": 1}, {"random_seed": 1}),
        ("mistral", {"stream": True}, {"stream": True}),
        ("ollama", {"max_completion_tokens": 9}, {"max_tokens": 9}),
        ("ollama", {"max_completion_tokens": 9, "max_tokens": None}, {"max_tokens": 9}),
        ("generic", {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}, {}),
    ],
)
def test_fields_are_dropped_and_renamed(start_with, provider, profile, given, sent):
    provider.will("Hi.")
    start_with(profile=profile).post(**given)
    assert provider.requests == [{"model": "small", "messages": [user("Hello")], **sent}]


def test_a_developer_message_becomes_a_system_message(start_with, provider):
    provider.will("Hi.")
    start_with(profile="deepseek").chat([{"role": "developer", "content": "Be brief."}, user("Hi")])
    assert provider.messages[0] == {"role": "system", "content": "Be brief."}


ALLOWED = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [FORCED]}}


@pytest.mark.parametrize(
    ("profile", "choice", "names", "sent"),
    [
        ("ollama", "auto", ["f", "g"], None),
        ("ollama", "none", [], None),
        ("ollama", FORCED, ["g"], None),
        ("llama.cpp", FORCED, ["g"], "required"),
        ("llama.cpp", ALLOWED, ["g"], "auto"),
        ("llama.cpp", "none", ["f", "g"], "none"),
        ("openai", FORCED, ["f", "g"], FORCED),
    ],
)
def test_a_choice_that_a_provider_lacks_narrows_the_tools(
    start_with, provider, shop, profile, choice, names, sent
):
    provider.will("Hi.")
    proxy = start_with(sources={"shop": shop.source("f")}, profile=profile)
    proxy.chat(tools=[client_tool("g")], tool_choice=choice)
    assert (provider.tool_names, provider.requests[0].get("tool_choice")) == (names, sent)


def test_a_required_call_is_followed_by_an_answer(start, provider, shop):
    provider.otherwise = lambda body: call("f") if body["tool_choice"] == "required" else "Done."
    reply = start(sources={"shop": shop.source("f")}).chat(tool_choice="required")
    assert (reply.choices[0].message.content, shop.ran) == ("Done.", ["f"])


def test_tools_for_a_model_without_tool_calling_point_to_the_interpreter(start_with, provider):
    proxy = start_with(profile={"tool_calling": False})
    reply = proxy.post(tools=[client_tool("f")])
    assert (reply.status_code, provider.requests) == (400, [])
    assert "knownToolHandlerName" in reply.json()["error"]["message"]
    provider.will("Hi.")
    assert proxy.post().is_success


SHOWN = [text("[image: image/png]"), IMAGE]
MOVED = user([text("From tool result 1 above:"), IMAGE])


@pytest.mark.parametrize(
    ("settings", "content", "result", "after"),
    [
        ({"media": True}, SHOWN, "[image: image/png]", [MOVED]),
        ({"media": True, "profile": "mistral"}, SHOWN, SHOWN, []),
        ({}, SHOWN, "[image: image/png]", []),
        ({}, [IMAGE], "(attached below)", [MOVED]),
        ({}, [text("ok")], [text("ok")], []),
    ],
    ids=["moved", "in place", "text only", "a client's own", "text parts"],
)
def test_a_tools_media_goes_where_the_provider_takes_it(
    start_with, provider, settings, content, result, after
):
    a, b = "a" * 9, "b" * 9
    calls = [user("Hi"), step(call("f", id=a), call("g", id=b))]
    provider.will("Hi.")
    start_with(**settings).chat([*calls, tool_result(a, content), tool_result(b, "ok")])
    assert provider.messages == [*calls, tool_result(a, result), tool_result(b, "ok"), *after]


def parameters_sent(provider):
    return [tool["function"]["parameters"] for tool in provider.requests[-1]["tools"]]


def shaped(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("profile", "given", "sent"),
    [
        (
            "llama.cpp",
            shaped(pattern={"type": "string", "pattern": r"\S", "default": {"pattern": 1}}),
            shaped(pattern={"type": "string", "default": {"pattern": 1}}),
        ),
        (
            "gemini",
            shaped(const={"const": "a"}, b={"oneOf": [{"enum": [1, 2]}, {"format": "uri"}]})
            | {"additionalProperties": False, "$schema": "http://json-schema.org/draft-07/schema#"},
            shaped(const={"type": "string", "enum": ["a"]}, b={"anyOf": [{}, {}]}),
        ),
        (
            "gemini",
            shaped(a={"type": ["string", "null"]}, b={"type": ["number", "array"], "items": {}}),
            shaped(
                a={"type": "string", "nullable": True},
                b={"anyOf": [{"type": "number"}, {"type": "array", "items": {}}]},
            ),
        ),
        (
            "gemini",
            shaped(tree={"allOf": [{"$ref": "#/$defs/T"}, shaped(n={})], "description": "d"})
            | {"$defs": {"T": shaped(child={"$ref": "#/$defs/T"})}},
            shaped(tree=shaped(child={"type": "object"}, n={}) | {"description": "d"}),
        ),
    ],
)
def test_refused_keywords_are_dropped_from_a_copy(start, provider, shop, profile, given, sent):
    providers = {"fake": {"base_url": provider.url, "profile": profile}}
    providers["plain"] = {"base_url": provider.url}
    gateways = {name: {"model": f"@{name}/m", "sources": ["*"]} for name in providers}
    proxy = start(
        providers=providers, gateways=gateways, sources={"s": shop.source("f", schema=given)}
    )
    tools = [{"type": "function", "function": {"name": "g", "parameters": given}}]
    provider.otherwise = "Hi."
    proxy.chat(model="fake", tools=tools)
    assert parameters_sent(provider) == [sent, sent]
    proxy.chat(model="plain", tools=tools)
    assert parameters_sent(provider) == [given, given]


def keywords_in(value):
    """Every key, less those that name a property or lie inside a plain value."""
    if isinstance(value, list):
        return {key for item in value for key in keywords_in(item)}
    if not isinstance(value, dict):
        return set()
    inner = [
        list(v.values()) if k == "properties" else v for k, v in value.items() if k != "default"
    ]
    return set(value) | keywords_in(inner)


@pytest.mark.skipif("TOOLWEAVE_CATALOG" not in os.environ, reason="needs real servers' tool lists")
def test_real_tools_are_valid_under_every_profile(start, provider, shop):
    """`TOOLWEAVE_CATALOG` is a JSON file that maps each server's name to its tools."""
    catalog = json.loads(Path(os.environ["TOOLWEAVE_CATALOG"]).read_bytes())
    tools = [tool for listed in catalog.values() for tool in listed]
    functions = [
        {"name": f"t{i:03}", "description": "A tool.", "callbackUrl": shop.url}
        | {"contentFormat": json.loads(json.dumps(tool["inputSchema"]).replace("${", "$${"))}
        for i, tool in enumerate(tools)
    ]
    names = {name.replace(".", ""): name for name in PROFILES}
    shared = {"base_url": provider.url, "max_tools": len(tools)}
    proxy = start(
        providers={name: shared | {"profile": profile} for name, profile in names.items()},
        gateways={name: {"model": f"@{name}/m", "sources": ["*"]} for name in names},
        sources={"all": {"functions": functions}},
    )
    provider.otherwise = "Hi."
    for name, profile in names.items():
        proxy.chat(model=name)
        for tool, sent in zip(tools, parameters_sent(provider), strict=True):
            jsonschema_rs.Draft202012Validator(sent, offline=True)
            assert sent["type"] == "object"
            assert list(sent["properties"]) == list(tool["inputSchema"].get("properties", {}))
            assert keywords_in(sent).isdisjoint(PROFILES[profile].get("drop_schema_keywords", ()))
