import asyncio
import json

import openai
import pytest

from fakes.provider import call, failure, step
from fakes.running import client_tool, tool_result, user


def test_server_side_calls_run_until_the_model_answers(start, provider, shop, stream):
    proxy = start(sources={"shop": shop.source("find", "view")})
    provider.will(step("Looking.", call("find")), call("view", {"id": "7"}), "It has shipped.")

    reply = proxy.chat(stream=stream)

    assert reply.choices[0].message.content == "Looking.\n\nIt has shipped."
    assert reply.choices[0].finish_reason == "stop"
    assert not reply.choices[0].message.tool_calls
    assert provider.results == ["find ran", "view ran"]
    assert reply.usage.total_tokens == 45


def test_each_step_begins_with_the_messages_and_tools_of_the_one_before(start, provider, shop):
    proxy = start({"instructions": "Be brief."}, sources={"shop": shop.source("b", "a")})
    provider.will(call("a"), call("b"), "Done.")

    proxy.chat(tools=[client_tool("mine")])

    first, second, third = provider.requests
    assert first["messages"] == [{"role": "system", "content": "Be brief."}, user("Hello")]
    assert second["messages"][:2] == first["messages"]
    assert third["messages"][:4] == second["messages"]
    assert first["tools"] == second["tools"] == third["tools"]
    assert provider.tool_names == ["a", "b", "mine"]


def test_a_mixed_step_runs_ours_and_hands_back_only_theirs(start, provider, shop, stream):
    proxy = start(sources={"shop": shop.source("view")})
    provider.will(step(call("view"), call("show", {"page": 1})), "Shown.")
    messages, tools = [user("Hello")], [client_tool("show")]

    choice = proxy.chat(messages, stream=stream, tools=tools).choices[0]
    (theirs,) = choice.message.tool_calls
    messages += [choice.message, tool_result(theirs.id, "on screen")]
    reply = proxy.chat(messages, stream=stream, tools=tools)

    assert (choice.finish_reason, theirs.function.name) == ("tool_calls", "show")
    assert shop.ran == ["view"]
    assert reply.choices[0].message.content == "Shown."
    assert [c["id"] for c in provider.messages[1]["tool_calls"]] == ["call_0", "call_1"]
    assert provider.messages[2:] == [
        tool_result("call_0", "view ran"),
        tool_result("call_1", "on screen"),
    ]


def test_the_calls_of_a_step_run_together_and_answer_in_call_order(start, provider, shop):
    second_ran = asyncio.Event()

    async def first(_):
        await second_ran.wait()
        return "first"

    shop.handlers = {"first": first, "second": lambda _: second_ran.set() or "second"}
    proxy = start(sources={"shop": shop.source("first", "second")})
    provider.will(step(call("first"), call("second")), "Done.")

    proxy.chat()

    assert provider.results == ["first", "second"]


@pytest.mark.parametrize(
    ("source", "fields"), [({}, {"parallel_tool_calls": False}), ({"max_concurrency": 1}, {})]
)
def test_calls_can_be_made_to_run_one_at_a_time(start, provider, shop, source, fields):
    order = []

    async def work(arguments):
        order.append(f"start {arguments['n']}")
        await asyncio.sleep(0.05)
        order.append(f"end {arguments['n']}")
        return "done"

    shop.handlers["work"] = work
    proxy = start(sources={"shop": shop.source("work", **source)})
    provider.will(step(call("work", {"n": 1}), call("work", {"n": 2})), "Done.")

    proxy.chat(**fields)

    assert order == ["start 1", "end 1", "start 2", "end 2"]
    assert fields.items() <= provider.requests[-1].items()


@pytest.mark.parametrize(
    ("made", "told"),
    [
        (call("view", {"id": 7}), "string"),
        (call("view", {}), "id"),
        (call("view", "[1]"), "object"),
        (call("view", '{"id": "7'), "not valid JSON"),
        (call("view", '{"id":"7","x":' + "[" * 300 + "]" * 300 + "}"), "nested"),
        (call("nobody_offered"), "no tool named `nobody_offered`"),
    ],
)
def test_a_bad_call_is_not_run_and_the_model_hears_why(start, provider, shop, made, told):
    schema = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
    proxy = start(sources={"shop": shop.source("view", schema=schema)})
    provider.will(made, "Sorry.")

    reply = proxy.chat()

    assert shop.ran == []
    assert provider.results[0].startswith("Error:") and told in provider.results[0]
    assert [event["state"] for event in reply.servertools] == ["Failed"]


def test_a_slow_tool_becomes_an_error_result(start, provider, shop):
    shop.handlers["slow"] = lambda _: asyncio.sleep(30, "late")
    proxy = start(sources={"shop": shop.source("slow", timeout=0.2)})
    provider.will(call("slow"), "It is slow.")

    assert proxy.chat().choices[0].message.content == "It is slow."
    assert "timed out" in provider.results[0]


def test_a_long_result_is_cut_with_a_marker(start, provider, shop):
    shop.handlers["dump"] = lambda _: "x" * 60_000
    proxy = start(sources={"shop": shop.source("dump")})
    provider.will(call("dump"), "Done.")

    proxy.chat()

    assert provider.results == ["x" * 50_000 + "\n[cut: the first 50,000 of 60,000 characters]"]


@pytest.mark.parametrize(
    ("gateway", "source", "kept"),
    [
        ({}, {}, 300),
        ({"max_result_chars": 200}, {}, 200),
        ({"max_result_chars": 200}, {"max_result_chars": 400}, 400),
    ],
)
def test_the_nearest_result_limit_holds(start, provider, shop, gateway, source, kept):
    shop.handlers["dump"] = lambda _: "x" * 900
    sources = {"shop": shop.source("dump") | source}
    provider.will(call("dump"), "Done.")

    start(gateway, sources=sources, limits={"max_result_chars": 300}).chat()

    assert provider.results == ["x" * kept + f"\n[cut: the first {kept} of 900 characters]"]


def test_calls_past_the_limit_of_a_step_are_refused(start, provider, shop):
    proxy = start(sources={"shop": shop.source("view")}, limits={"max_calls_per_step": 2})
    provider.will(step(*[call("view")] * 3), "Done.")

    proxy.chat()

    assert shop.ran == ["view", "view"]
    assert "one step may make 2 calls" in provider.results[2]


VIEW = {"type": "function", "function": {"name": "view"}}


def allowed(mode):
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": [VIEW]}}


@pytest.mark.parametrize(
    ("forced", "then"),
    [("required", "auto"), (VIEW, "auto"), (allowed("required"), allowed("auto"))],
)
def test_a_forced_choice_is_lifted_once_met(start, provider, shop, forced, then):
    proxy = start(sources={"shop": shop.source("view")})
    provider.will(call("view"), "Done.")

    proxy.chat(tool_choice=forced)

    assert [request["tool_choice"] for request in provider.requests] == [forced, then]


@pytest.mark.parametrize("choice", ["none", allowed("auto")])
@pytest.mark.parametrize("team", [{}, {"require_approval": ["pay"]}])
def test_a_call_that_the_choice_rules_out_is_not_run(start, provider, shop, choice, team):
    proxy = start(team, sources={"shop": shop.source("view", "pay")})
    provider.will(call("pay"), "I cannot pay.")

    reply = proxy.chat(tool_choice=choice)

    assert reply.choices[0].message.content == "I cannot pay."
    assert shop.ran == [] and "`tool_choice` rules it out" in provider.results[0]
    assert [event["state"] for event in reply.servertools] == ["Failed"]


def test_a_model_that_keeps_ignoring_none_is_stopped(start, provider, shop):
    provider.otherwise = call("pay")

    reply = start(sources={"shop": shop.source("pay")}).chat(tool_choice="none")

    assert (reply.choices[0].finish_reason, len(provider.requests), shop.ran) == ("length", 2, [])


@pytest.mark.parametrize(
    ("last", "text", "reason"),
    [("Enough.", "Enough.", "stop"), (call("view"), "", "length"), (failure(400), "", "length")],
)
def test_after_the_last_step_the_model_is_asked_without_tools(
    start, provider, shop, last, text, reason
):
    proxy = start({"max_steps": 2}, sources={"shop": shop.source("view")})
    provider.will(call("view"), call("view"), last)

    choice = proxy.chat().choices[0]

    assert (choice.message.content, choice.finish_reason) == (text, reason)
    assert [request.get("tool_choice") for request in provider.requests] == [None, None, "none"]
    assert shop.ran == ["view", "view"]


def test_a_json_reply_is_the_last_steps_text_alone(start, provider, shop, stream):
    proxy = start(sources={"shop": shop.source("view")})
    provider.will(step("Let me look.", call("view")), '{"shipped": true}')

    reply = proxy.chat(stream=stream, response_format={"type": "json_object"})

    assert json.loads(reply.choices[0].message.content) == {"shipped": True}


def test_without_server_side_tools_every_call_goes_to_the_client(start, provider, stream):
    provider.will(step(call("show", id="call_a"), call("made_up", id="call_b")))

    reply = start().chat(stream=stream, tools=[client_tool("show")])

    assert [made.id for made in reply.choices[0].message.tool_calls] == ["call_a", "call_b"]
    assert len(provider.requests) == 1


def test_several_choices_are_refused_beside_server_side_tools(start, provider, shop):
    proxy = start(sources={"shop": shop.source("view")})

    with pytest.raises(openai.BadRequestError) as refusal:
        proxy.chat(n=2)

    assert refusal.value.param == "n"
    assert provider.requests == []


def test_the_gateways_parameters_are_defaults(start, provider):
    parameters = {"temperature": 0.2, "top_p": 0.5, "max_tokens": 9, "topK": 3}
    provider.will("Hi.")

    start({"parameters": parameters}).chat(top_p=0.9, max_completion_tokens=20)

    sent = provider.requests[0]
    assert (sent["temperature"], sent["top_p"], sent["topK"]) == (0.2, 0.9, 3)
    assert [sent[name] for name in sent if name.startswith("max_")] == [20]
