import json
import random

import pytest

from connectors.models.interpreter_choice import Choice, read_choice
from fakes.provider import call
from fakes.running import client_tool, tool_result, user

ON = {"parameters": {"knownToolHandlerName": "react.v1.selfcall"}}
NULL = '{"tool": null}'
GO_ON = "Now answer me, using the results above."


def choose(tool, **arguments):
    return json.dumps({"tool": tool, "arguments": arguments})


@pytest.fixture
def proxy(start, shop, provider):
    no_calling = {"fake": {"base_url": provider.url, "profile": {"tool_calling": False}}}
    yield start(ON, sources={"shop": shop.source("view")}, providers=no_calling)
    for body in provider.requests:
        assert not {"tools", "tool_choice", "parallel_tool_calls"} & body.keys()
        assert not any("tool_calls" in message for message in body["messages"])
        roles = [m["role"] for m in body["messages"] if m["role"] != "system"]
        assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]


def test_a_choice_becomes_a_server_side_call(proxy, provider, shop, stream):
    provider.will(f"I will look. {choose('view', id='7')}", NULL, "It has shipped.")

    reply = proxy.chat(stream=stream, parallel_tool_calls=True)

    assert reply.choices[0].message.content == "It has shipped."
    assert shop.calls[0]["function"] == {"name": "view", "content": {"id": "7"}}
    assert reply.usage.total_tokens == 45
    assert "Runs view." in provider.requests[0]["messages"][0]["content"]
    told = '[The tool view was called with {"id":"7"}. Its result:]\nview ran'
    assert provider.messages == [user(f"Hello\n\n{told}\n\n{GO_ON}")]


@pytest.mark.parametrize("excluded", [[], ["*"]], ids=["beside ours", "alone"])
def test_a_choice_becomes_a_client_side_call(proxy, provider, stream, excluded):
    provider.will(choose("show", page=1), NULL, "Shown.")
    messages = [user("Hello")]
    fields = {"tools": [client_tool("show")], "extra_body": {"exclude_tools": excluded}}

    choice = proxy.chat(messages, stream=stream, **fields).choices[0]
    (theirs,) = choice.message.tool_calls
    messages += [choice.message, tool_result(theirs.id, [{"type": "text", "text": "on screen"}])]
    reply = proxy.chat(messages, stream=stream, **fields)

    assert (choice.finish_reason, choice.message.content or None) == ("tool_calls", None)
    assert (theirs.function.name, theirs.function.arguments) == ("show", '{"page":1}')
    assert reply.choices[0].message.content == "Shown."
    assert [part["text"] for part in provider.messages[0]["content"][-2:]] == ["on screen", GO_ON]


def test_definitions_are_told_whole(proxy, provider):
    schema = {"properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"enum": ["é"]}}}
    spec = {"name": "show", "description": "Shows\nit.", "parameters": schema}
    provider.will(NULL, "Hi.")

    proxy.chat(tools=[{"type": "function", "function": spec}])

    listing = provider.requests[0]["messages"][0]["content"].splitlines()
    view, show = (json.loads(line)["function"] for line in listing if line.startswith("{"))
    assert (view["name"], view["description"], show) == ("view", "Runs view.", spec)


def test_a_model_sees_its_earlier_choices_and_may_repeat_them(proxy, provider, shop):
    provider.will(choose("view", id="7"), choose("view", id="7"), NULL, "Twice.")

    proxy.chat()

    _, _, chosen, result = provider.requests[1]["messages"]
    assert json.loads(chosen["content"]) == {"tool": "view", "arguments": {"id": "7"}}
    assert "view ran" in result["content"]
    assert shop.ran == ["view", "view"]


def test_hidden_steps_are_restored_as_text(proxy, provider):
    provider.will(choose("view"), NULL, "Seen.", NULL, "Yes.")

    reply = proxy.chat()
    proxy.chat([user("Hello"), reply.choices[0].message, user("Sure?")])

    assert provider.messages[0]["content"].endswith("view ran")


def test_built_ins_and_documents_work_through_it(start, provider, write_files, stream):
    write_files({"docs/a.md": "Refunds take 9 days."})
    proxy = start(ON | {"builtin_tools": ["Code"]}, sources={"faq": {"documents": "docs"}})
    provider.will(choose("search_faq", query="refund"), choose("evaluate_code", code="9 * 24"))
    provider.will(NULL, "216 hours.")

    assert proxy.chat(stream=stream).choices[0].message.content == "216 hours."
    assert "Refunds take 9 days." in provider.messages[0]["content"]
    assert provider.messages[0]["content"].endswith(f"\n216\n\n{GO_ON}")


@pytest.mark.parametrize("bad", ["Hmm, let me think.", choose("nope"), ""])
def test_a_bad_choice_gets_one_correction(proxy, provider, shop, bad, stream):
    provider.will(bad, choose("view"), bad, bad, "I did my best.")

    reply = proxy.chat(stream=stream)

    assert shop.ran == ["view"]
    assert reply.choices[0].message.content == "I did my best."
    assert reply.usage.total_tokens == 75


def test_none_skips_the_choice(proxy, provider):
    provider.will(call("view"))

    reply = proxy.chat(tool_choice="none")

    assert [body["messages"] for body in provider.requests] == [[user("Hello")]]
    assert (reply.choices[0].finish_reason, reply.choices[0].message.tool_calls) == ("stop", None)


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "view"}}])
def test_a_forced_choice_forbids_null_until_it_is_met(proxy, provider, shop, choice):
    provider.will(NULL, choose("view"), NULL, "Done.")

    proxy.chat(tool_choice=choice, tools=[client_tool("show")])

    first = json.dumps(provider.requests[0])
    assert shop.ran == ["view"]
    assert "null}" not in first
    assert ("show" in first) == (choice == "required")


def test_the_answers_format_does_not_bind_the_choice(proxy, provider):
    provider.will(NULL, "{}")

    proxy.chat(response_format={"type": "json_object"}, stop=["}"], temperature=0)

    choosing, answering = provider.requests
    assert choosing.keys() == {"model", "messages", "temperature"}
    assert answering.keys() > {"response_format", "stop"}


def test_a_custom_tool_gets_free_text_and_a_providers_own_is_refused(proxy, provider):
    provider.will(choose("sql", input="SELECT 1"))

    reply = proxy.post(tools=[{"type": "custom", "custom": {"name": "sql"}}]).json()

    (made,) = reply["choices"][0]["message"]["tool_calls"]
    assert made["custom"] == {"name": "sql", "input": "SELECT 1"}
    assert proxy.post(tools=[{"type": "web_search"}]).status_code == 400


@pytest.mark.parametrize("handler", ["native", None])
def test_native_and_null_send_tools(start, provider, shop, handler):
    proxy = start(
        {"parameters": {"knownToolHandlerName": handler}}, sources={"s": shop.source("a")}
    )
    provider.will("Hi.")

    proxy.chat()

    assert provider.tool_names == ["a"]


def test_any_other_handler_is_refused(start):
    reply = start({"parameters": {"knownToolHandlerName": "react.v2"}}).post()

    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "unknown_tool_handler")


@pytest.mark.parametrize(
    "text",
    [
        '{"tool": "f", "arguments": {"a": "}"}}',
        'Sure {so}:\n```json\n{"tool": "f",\r\n "arguments": {"a": "}"}}\n```\nDone {',
        '<think>{"tool": "g"}</think>{"tool": "f", "arguments": {"a": "}"}}',
        'Not {"tool": null} but {"tool": "f", "a": "}"}, then {"tool": "g"}',
        '{"tool": "f", "arguments": "{\\"a\\": \\"}\\"}"}',
        '<tool_call>{"name": "f", "arguments": {"a": "}"}}</tool_call>',
        'Thought: I need it.\r\nAction: f\r\nAction Input: {"a": "}"}\r\nObservation: {"b": 1}',
        '**Action:** `f`\n**Action Input:**\n```json\n{"a": "}"}\n```',
        'Action: {"action": "f", "action_input": {"a": "}"}}',
        'Action: f Action Input: {"a": "}"}',
        'Maybe {"tool": "g"}\n</think>\n{"tool": "f", "arguments": {"a": "}"}}',
    ],
)
def test_a_choice_is_read_however_it_is_wrapped(text):
    assert read_choice(text) == Choice("f", {"a": "}"})


@pytest.mark.parametrize(
    "text", [NULL, '{"tool": "none"}', "null", "Action: None", "Thought: easy\nFinal Answer: 4"]
)
def test_the_choice_of_no_tool(text):
    assert read_choice(text) is None


@pytest.mark.parametrize(
    "text",
    [
        '{"tool": "f", "arguments": {"inner": {"tool": "g"}, "a": "cut',
        '{"tool": "f", "arguments": [1]}',
        '{"tool": "f", "arguments": {"a": NaN}}',
        '{"tool": 7}',
        "Action: f\nAction Input: Paris",
        pytest.param('{"a":' * 100_000, id="deep"),
    ],
)
def test_a_broken_choice_is_never_guessed_at(text):
    with pytest.raises(ValueError):
        read_choice(text)


def test_any_arguments_survive_any_prose():
    rng = random.Random(7)
    bits = ["{", "}", '"', "\\", "\n", "Action: g\n", "</think>", "```", "é😀", NULL, " "]
    for _ in range(500):
        arguments = {"text": "".join(rng.choices(bits, k=5)), "tool": rng.random()}
        before, after = ("".join(rng.choices(["So", " ", "\n", "```", "}"], k=3)) for _ in "ab")
        text = before + json.dumps({"tool": "f", "arguments": arguments}) + after
        assert read_choice(text) == Choice("f", arguments)
