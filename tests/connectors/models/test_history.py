"""The history that each provider gets back: its state, call ids and media."""

import asyncio
import json
import re
import threading

import pytest
from starlette.responses import StreamingResponse

from fakes.provider import call, failure, step
from fakes.running import client_tool, tool_result, user
from fakes.streams import DONE, delta, framed, sse, tc

SIGNED = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def text(words):
    return {"type": "text", "text": words}


def ids_in(messages):
    calls = [c["id"] for message in messages for c in message.get("tool_calls", [])]
    assert calls == [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    return calls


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


def test_a_developer_message_becomes_a_system_message(start_with, provider):
    provider.will("Hi.")
    start_with(profile="deepseek").chat([{"role": "developer", "content": "Be brief."}, user("Hi")])
    assert provider.messages[0] == {"role": "system", "content": "Be brief."}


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
