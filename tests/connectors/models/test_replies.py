"""Text, state, usage and endings, from streams and whole replies."""

import asyncio
import itertools
import json

import openai
import pytest
from starlette.responses import JSONResponse, Response, StreamingResponse

from fakes.provider import USAGE, call, step
from fakes.running import user
from fakes.streams import DONE, completion, delta, framed, sse, tc

HELLO = [delta(content="Hé"), delta(content="llo 🙂"), delta("stop")]
WIRE = b"".join(map(framed, HELLO)) + DONE
MESSAGE = {"role": "assistant", "content": "Héllo 🙂"}
NOISE = [{"choices": []}, {"id": "", "choices": None}, {"choices": [{"index": 0}]}, {}]
NOISE += [None, {"choices": [None]}, delta(tool_calls=[None])]


def chunks_of(reply):
    return [json.loads(line[6:]) for line in reply.text.split("\n\n") if line.startswith("data: {")]


REPLIES = {
    "chunks that hold nothing": lambda: sse(*NOISE, HELLO[0], *NOISE, *HELLO[1:], *NOISE, DONE),
    "no [DONE]": lambda: sse(*HELLO),
    "no finish reason": lambda: sse(*HELLO[:2], DONE),
    "an empty finish reason": lambda: sse(delta("", content="Hé"), *HELLO[1:], DONE),
    "a finish reason on every chunk": lambda: sse(delta("stop", content="Hé"), *HELLO[1:], DONE),
    "dropped after the finish": lambda: sse(*HELLO, ConnectionError(), pause=0.02),
    "chunks after [DONE]": lambda: sse(WIRE + framed(delta(content="!"))),
    "comments and empty data": lambda: sse(b":\n\n: PROCESSING\n\ndata:\n\nretry: 5\n\n", WIRE),
    "CRLF": lambda: sse(WIRE.replace(b"\n", b"\r\n")),
    "a BOM, and no space after the colon": lambda: sse(
        b"\xef\xbb\xbf" + WIRE.replace(b"data: ", b"data:")
    ),
    "a character across reads": lambda: sse(*WIRE.partition(b"\xf0\x9f"), pause=0.01),
    "a whole reply": lambda: completion(MESSAGE),
    "a whole reply as one event": lambda: sse({"choices": [{"message": MESSAGE}]}, DONE),
    "a whole reply with an empty delta": lambda: JSONResponse(
        {"choices": [{"message": MESSAGE, "delta": {"role": "assistant", "content": ""}}]}
    ),
    "a stream that ends with the whole message": lambda: sse(
        *HELLO, {"choices": [{"message": MESSAGE}]}, DONE
    ),
    "a stream labelled as text": lambda: Response(WIRE, media_type="text/plain"),
    "`tool_calls` without any": lambda: sse(*HELLO[:2], delta("tool_calls", tool_calls=[]), DONE),
    "an unknown finish reason": lambda: sse(*HELLO[:2], delta("eos_token"), DONE),
}


@pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)
def test_the_answer_is_read_from_any_framing(start, provider, reply):
    proxy = start()
    for stream in (False, True):
        provider.will(reply())
        [choice] = proxy.chat(stream=stream).choices
        assert (choice.message.role, choice.message.content) == ("assistant", "Héllo 🙂")
        assert choice.finish_reason == "stop"
    assert len(provider.requests) == 2


def test_a_stream_left_open_after_done_still_ends(start, provider):
    async def body():
        yield WIRE
        await asyncio.Event().wait()

    provider.will(StreamingResponse(body(), media_type="text/event-stream"))
    assert start().chat(stream=True).choices[0].message.content == "Héllo 🙂"


def test_a_prompt_is_streamed_only_if_the_client_streams(start, provider, stream):
    provider.will("Hi.")
    start().chat(stream=stream)
    streaming = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    assert provider.requests == [{"model": "small", "messages": [user("Hello")]} | streaming]


@pytest.mark.parametrize(
    ("given", "standard"),
    [("MAX_TOKENS", "length"), ("model_length", "length"), ("SAFETY", "content_filter")],
)
def test_finish_reasons_are_standard(start, provider, given, standard):
    provider.will(sse(delta(given, content="Hi"), DONE))
    chunks = chunks_of(start().post(stream=True))
    assert [r for c in chunks if (r := c["choices"][0].get("finish_reason"))] == [standard]
    assert chunks[0]["choices"][0]["delta"]["role"] == "assistant"
    assert sum("role" in chunk["choices"][0]["delta"] for chunk in chunks) == 1


@pytest.mark.parametrize(
    "ending",
    [
        [delta("stop") | {"usage": USAGE}, {"choices": [], "usage": None}],
        [delta("stop") | {"usage": USAGE}, {"usage": dict.fromkeys(USAGE)}],
        [{"choices": [{"delta": {}, "finish_reason": "stop", "usage": USAGE}]}],
    ],
)
def test_running_usage_counts_once(start, provider, stream, ending):
    running = [delta(content="a") | {"usage": USAGE | {"total_tokens": n}} for n in (11, 12)]
    provider.will(sse(*running, delta(content="b") | {"usage": None}, *ending, DONE))
    assert start().chat(stream=stream).usage.model_dump(exclude_none=True) == USAGE


def test_content_blocks_are_text_to_the_client_and_blocks_on_replay(start, provider, shop, stream):
    def text(words):
        return {"type": "text", "text": words}

    def thought(words):
        return {"type": "thinking", "thinking": [text(words)]}

    contents = ["", [thought("Let me ")], [thought("see."), text("One ")], "moment", "."]
    chunks = [delta(content=content) for content in contents]
    provider.will(sse(*chunks, tc("f", "{}", index=0, id="a"), DONE), "Done.")
    reply = start(sources={"shop": shop.source("f")}).chat(stream=stream)
    assert reply.choices[0].message.content == "One moment.\n\nDone."
    assert provider.messages[1]["content"] == [thought("Let me see."), text("One moment.")]


def detail(kind, index=0, **fields):
    return {"type": f"reasoning.{kind}", "index": index, "format": "v1", **fields}


DETAILS = {
    "text, then its signature": (
        [
            detail("text", text="a", signature=""),
            detail("text", text="b"),
            detail("text", signature="s"),
        ],
        [detail("text", text="ab", signature="s")],
    ),
    "by type and index": (
        [
            *(detail("summary", summary="a"), detail("summary", 1, summary="x")),
            *(detail("encrypted", data="e"), detail("summary", summary="b")),
        ],
        [
            detail("summary", summary="ab"),
            detail("summary", 1, summary="x"),
            detail("encrypted", data="e"),
        ],
    ),
    "one index, two ids": ([detail("encrypted", id=id, data=id) for id in "ab"],) * 2,
    "one index, two signed blocks": ([detail("text", text=t, signature=t) for t in "ab"],) * 2,
}


@pytest.mark.parametrize(("fragments", "merged"), DETAILS.values(), ids=DETAILS)
def test_reasoning_details_are_merged_before_replay(
    start, provider, shop, stream, fragments, merged
):
    chunks = [delta(reasoning_details=[each], reasoning="r", channel="c") for each in fragments]
    provider.will(sse(*chunks, tc("f", "{}", index=0, id="a"), DONE, pause=0.002), "Done.")
    start(sources={"shop": shop.source("f")}).chat(stream=stream)
    assert provider.messages[1]["reasoning_details"] == merged
    assert provider.messages[1]["reasoning"] == "r" * len(fragments)
    assert provider.messages[1]["channel"] == "c"


def test_several_choices_are_relayed_with_their_logprobs(start, provider, stream):
    def token(choice, text):
        entry = {"token": text, "logprob": -1.0, "bytes": None, "top_logprobs": []}
        return delta(choice=choice, content=text, logprobs={"content": [entry], "refusal": None})

    tokens = [token(0, "a"), token(1, "x"), token(1, "y"), token(0, "b")]
    provider.will(sse(*tokens, delta("stop", 1), delta("stop", 0), DONE))
    choices = start().chat(stream=stream, n=2, logprobs=True).choices
    assert [choice.message.content for choice in choices] == ["ab", "xy"]
    assert ["".join(t.token for t in choice.logprobs.content) for choice in choices] == ["ab", "xy"]


def test_text_and_calls_that_come_as_two_choices_are_one_step(start, provider, shop, stream):
    text, calls = step("Looking."), step(call("f"))
    chunks = [delta(content="Looking."), delta("tool_calls", 1, tool_calls=calls["tool_calls"])]
    provider.will(sse(*chunks, DONE) if stream else completion(text, calls), "Done.")
    [choice] = start(sources={"shop": shop.source("f")}).chat(stream=stream).choices
    assert (choice.message.content, shop.ran) == ("Looking.\n\nDone.", ["f"])


def test_refusals_annotations_and_audio_are_relayed(start, provider, stream):
    cited = {"url": "https://example.com", "title": "E", "start_index": 0, "end_index": 1}
    annotations = [{"type": "url_citation", "url_citation": cited}]
    chunks = [
        delta(refusal="I can", audio={"id": "au", "transcript": "I ", "data": "AAAA"}),
        delta(refusal="not.", audio={"transcript": "cannot.", "data": "BBBB", "expires_at": 9}),
        delta("stop", annotations=annotations) | {"system_fingerprint": "fp"},
    ]
    provider.will(sse(*chunks, DONE, pause=0.002))
    message = start().chat(stream=stream).choices[0].message.model_dump()
    numbered = [each | {"index": 0} for each in annotations] if stream else annotations
    assert (message["refusal"], message["annotations"]) == ("I cannot.", numbered)
    audio = {"id": "au", "transcript": "I cannot.", "data": "AAAABBBB", "expires_at": 9}
    assert message["audio"] == audio


def test_unknown_fields_of_a_reply_are_relayed(start, provider):
    provider.will(completion(MESSAGE, system_fingerprint="fp", citations=["a"]))
    reply = start().post().json()
    assert (reply["system_fingerprint"], reply["citations"]) == ("fp", ["a"])


@pytest.mark.parametrize(
    "ending",
    [
        [],
        [ConnectionError()],
        [b'data: {"choices":[{"del'],
        [delta("tool_calls"), tc("f", index=1, id="b")],
    ],
)
def test_nothing_runs_from_a_stream_that_is_cut_short(start, provider, shop, stream, ending):
    provider.otherwise = lambda _: sse(tc("f", "{}", index=0, id="a"), *ending, pause=0.01)
    proxy = start(sources={"shop": shop.source("f")})
    with pytest.raises(openai.APIError, match="Provider `fake` failed"):
        proxy.chat(stream=stream)
    assert shop.ran == []


@pytest.mark.parametrize(
    "ending",
    [
        framed({"error": {"message": "Overheated."}}),
        b'event: error\ndata: {"detail": "Overheated."}\n\n' + DONE,
        b'error: {"code": 500, "message": "Overheated."}\n\n' + DONE,
        b'{"error": {"message": "Overheated."}}\n\n' + DONE,
        b'{"error": {"message": "Overheated."}}',
    ],
)
def test_text_before_an_error_reaches_the_client_once(start, provider, ending):
    provider.will(sse(framed(delta(content="Hi")) + ending))
    *chunks, last = chunks_of(start().post(stream=True))
    assert "".join(c["choices"][0]["delta"].get("content") or "" for c in chunks) == "Hi"
    assert "Overheated." in last["error"]["message"]
    assert len(provider.requests) == 1


ENDLESS = {
    "event": ("text/event-stream", b"data: " + b"x" * 9000),
    "text": ("text/event-stream", framed(delta(content="x" * 9000))),
    "reasoning": ("text/event-stream", framed(delta(reasoning="x" * 9000))),
    "arguments": ("text/event-stream", framed(tc(None, "x" * 9000, index=0))),
    "run of empty chunks": ("text/event-stream", framed({}) * 1000),
    "body": ("application/json", b" " * 9000),
}


@pytest.mark.parametrize(("media_type", "piece"), ENDLESS.values(), ids=ENDLESS)
def test_an_endless_reply_is_refused(start_with, provider, stream, media_type, piece):
    async def body():
        for data in itertools.repeat(piece):
            yield data
            await asyncio.sleep(0)

    provider.will(StreamingResponse(body(), media_type=media_type))
    proxy = start_with(limits={"max_upstream_bytes": 100_000})
    assert "limits.max_upstream_bytes" in proxy.post(stream=stream).text
    assert len(provider.requests) == 1
    provider.will(step("Still here.", call("f")))
    assert "Still here." in proxy.post().text


def test_a_long_stream_is_judged_by_its_content_not_its_framing(start_with, provider):
    provider.will(sse(framed(delta(content="a") | {"id": "x" * 500}) * 1000, DONE))
    reply = start_with(limits={"max_upstream_bytes": 100_000}).chat(stream=True)
    assert reply.choices[0].message.content == "a" * 1000
