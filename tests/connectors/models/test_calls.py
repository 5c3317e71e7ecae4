"""However a provider numbers and splits its calls, the same calls come out."""

import json
import re

import pytest

from fakes.provider import call, step
from fakes.running import client_tool
from fakes.streams import DONE, completion, delta, fragment, sse, tc

X, Y = '{"x":1}', '{"y":2}'
MINTED = "[A-Za-z0-9]{9}"
NAMES = ("f", "g", "get_time")

STREAMS = {
    "no index": ([tc("f", id="a"), tc("f", id="b")], [("a", "f", "{}"), ("b", "f", "{}")]),
    "no index, in pieces": (
        [tc("f", id="a"), tc(None, X), tc("g", '{"y"', id="b"), tc(None, ":2}")],
        [("a", "f", X), ("b", "g", Y)],
    ),
    "no index, interleaved by id": (
        [tc("f", id="a"), tc("g", id="b"), tc(None, X, id="a"), tc(None, Y, id="b")],
        [("a", "f", X), ("b", "g", Y)],
    ),
    "always index 0": (
        [tc("f", index=0, id="a"), tc("g", index=0, id="b")],
        [("a", "f", "{}"), ("b", "g", "{}")],
    ),
    "always index 0, same tool": (
        [tc("f", X, index=0, id="a"), tc("f", Y, index=0, id="b")],
        [("a", "f", X), ("b", "f", Y)],
    ),
    "a new id on a later fragment": (
        [tc("f", index=0, id="a"), tc(None, "{}", index=0, id="b")],
        [("a", "f", "{}")],
    ),
    "a new id and the name on every fragment": (
        [tc("f", '{"x"', index=0, id="a"), tc("f", ":1}", index=0, id="b")],
        [("a", "f", X)],
    ),
    "the id and name on every fragment": (
        [tc("f", piece, index=0, id="a") for piece in ("", '{"x":', "{", "}", "}", "")],
        [("a", "f", '{"x":{}}')],
    ),
    "empty ids and names on later fragments": (
        [tc("f", index=0, id="a"), tc("", X, index=0, id="", type="")],
        [("a", "f", X)],
    ),
    "a name in pieces": (
        [tc("get_", index=0, id="a"), tc("time", index=0), tc(None, X, index=0)],
        [("a", "get_time", X)],
    ),
    "the name so far": (
        [tc("get_", index=0, id="a"), tc("get_time", index=0), tc(None, X, index=0)],
        [("a", "get_time", X)],
    ),
    "the id last": ([tc("f", X, index=0), tc(index=0, id="a")], [("a", "f", X)]),
    "the name last": ([tc(None, X, index=0, id="a"), tc("f", index=0)], [("a", "f", X)]),
    "empty ids": (
        [tc("f", X, index=0, id=""), tc("f", X, index=1, id="")],
        [(MINTED, "f", X), (MINTED, "f", X)],
    ),
    "neither ids nor indexes": (
        [tc("f", X, id=""), tc("f", Y, id=""), tc("g", "{}", id="")],
        [(MINTED, "f", X), (MINTED, "f", Y), (MINTED, "g", "{}")],
    ),
    "neither ids, indexes nor arguments": (
        [tc("f", id="", type="function"), tc("g", id="", type="function")],
        [(MINTED, "f", "{}"), (MINTED, "g", "{}")],
    ),
    "one id for two calls": (
        [tc("f", X, index=0, id="a"), tc("f", index=1, id="a"), tc(None, Y, index=1)],
        [("a", "f", X), (MINTED, "f", Y)],
    ),
    "interleaved": (
        [tc("f", index=0, id="a"), tc("g", Y, index=1, id="b"), tc(None, X, index=0)],
        [("a", "f", X), ("b", "g", Y)],
    ),
    "interleaved arguments": (
        [
            *(tc("f", '{"x"', index=0, id="a"), tc("g", '{"y"', index=1, id="b")),
            *(tc(None, ":1}", index=0), tc(None, ":2}", index=1)),
        ],
        [("a", "f", X), ("b", "g", Y)],
    ),
    "indexes with gaps": (
        [tc("f", X, index=1, id="a"), tc("g", Y, index=7, id="b")],
        [("a", "f", X), ("b", "g", Y)],
    ),
    "an index for each fragment": (
        [tc("f", index=0, id="a"), tc(None, '{"x"', index=1), tc(None, ":1}", index=2)],
        [("a", "f", X)],
    ),
    "one index twice in a chunk": (
        [delta(tool_calls=[fragment("f", index=0, id="a"), fragment(None, X, index=0)])],
        [("a", "f", X)],
    ),
    "the whole call again at the end": (
        [tc("f", index=0, id="a"), tc(None, X, index=0), tc("f", X, index=0, id="a")],
        [("a", "f", X)],
    ),
    "the whole call again at another index": (
        [tc("f", X, index=0, id="a"), tc("f", '{"x": 1}', index=1, id="a")],
        [("a", "f", X)],
    ),
    "its arguments at another index": (
        [tc("f", "", index=0, id="a"), tc("f", X, index=1, id="a")],
        [("a", "f", X)],
    ),
    "the sum so far in every fragment": (
        [tc("f", index=0, id="a"), *(tc(None, X[:end], index=0) for end in (1, 4, 6, 7, 7))],
        [("a", "f", X)],
    ),
    "sums with the name, and no index": (
        [tc("f", '{"x', id="a"), tc("f", X, id="a"), tc("g", "{", id="b"), tc("g", Y, id="b")],
        [("a", "f", X), ("b", "g", Y)],
    ),
    "pieces that only look like sums": (
        [tc("f", '{"x":', index=0, id="a"), tc(None, X + "}", index=0)],
        [("a", "f", '{"x":{"x":1}}')],
    ),
    "pieces that stop looking like sums": (
        [tc("f", '{"x":', index=0, id="a"), tc(None, X, index=0), tc(None, "}", index=0)],
        [("a", "f", '{"x":{"x":1}}')],
    ),
    "an empty fragment": ([tc("f", X, index=0, id="a"), tc("", "", index=1)], [("a", "f", X)]),
    "empty arguments": ([tc("f", "", index=0, id="a")], [("a", "f", "{}")]),
    "null for arguments": ([tc("f", "null", index=0, id="a")], [("a", "f", "{}")]),
    "an object for arguments": ([tc("f", {"x": 1}, index=0, id="a")], [("a", "f", X)]),
    "arguments encoded twice": ([tc("f", json.dumps(X), index=0, id="a")], [("a", "f", X)]),
    "a number for an id": ([tc("f", X, index=0, id=7)], [("7", "f", X)]),
}


def assert_calls(calls, expected):
    found = [(c["function"]["name"], c["function"]["arguments"]) for c in calls]
    assert found == [(name, arguments) for _, name, arguments in expected]
    assert all(re.fullmatch(e[0], c["id"]) for c, e in zip(calls, expected, strict=True))
    assert len({c["id"] for c in calls}) == len(calls)


@pytest.mark.parametrize(("chunks", "expected"), STREAMS.values(), ids=STREAMS)
def test_fragments_become_the_same_calls_for_either_owner(start, provider, shop, chunks, expected):
    proxy = start(sources={"shop": shop.source(*NAMES)})
    ended = [*chunks, delta("stop"), DONE]
    provider.will(sse(*ended), "Done.", sse(*ended, pause=0.002))

    proxy.chat(stream=True)
    _, assistant, *results = provider.messages
    assert_calls(assistant["tool_calls"], expected)
    assert [r["tool_call_id"] for r in results] == [c["id"] for c in assistant["tool_calls"]]
    assert sorted(shop.ran) == sorted(name for _, name, _ in expected)

    tools = [client_tool(name) for name in NAMES]
    [choice] = proxy.chat(stream=True, model="@fake/small", tools=tools).choices
    assert_calls(choice.message.model_dump()["tool_calls"], expected)
    assert choice.finish_reason == "tool_calls"


def test_each_call_of_a_whole_reply_stands_alone(start, provider, stream):
    calls = [fragment("f", "", index=0, id=""), fragment("f", {"x": 1}, index=0)]
    provider.will(completion({"tool_calls": calls}))
    message = start().chat(stream=stream, tools=[client_tool("f")]).choices[0].message
    assert_calls(message.model_dump()["tool_calls"], [(MINTED, "f", "{}"), (MINTED, "f", X)])


@pytest.mark.parametrize("arguments", ['{"x": "cut of', X + Y, X + X, "[1]", "{'x': 1}", '"text"'])
def test_bad_arguments_do_not_run_and_are_not_replayed(start, provider, shop, stream, arguments):
    provider.will(call("f", arguments), "Sorry.")
    start(sources={"shop": shop.source("f")}).chat(stream=stream)
    assert shop.ran == []
    assert provider.results[0].startswith("Error:")
    assert json.loads(provider.messages[1]["tool_calls"][0]["function"]["arguments"]) == {}


def test_a_call_cut_off_before_its_arguments_does_not_run(start, provider, shop, stream):
    provider.will(sse(tc("f", "", index=0, id="a"), delta("length"), DONE), "Sorry.")
    start(sources={"shop": shop.source("f")}).post(stream=stream)
    assert shop.ran == []


def test_a_call_without_a_name_gets_an_error_result(start, provider, shop):
    provider.will(step(call("", X)), "Sorry.")
    start(sources={"shop": shop.source("f")}).chat()
    assert provider.messages[1]["tool_calls"][0]["function"]["name"] == "unnamed"
    assert provider.results[0].startswith("Error:")


def test_a_custom_tools_text_is_relayed_untouched(start, provider, stream):
    first = {"index": 0, "id": "a", "type": "custom", "custom": {"name": "sql", "input": " SELECT"}}
    rest = {"index": 0, "custom": {"input": " 1"}}
    provider.will(sse(delta(tool_calls=[first]), delta("tool_calls", tool_calls=[rest]), DONE))
    reply = start().post(stream=stream, tools=[{"type": "custom", "custom": {"name": "sql"}}])
    assert "".join(re.findall(r'"input":"(.*?)"', reply.text)) == " SELECT 1"
    assert '"type":"custom"' in reply.text
