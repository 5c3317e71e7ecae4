"""Provider failures, retries, hang-ups, and the promise that no side effect runs twice."""

import asyncio
import http.client
import json
import threading

import httpx
import openai
import pytest
from starlette.responses import StreamingResponse

from fakes.provider import call, failure
from fakes.running import user
from fakes.serving import free_port, wait_for


def busy(status=503):
    return failure(status, "Busy.")


@pytest.mark.parametrize("status", [408, 429, 500, 503])
def test_a_failed_model_call_is_retried(start, provider, stream, status):
    provider.will(busy(status), "Hi.")

    assert start().chat(stream=stream).choices[0].message.content == "Hi."


def test_after_two_retries_the_fallbacks_take_over_for_the_turn(start, provider, shop):
    providers = {
        "fake": {"base_url": provider.url},
        "down": {"base_url": f"http://127.0.0.1:{free_port()}/v1"},
    }
    team = {"fallback_models": ["@down/any", "@fake/spare"]}
    proxy = start(team, providers=providers, sources={"shop": shop.source("view")})
    provider.will(busy(), busy(), busy(), call("view"), "Hi.")

    assert proxy.chat().choices[0].message.content == "Hi."
    assert [request["model"] for request in provider.requests] == ["small"] * 3 + ["spare"] * 2


@pytest.mark.parametrize(
    ("given", "status", "attempts"), [(400, 400, 1), (401, 502, 1), (403, 502, 1), (429, 429, 3)]
)
def test_a_providers_refusal_has_a_real_status_and_is_final(
    start, provider, stream, given, status, attempts
):
    provider.otherwise = busy(given)

    reply = start().post(stream=stream)

    assert (reply.status_code, len(provider.requests)) == (status, attempts)
    assert reply.headers["x-should-retry"] == "false"
    assert reply.json()["error"].keys() == {"message", "type", "param", "code"}


@pytest.mark.parametrize(("before", "should_retry"), [([], None), ([call("pay")], "false")])
def test_a_long_wait_is_left_to_the_client_unless_a_tool_has_run(
    start, provider, shop, before, should_retry
):
    provider.will(*before, failure(429, "Busy.", {"Retry-After": "40"}))

    reply = start(sources={"shop": shop.source("pay")}).post()

    assert (reply.status_code, reply.headers["Retry-After"]) == (429, "40")
    assert reply.headers.get("x-should-retry") == should_retry


def test_a_tool_runs_once_when_the_next_step_fails_under_the_sdks_retries(start, provider, shop):
    proxy = start(sources={"shop": shop.source("pay")})
    provider.otherwise = lambda body: busy() if len(body["messages"]) > 1 else call("pay")

    with proxy.openai(max_retries=2) as client, pytest.raises(openai.InternalServerError):
        client.chat.completions.create(model="team", messages=[user("Pay")])

    assert shop.ran == ["pay"]


def test_a_tool_runs_once_when_the_client_times_out_and_retries(start, provider, shop):
    shop.handlers["pay"] = lambda _: asyncio.sleep(30, "paid")
    proxy = start(sources={"shop": shop.source("pay")})
    provider.otherwise = call("pay")

    client = proxy.openai(max_retries=5, timeout=1)
    with client, pytest.raises(openai.ConflictError) as refusal:
        client.chat.completions.create(model="team", messages=[user("Pay")])

    assert refusal.value.code == "turn_already_started"
    assert shop.ran == ["pay"]


def count(number):
    return {"x-stainless-retry-count": str(number)}


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        ({"headers": {"Idempotency-Key": "1"}}, {"headers": {"Idempotency-Key": "1"}}, 409),
        ({"headers": {"Idempotency-Key": "1"}}, {"headers": {"Idempotency-Key": "2"}}, 200),
        ({"headers": count(0)}, {"headers": count(1)}, 409),
        ({"headers": count(0)}, {"headers": count(0)}, 200),
        ({"headers": count(0)}, {"headers": count(1), "seed": 2}, 200),
        ({"headers": count(0)}, {"headers": count(1), "key": "key-b"}, 200),
        ({}, {}, 200),
    ],
)
def test_only_a_true_repeat_is_refused(start, provider, shop, first, second, status):
    keys = {"a": {"key": "key-a"}, "b": {"key": "key-b"}}
    proxy = start(sources={"shop": shop.source("pay")}, keys=keys)
    provider.will(call("pay"), "Paid.", call("pay"), "Paid.")
    proxy.post("key-a", **first)

    assert proxy.post(**{"key": "key-a"} | second).status_code == status
    assert len(shop.ran) == (1 if status == 409 else 2)


def test_a_first_attempt_that_its_retry_overtook_runs_nothing(start, provider, shop):
    proxy = start(sources={"shop": shop.source("pay")})

    async def slow(_):
        await asyncio.sleep(0.35)
        await asyncio.to_thread(proxy.post, headers=count(1))
        return call("pay")

    provider.will(slow, call("pay"), "Paid.")

    assert proxy.post(headers=count(0)).json()["error"]["code"] == "turn_already_started"
    assert shop.ran == ["pay"]


def test_a_new_request_clears_the_record_of_its_body(start, provider, shop):
    proxy = start(sources={"shop": shop.source("pay")})
    provider.will(call("pay"), "Paid.")
    provider.otherwise = "Nothing to pay."
    proxy.post(headers=count(0))

    proxy.post(headers=count(0))

    wait_for(lambda: proxy.post(headers=count(1)).status_code == 200)


def test_nothing_runs_for_a_client_that_left_before_it_was_heard(
    start, provider, shop, monkeypatch, caplog
):
    monkeypatch.setattr("proxy.api.delivery._WATCH_AFTER_SECONDS", 60)
    caplog.set_level("INFO", "toolweave.requests")
    proxy = start(sources={"shop": shop.source("pay")})
    has_left = threading.Event()
    provider.will(lambda _: call("pay") if has_left.wait(30) else None, "Paid.")
    connection = http.client.HTTPConnection("127.0.0.1", proxy.server.port)
    body = json.dumps({"model": "team", "messages": [user("Pay")]})

    connection.request("POST", "/v1/chat/completions", body, count(0))
    wait_for(lambda: provider.requests)
    connection.close()
    has_left.set()

    wait_for(lambda: "/v1/chat/completions" in caplog.text)
    assert "hung_up" in caplog.text and shop.ran == []


@pytest.mark.parametrize("waiting_for", ["model", "tool"])
def test_a_hang_up_cancels_what_is_running(start, provider, shop, stream, waiting_for):
    started, cancelled = threading.Event(), threading.Event()

    async def endless():
        try:
            started.set()
            while True:
                yield b"\n"
                await asyncio.sleep(0.02)
        finally:
            cancelled.set()

    shop.handlers["slow"] = lambda _: StreamingResponse(endless())
    proxy = start(sources={"shop": shop.source("slow")})
    slow_model = StreamingResponse(endless(), media_type="text/event-stream")
    provider.will(call("slow") if waiting_for == "tool" else slow_model)
    body = {"model": "team", "messages": [user("Hello")], "stream": stream}

    async def hang_up():
        async with httpx.AsyncClient(timeout=60) as client:
            request = asyncio.create_task(
                client.post(f"{proxy.url}/v1/chat/completions", json=body)
            )
            await asyncio.to_thread(started.wait, 30)
            request.cancel()

    asyncio.run(hang_up())

    assert cancelled.wait(30)
    assert len(provider.requests) == 1
