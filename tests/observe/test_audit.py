import asyncio
from contextlib import aclosing

import pytest

from fakes.provider import call, failure, step
from proxy.config.loading import load_config
from proxy.store import open_store
from proxy.store.audit import Filter, Usage


def audit_after(proxy):
    """Stops the proxy, and gives its calls, the oldest first, and its usage."""
    proxy.server.stop()

    async def read():
        async with aclosing(await open_store(load_config(proxy.config_path).store_url)) as store:
            page = await store.audit.calls(Filter(), 100)
            return page.rows[::-1], await store.audit.usage(Filter())

    return asyncio.run(read())


def test_every_call_gets_a_row_with_its_outcome(start, provider, shop, stream):
    shop.handlers = {"fail": lambda _: failure(500), "stall": lambda _: asyncio.sleep(1, "late")}
    sources = {"shop": shop.source("buy", "fail"), "desk": shop.source("stall", timeout=0.05)}
    proxy = start(sources=sources, keys={"backend": {"key": "k"}})
    calls = (
        call("buy", {"card": "4242"}),
        call("buy", "{"),
        call("fail"),
        call("stall"),
        call("x\0"),
    )
    provider.will(step(*calls), "Done.")

    proxy.chat(key="k", user="ada", stream=stream, parallel_tool_calls=False)

    rows, usage = audit_after(proxy)
    assert [(row.source, row.tool, row.outcome) for row in rows] == [
        ("shop", "buy", "ok"),
        ("shop", "buy", "invalid"),
        ("shop", "fail", "error"),
        ("desk", "stall", "timeout"),
        ("", "x\0", "invalid"),
    ]
    assert {(r.key, r.user, r.gateway, r.arguments) for r in rows} == {
        ("backend", "ada", "team", None)
    }
    assert rows[3].seconds > 0.04
    assert usage == [Usage("backend", "team", 1, 20, 10)]


def test_arguments_are_kept_on_request_and_up_to_a_size(start, provider, shop):
    proxy = start(sources={"shop": shop.source("buy")}, audit={"arguments": True})
    provider.will(call("buy", {"card": "4242"}), call("buy", {"note": "x" * 100_000}), "Done.")

    proxy.chat()

    (small, large), _ = audit_after(proxy)
    assert small.arguments == '{"card": "4242"}'
    assert len(large.arguments) < 17_000 and large.arguments.endswith("more characters]")


def test_the_tokens_of_a_turn_that_fails_still_count(start, provider, shop):
    proxy = start(sources={"shop": shop.source("buy")}, keys={"backend": {"key": "k"}})
    provider.will(call("buy"), failure(400))

    assert proxy.post("k").status_code == 400

    assert audit_after(proxy)[1] == [Usage("backend", "team", 1, 10, 5)]


@pytest.mark.parametrize("tokens", [None, "many", -1, 10**30, [1]])
def test_a_usage_that_is_no_count_does_no_harm(start, provider, monkeypatch, tokens):
    monkeypatch.setattr("fakes.provider.USAGE", {"prompt_tokens": tokens, "completion_tokens": 5})
    proxy = start(keys={"backend": {"key": "k"}})
    provider.will("Hello.")

    assert proxy.post("k").is_success

    assert audit_after(proxy)[1] == [Usage("backend", "team", 1, 0, 5)]
