"""Seeded: how a reply is split into deltas and reads changes nothing."""

import json
import random
from contextlib import suppress
from itertools import pairwise

import pytest

from connectors.json import encode
from connectors.model import CallDelta, Delta, ProviderError
from connectors.models.chat.reply import ChatReply
from connectors.models.errors import Failures
from connectors.models.settings import ProviderSettings
from connectors.sse import EventReader
from fakes.provider import USAGE, call, step
from fakes.running import client_tool
from fakes.streams import DONE, completion, delta, framed, sse, tc

WORDS = ["a", " ", "é", "🙂", "\n", "\r\n", "\u2028", '"', "\\", "{", "}", "}{", "data: ", "[DONE]"]
NAMES = ["get_time", "get", "look_up"]
FAILURES = Failures("fake", ProviderSettings(base_url="http://127.0.0.1"))


def words(rng):
    return "".join(rng.choices(WORDS, k=rng.randrange(1, 8)))


def split(rng, whole, most=5):
    cuts = sorted(rng.sample(range(1, len(whole)), min(rng.randrange(most), len(whole) - 1)))
    return [whole[start:end] for start, end in pairwise([0, *cuts, len(whole)])]


def random_message(rng):
    calls = [
        call(rng.choice(NAMES), {words(rng): {"n": words(rng)}} if rng.random() < 0.8 else {})
        for _ in range(rng.randrange(4))
    ]
    if calls and rng.random() < 0.3:
        calls[0]["extra_content"] = {"signature": words(rng)}
    state = {"reasoning_content": words(rng)} if rng.random() < 0.3 else {}
    return step(*[words(rng)][: rng.random() < 0.7 or not calls], *calls, **state)


def as_chunks(rng, message):
    """In one of the ways in which providers number their calls and repeat themselves."""
    numbering = rng.choice(["counted", "from one", "zero", "none"])
    repeats = rng.random() < 0.3
    runs = []
    for place, whole in enumerate(message.get("tool_calls", [])):
        index = {"counted": place, "from one": place + 1, "zero": 0, "none": None}[numbering]
        name, arguments = whole["function"].values()
        first, *rest = [name] if repeats else split(rng, name, 3)
        state = {k: v for k, v in whole.items() if k != "function"}
        run = [tc(first, index=index, **state), *(tc(piece, index=index) for piece in rest)]
        again = {"name": name, "id": whole["id"]} if repeats else {}
        runs.append(run + [tc(arguments=p, index=index, **again) for p in split(rng, arguments)])
    chunks = [
        delta(**{field: piece})
        for field in ("reasoning_content", "content")
        if message.get(field)
        for piece in split(rng, message[field])
    ]
    if numbering in ("counted", "from one"):
        chunks += [run.pop(0) for run in runs]
        while runs := [run for run in runs if run]:
            chunks.append(rng.choice(runs).pop(0))
    chunks += [chunk for run in runs for chunk in run]
    return [*chunks, delta(rng.choice(["stop", "tool_calls"])), {"choices": [], "usage": USAGE}]


def as_reads(rng, chunks):
    wire = b"".join(framed(chunk) + rng.choice([b"", b": ping\n\n"]) for chunk in chunks) + DONE
    return split(rng, wire.replace(b"\n", rng.choice([b"\n", b"\r\n", b"\r"])), 40)


def assemble(batches):
    reply, events = ChatReply(FAILURES, 1_000_000), []
    for batch in batches:
        reply.feed(batch)
        events += reply.flush()
    last, finished = reply.finish()
    return events + last, finished


def test_any_split_gives_the_step_of_the_whole_reply():
    for seed in range(1000):
        rng = random.Random(seed)
        message = random_message(rng)
        events, streamed = assemble(map(EventReader().feed, as_reads(rng, as_chunks(rng, message))))
        _, whole = assemble([[completion(message, usage=USAGE).body]])
        assert streamed == whole, seed
        assert streamed.message == message, seed
        assert "".join(e.text for e in events if isinstance(e, Delta)) == whole.text, seed
        pieces = [event for event in events if isinstance(event, CallDelta)]
        assert list(dict.fromkeys(p.index for p in pieces)) == list(range(len(whole.calls))), seed
        for index, expected in enumerate(whole.calls):
            own = [piece.call for piece in pieces if piece.index == index]
            assert {(c.id, c.name) for c in own} == {(expected.id, expected.name)}, seed
            assert "".join(c.arguments for c in own) == expected.arguments, seed


@pytest.mark.parametrize("owner", ["client", "server"])
def test_streamed_and_unstreamed_turns_agree(start, provider, shop, owner):
    proxy = start(sources={"shop": shop.source(*NAMES)} if owner == "server" else {})
    tools = [client_tool(name) for name in (NAMES if owner == "client" else ["unused"])]
    provider.otherwise = "Done."

    def turn(reply, stream):
        provider.will(reply)
        answer = proxy.chat(stream=stream, tools=tools)
        [choice] = answer.choices
        calls = [(c.function.name, c.function.arguments) for c in choice.message.tool_calls or []]
        shown = (
            choice.message.content or None,
            choice.message.model_extra.get("reasoning_content"),
        )
        return shown, calls, choice.finish_reason, answer.usage.total_tokens, provider.messages

    for seed in range(25):
        rng = random.Random(seed)
        message = random_message(rng)
        streamed = turn(sse(*as_reads(rng, as_chunks(rng, message))), stream=True)
        assert streamed == turn(completion(message, usage=USAGE), stream=False), seed


def test_a_value_of_the_wrong_type_is_a_provider_error_at_worst():
    def places(value):
        keys = value if isinstance(value, dict) else range(len(value))
        for key in keys:
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    wrong = [None, True, -1, 1.5, 10**30, "", "x", [], ["x"], [None], [[1]], {}, {"type": []}]
    for seed in range(1500):
        rng = random.Random(seed)
        blocks = [{"type": "text", "index": 0, "id": "a", "text": "b", "signature": "c"}]
        odd = delta(
            content=blocks, reasoning_details=blocks, audio={"id": "a"}, logprobs={"a": [1]}
        )
        chunks = json.loads(json.dumps([odd, odd, *as_chunks(rng, random_message(rng))]))
        holder, key = rng.choice(list(places(chunks)))
        holder[key] = rng.choice(wrong)
        with suppress(ProviderError):
            _, finished = assemble([encode(chunk)] for chunk in chunks)
            assert isinstance(finished.text, str), seed
            assert all(c.id and isinstance(c.name, str) for c in finished.calls), seed
