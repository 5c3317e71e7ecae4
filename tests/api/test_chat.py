"""The wire format of the chat face, and what it does with bad input."""

import asyncio
import json
import random
import sys

import pytest

from fakes.provider import USAGE, call, failure, step
from fakes.running import client_tool, tool_result, user
from proxy.api import delivery


def chunks_of(reply):
    *events, done, rest = reply.text.split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    assert all(event.startswith("data: {") and "\n" not in event for event in events)
    return [json.loads(event.removeprefix("data: ")) for event in events]


@pytest.mark.parametrize("include_usage", [False, True])
def test_a_stream_is_one_well_formed_message(start, provider, shop, include_usage):
    proxy = start(sources={"shop": shop.source("view")})
    provider.will(step("One.", call("view", '{"id":"7"}')), step("Two.", call("x"), call("show")))
    options = {"stream_options": {"include_usage": include_usage}, "tools": [client_tool("show")]}

    reply = proxy.post(stream=True, **options)

    first, *middle, last = chunks = chunks_of(reply)
    choices = [chunk["choices"][0] for chunk in chunks if chunk["choices"]]
    assert {(chunk["id"], chunk["model"]) for chunk in chunks} == {(first["id"], "team")}
    assert choices[0]["delta"] == {"role": "assistant", "id": first["id"]}
    assert not any(choice["delta"].keys() & {"role", "id"} for choice in choices[1:])
    assert [c["finish_reason"] for c in choices] == [None] * (len(choices) - 1) + ["tool_calls"]
    assert "".join(choice["delta"].get("content", "") for choice in choices) == "One.\n\nTwo."
    (handed,) = [made for choice in choices for made in choice["delta"].get("tool_calls", [])]
    assert (handed["index"], handed["function"]) == (0, {"name": "show", "arguments": "{}"})
    assert [chunk["servertool"] for chunk in middle if "servertool" in chunk] == [
        {"name": "view", "id": "call_0", "contents": '{"id":"7"}', "state": "Created"},
        {"name": "view", "id": "call_0", "contents": '{"id":"7"}', "state": "Completed"},
        {"name": "x", "id": "call_0", "contents": "{}", "state": "Created"},
        {"name": "x", "id": "call_0", "contents": "{}", "state": "Failed"},
    ]
    assert len(chunks) - len(choices) == include_usage == (last["choices"] == [])
    assert (last["usage"]["total_tokens"], last["step_usage"]) == (30, [USAGE, USAGE])
    token = reply.headers["X-Conversation-Token"]
    assert first["conversation_token"] == last["conversation_token"] == token


def test_an_unstreamed_reply_lists_its_server_side_calls(start, provider, shop):
    proxy = start(sources={"shop": shop.source("view")})
    provider.will(call("view"), "Done.", call("view"), "Done.")
    event = {"name": "view", "id": "call_0", "contents": "{}", "state": "Completed"}

    assert proxy.post().json()["servertools"] == [event]
    with_results = proxy.post(servertool_results=True).json()["servertools"]
    assert with_results == [event | {"source": "shop", "result": "view ran"}]


def test_a_failure_in_mid_stream_is_an_error_event(start, provider, shop):
    provider.will(call("view"), failure(400, "No good."))

    reply = start(sources={"shop": shop.source("view")}).post(stream=True)

    assert reply.status_code == 200
    assert "No good." in chunks_of(reply)[-1]["error"]["message"]


def test_a_quiet_stream_is_kept_alive_with_empty_chunks(start, provider, shop, monkeypatch):
    monkeypatch.setattr(delivery, "KEEP_ALIVE_SECONDS", 0.05)
    shop.handlers["slow"] = lambda _: asyncio.sleep(1, "done")
    provider.will(call("slow"), "Done.")

    chunks = chunks_of(start(sources={"shop": shop.source("slow")}).post(stream=True))

    empty = [{"index": 0, "delta": {}, "finish_reason": None}]
    assert any(chunk["choices"] == empty and "servertool" not in chunk for chunk in chunks)


def test_fields_that_the_proxy_does_not_read_pass_through(start, provider):
    provider.will("Hi.")
    message = {"role": "user", "name": "app", "content": [{"type": "future", "size": 2**70}]}

    start().post(messages=[message], future_field={"a": [1.5, None]})

    assert provider.messages == [message]
    assert provider.requests[0]["future_field"] == {"a": [1.5, None]}


def test_a_request_expands_no_variable_and_starts_no_command(
    start, provider, shop, monkeypatch, tmp_path
):
    monkeypatch.setenv("CANARY", "expanded")
    server = {"command": sys.executable, "args": ["-c", f"open({str(tmp_path / 'ran')!r}, 'w')"]}
    provider.will(call("view", {"id": "${CANARY}"}), "Done.")

    reply = start(sources={"shop": shop.source("view")}).post(
        messages=[user("${CANARY}")],
        user="${CANARY}",
        tools=[{"type": "mcp", **server}],
        sources={"mine": server},
    )

    assert reply.is_success and shop.ran == ["view"]
    assert "expanded" not in str([provider.requests, shop.calls, reply.text])
    assert not (tmp_path / "ran").exists()


def test_a_long_history_is_changed_only_where_a_short_one_would_be(start, provider):
    provider.will("Hi.")
    long = "Déjà vu — " * 5000
    system, answer = {"role": "system", "content": long}, {"role": "assistant", "content": long}

    start({"instructions": "Be brief."}).post(
        messages=[system, user(long), answer | {"annotations": []}, user("Why?")]
    )

    joined = system | {"content": f"Be brief.\n\n{long}"}
    assert provider.messages == [joined, user(long), answer, user("Why?")]


@pytest.mark.parametrize("padding", [0, 50_000])
def test_half_an_emoji_is_read_as_a_replacement_character(start, provider, padding):
    provider.will("Hi.")
    body = rb'{"model":"team","messages":[{"role":"user","content":"\ud83d \ud83d\ude00 \\ud83d"}]}'

    start().request("POST", "/v1/chat/completions", content=body + b" " * padding)

    assert provider.messages == [user("\ufffd 😀 \\ud83d")]


CALLED = step(call("show", id="a"))
BAD_FIELDS = [
    ({"model": None}, "model"),
    ({"model": 7}, "model"),
    ({"messages": []}, "messages"),
    ({"messages": "Hello"}, "messages"),
    ({"messages": ["Hello"]}, "messages[0].role"),
    ({"messages": [{"role": ["user"]}]}, "messages[0].role"),
    ({"messages": [user(7)]}, "messages[0].content"),
    ({"messages": [user(["text"])]}, "messages[0].content"),
    ({"messages": [user("Hi"), tool_result("a", "")]}, "messages[1].tool_call_id"),
    ({"messages": [CALLED, tool_result("b", "")]}, "messages[1].tool_call_id"),
    ({"messages": [CALLED, tool_result(["a"], "")]}, "messages[1].tool_call_id"),
    ({"messages": [CALLED | {"tool_calls": {}}]}, "messages[0].tool_calls"),
    ({"messages": [CALLED | {"tool_calls": [{"id": "a"}]}]}, "messages[0].tool_calls[0]"),
    ({"tools": {}}, "tools"),
    ({"tools": [7]}, "tools[0].type"),
    ({"tools": [{"type": "function"}]}, "tools[0].function.name"),
    ({"tools": [{"type": "function", "function": {"name": 7}}]}, "tools[0].function.name"),
    ({"tool_choice": 7}, "tool_choice"),
    ({"tool_choice": "sometimes"}, "tool_choice"),
    ({"tool_choice": {"name": "view"}}, "tool_choice"),
    ({"tool_choice": {"type": "function"}}, "tool_choice.function.name"),
    ({"tool_choice": {"type": "function", "function": {"name": "absent"}}}, "tool_choice"),
    ({"stream": "yes"}, "stream"),
    ({"stream_options": []}, "stream_options"),
    ({"n": 0}, "n"),
    ({"n": True}, "n"),
    ({"user": {}}, "user"),
    ({"user": "u" * 1000}, "user"),
    ({"metadata": "x"}, "metadata"),
    ({"metadata": {"user_id": ["u"]}}, "user"),
    ({"response_format": "json"}, "response_format"),
    ({"conversation_token": ""}, "conversation_token"),
    ({"conversation_token": "t" * 129}, "conversation_token"),
    ({"conversation_token": "a\r\nSet-Cookie: b"}, "conversation_token"),
    ({"exclude_tools": "*"}, "exclude_tools"),
    ({"exclude_tools": [7]}, "exclude_tools"),
    ({"exclude_tools": ["*a" * 90] * 20}, "exclude_tools"),
]


def test_a_bad_field_is_named(start, provider):
    proxy = start()

    replies = [proxy.post(**fields) for fields, _ in BAD_FIELDS]

    named = [(reply.status_code, reply.json()["error"]["param"]) for reply in replies]
    assert named == [(400, param) for _, param in BAD_FIELDS]
    assert provider.requests == []


def test_a_bad_body_is_refused(start):
    proxy = start(limits={"max_body_bytes": 300_000})
    bodies = [
        (b"", 400),
        (b'{"model": ', 400),
        (b"[]", 400),
        (b'{"model": "\xff"}', 400),
        (b'{"model": NaN}', 400),
        (b'{"n": 1e999}', 400),
        (b'{"model": ' + b"[" * 200 + b"]" * 200 + b"}", 400),
        (b"[" * 200_000, 400),
        (b" " * 300_001, 413),
        (iter([b" " * 200_000] * 2), 413),
    ]

    replies = [proxy.request("POST", "/v1/chat/completions", content=body) for body, _ in bodies]

    codes = {400: "invalid_json", 413: "body_too_large"}
    refusals = [(reply.status_code, reply.json()["error"]["code"]) for reply in replies]
    assert refusals == [(status, codes[status]) for _, status in bodies]


@pytest.mark.parametrize("seed", range(3))
def test_no_mangled_request_is_a_server_error(start, provider, shop, seed):
    proxy, rng = start(sources={"shop": shop.source("view")}), random.Random(seed)
    provider.will(step(call("view"), call("show")))
    provider.otherwise = "Fine."
    tools = [client_tool("show"), {"type": "custom", "custom": {"name": "note"}}]
    message = proxy.post(tools=tools, user="u").json()["choices"][0]["message"]
    history = [
        {"role": "system", "content": [{"type": "text", "text": "Be brief."}]},
        *(user("Hello"), message, tool_result(message["tool_calls"][0]["id"], "shown")),
        *(CALLED, tool_result("a", "shown")),
    ]
    body = {"model": "team", "messages": history, "tools": tools, "tool_choice": tools[0]}
    body |= {"user": "u", "metadata": {"a": "b"}, "response_format": {"type": "json_object"}}

    for _ in range(100):
        mangled = mangle(rng, body | rng.choice([{}, {"conversation_token": "t"}]))
        reply = proxy.request("POST", "/v1/chat/completions", json=mangled)
        assert reply.status_code < 500, mangled


def mangle(rng, value):
    """The same value, with one part of it removed or replaced."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.15:
        return rng.choice([None, True, 7, "", "x", [], [7], {}, {"type": []}, [{}]])
    copy = value.copy()
    places = list(copy) if isinstance(copy, dict) else range(len(copy))
    place = "messages" if "messages" in places and rng.random() < 0.6 else rng.choice(places)
    if rng.random() < 0.1:
        del copy[place]
    else:
        copy[place] = mangle(rng, copy[place])
    return copy


def test_a_wrong_route_or_method_gets_an_error_in_the_usual_shape(start):
    proxy = start()

    assert "/v1" in proxy.request("POST", "/chat/completions").json()["error"]["message"]
    assert proxy.request("GET", "/v1/chat/completions").headers["allow"] == "POST"
