"""How a provider's failures reach the client."""

import asyncio
import time
from email.utils import formatdate

import pytest
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse

from connectors.http import Http
from connectors.model import Prompt, ProviderError
from connectors.models.providers import open_provider
from connectors.models.settings import ProviderSettings
from connectors.toolset import Catalog
from fakes.provider import failure
from fakes.running import user
from fakes.serving import free_port
from fakes.streams import DONE, delta, sse

KEY = "sk-live-0123456789abcdef"


@pytest.fixture
def error_of(provider):
    """The error of one step. The proxy's retries would only repeat it, slowly."""

    async def ask(settings):
        http = Http(1_000_000)
        model = open_provider("fake", ProviderSettings(**settings), http).model("small")
        try:
            async for _ in model.step(Prompt([user("Hi")], Catalog(), [], {}, stream=True)):
                pass
        finally:
            await http.aclose()

    def error_of(reply, **settings):
        provider.will(reply)
        with pytest.raises(ProviderError) as raised:
            asyncio.run(ask({"base_url": provider.url} | settings))
        return raised.value

    return error_of


def test_a_4xx_keeps_its_status_and_words(start, provider, stream):
    provider.will(failure(422, "Too hot.", code="bad_value", param="temperature"))
    reply = start().post(stream=stream)
    error = reply.json()["error"]
    assert (reply.status_code, error["message"]) == (422, "Too hot.")
    assert (error["code"], error["param"]) == ("bad_value", "temperature")


@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_key_is_a_502_that_quotes_none_of_it(start_with, provider, status):
    provider.will(failure(status, "Incorrect API key provided: sk-live-01...cdef."))
    reply = start_with(api_key=KEY).post()
    assert reply.status_code == 502
    assert "`api_key`" in reply.text
    assert "cdef" not in reply.text
    assert len(provider.requests) == 1


def test_secrets_are_scrubbed_from_relayed_messages(start_with, provider):
    message = f"Bad: {KEY}, sk-live****cdef, tok-98765432, ?sig=a%2Fb%2Bcdefgh, pin 4821 of 148219"
    provider.will(failure(400, message, code=KEY))
    headers = {"X-Auth": "Token tok-98765432", "X-Pin": 4821}
    reply = start_with(api_key=KEY, headers=headers, query={"sig": "a/b+cdefgh"}).post()
    scrubbed = "Bad: [secret], [secret], [secret], ?sig=[secret], pin [secret] of 148219"
    assert reply.json()["error"]["message"] == scrubbed
    assert KEY not in reply.text


FAULTS = [{"loc": ["body", "user"], "msg": "Not allowed.", "input": "a hidden step"}]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"error": "Not allowed."}, "Not allowed."),
        ([{"error": {"code": 400, "message": "Not allowed."}}], "Not allowed."),
        ({"object": "error", "message": "Not allowed.", "code": 3230}, "Not allowed."),
        ({"detail": "Not allowed."}, "Not allowed."),
        ({"detail": FAULTS}, "body.user: Not allowed."),
        ({"object": "error", "message": {"detail": FAULTS}}, "body.user: Not allowed."),
        ({"error": {"message": "Failed", "metadata": {"raw": "Not so."}}}, "Failed: Not so."),
        ({"error": {"message": "x" * 100_000}}, "x" * 2000),
        (None, "Provider `fake` answered 400."),
    ],
    ids=range(9),
)
def test_the_message_is_found_in_any_shape(error_of, body, message):
    assert str(error_of(JSONResponse(body, 400))) == message


@pytest.mark.parametrize(
    ("reply", "status", "retryable", "words"),
    [
        (failure(404, "No such model."), 404, False, "No such model."),
        (failure(408), 408, True, "It broke."),
        (
            failure(429, "Too many tokens: reduce the length of the messages."),
            429,
            True,
            "Too many",
        ),
        (failure(500), 502, True, "answered 500: It broke."),
        (failure(529), 503, True, "answered 529"),
        (HTMLResponse("<html>nginx</html>", 503), 503, True, "answered 503."),
        (PlainTextResponse("404 page not found", 404), 404, False, "page not found"),
        (RedirectResponse("/elsewhere"), 502, False, "`base_url`"),
        (HTMLResponse("<html>Welcome</html>"), 502, True, "`base_url`"),
        (JSONResponse({"choices": []}), 502, True, "no answer"),
        (JSONResponse({"error": {"message": "No.", "code": "402"}}), 402, False, "No."),
        (sse(DONE), 502, True, "no answer"),
        (sse({"choices": [], "error": {"message": "No."}}, DONE), 502, True, "No."),
        (sse({"error": {"message": "No.", "type": "rate_limit_error"}}), 429, True, "No."),
        (sse({"error": {"message": "sk-ab…yz", "code": 401}}), 502, False, "`api_key`"),
        (sse({"choices": [{"error": {"message": "No."}}]}, DONE), 502, True, "No."),
        (sse(b'event: error\ndata: {"message": "No."}\n\n', DONE), 502, True, "No."),
        (sse(delta(content="Hi"), delta("error"), DONE), 502, True, "`error`"),
        (sse(delta("insufficient_system_resource"), DONE), 502, True, "insufficient"),
        (sse(delta(content="Hi"), b"data: {oops\n\n", DONE), 502, True, "not a chat completion"),
    ],
    ids=range(20),
)
def test_each_failure_has_a_status_and_says_whether_to_retry(
    error_of, reply, status, retryable, words
):
    error = error_of(reply)
    assert (error.status, error.retryable, error.code == "context_length_exceeded") == (
        status,
        retryable,
        False,
    )
    assert words in str(error)


def test_no_connection_and_no_answer_can_be_retried(error_of):
    slow = error_of(lambda _: asyncio.sleep(0.3, "Late."), timeout=0.05)
    assert (slow.status, slow.retryable) == (504, True)
    down = error_of("Unused.", base_url=f"http://127.0.0.1:{free_port()}/v1?key={KEY}")
    assert (down.status, down.retryable) == (502, True)
    assert str(down).startswith("Provider `fake` failed: could not connect. Check its `base_url`")


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "7", "retry-after-ms": "250"}, 0.25),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"Retry-After": "nan"}, None),
        ({}, None),
    ],
)
def test_retry_after_is_read(error_of, headers, seconds):
    assert error_of(failure(429, headers=headers)).retry_after == seconds


def test_retry_after_may_be_a_date(error_of):
    headers = {"Retry-After": formatdate(time.time() + 3600, usegmt=True)}
    assert 3000 < error_of(failure(503, headers=headers)).retry_after <= 3600


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 8192 tokens.",
        "Your input exceeds the context window of this model.",
        "Input tokens exceed the configured limit of 272000 tokens.",
        "prompt is too long: 210000 tokens > 200000 maximum",
        "input length and `max_tokens` exceed context limit: 199000 + 8000 > 200000",
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
        "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
        "Please reduce the length of the messages or completion.",
        "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
        "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
        "request (9160 tokens) exceeds the available context size (8192 tokens), try increasing it",
        "the input length exceeds the context length",
        "This model's maximum prompt length is 131072 but the request contains 200000 tokens.",
        "Your request exceeded model token limit: 262144",
        "Context size has been exceeded.",
    ],
)
def test_every_wording_of_a_full_context_gets_one_code(error_of, message):
    for reply in (failure(400, message), failure(500, message), sse({"error": message})):
        error = error_of(reply)
        assert (error.status, error.code, error.retryable) == (
            400,
            "context_length_exceeded",
            False,
        )
