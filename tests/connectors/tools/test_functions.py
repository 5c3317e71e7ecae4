import asyncio
import json
from datetime import UTC, datetime, timedelta

import bcrypt
import pytest
from standardwebhooks import Webhook, WebhookVerificationError
from starlette.applications import Starlette
from starlette.responses import JSONResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from fakes.serving import free_port, wait_for

HOOK_KEY = "a hook key, with açúcar"


@pytest.fixture
def site(serve):
    """Serves `listing` to a GET and `ok` to a POST, and keeps each request's headers and body."""

    class Site:
        def __init__(self):
            self.listing, self.seen = None, []
            route = Route("/{path:path}", self.answer, methods=["GET", "POST"])
            self.url = serve(Starlette(routes=[route])).url

        async def answer(self, request):
            self.seen.append((request.headers, await request.body()))
            return self.listing if request.method == "GET" else PlainTextResponse("ok")

        def function(self, name, **fields):
            return {"name": name, "callbackUrl": f"{self.url}/call", **fields}

    return Site


def test_a_call_has_the_documented_body(start, shop, use, provider):
    proxy = start(sources={"orders": shop.source("view_order", prefix="shop_")})
    request = {"user": "ada", "metadata": {"plan": "pro"}, "conversation_token": "talk-1"}

    assert use(proxy, "shop_view_order", {"id": "7"}, **request) == "view_order ran"

    [body] = shop.calls
    moment = datetime.strptime(body["context"].pop("moment"), "%Y-%m-%dT%H:%M:%SZ")
    assert abs(datetime.now(UTC) - moment.replace(tzinfo=UTC)) < timedelta(minutes=5)
    assert body == {
        "type": "tool_call",
        "function": {"name": "view_order", "content": {"id": "7"}},
        "context": {
            "externalUserId": "ada",
            "metadata": {"plan": "pro"},
            "callSource": "ChatCompletionsApi",
            "conversationToken": "talk-1",
        },
    }
    assert shop.url not in json.dumps(provider.requests)


def test_arguments_that_break_the_schema_never_reach_the_endpoint(start, shop, use):
    schema = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
    proxy = start(sources={"orders": shop.source("view_order", schema=schema)})
    assert "was not run" in use(proxy, "view_order", {"id": 7})
    assert shop.calls == []


def test_what_an_endpoint_answers_becomes_the_result(start, shop, use, caplog):
    async def endless():
        while True:
            yield b"x" * 2**16
            await asyncio.sleep(0)

    answers = {
        "latin": (
            Response(b"a\xe7\xfacar", 201, media_type="text/plain; charset=latin-1"),
            "açúcar",
        ),
        "bom": (Response(b"\xef\xbb\xbf{}", media_type="application/json"), "{}"),
        "named_bom": (Response(b"\xef\xbb\xbf{}", media_type="text/plain; charset=utf-8"), "{}"),
        "unknown_charset": (Response("é", media_type="text/plain; charset=utf8mb4"), "é"),
        "no_unicode": (Response(b"+2D0-", media_type="text/plain; charset=utf-7"), "?"),
        "empty": (Response(status_code=204), "(no output)"),
        "broken": (PlainTextResponse("Traceback: canary", 500), "Error: the function failed."),
        "moved": (Response(None, 307, {"Location": "/"}), "Error: the function failed."),
    }
    shop.handlers = {name: lambda _, r=response: r for name, (response, _) in answers.items()}
    shop.handlers["endless"] = lambda _: StreamingResponse(endless())
    source = shop.source(*shop.handlers)
    proxy = start(sources={"orders": source}, limits={"max_upstream_bytes": 200_000})

    assert [use(proxy, name) for name in answers] == [result for _, result in answers.values()]
    assert "more than 200,000 bytes" in use(proxy, "endless")
    assert shop.ran == list(shop.handlers)
    assert "HTTP 500" in caplog.text and "canary" not in caplog.text


def test_the_model_hears_whether_a_failed_call_may_have_run(start, rogue, use):
    server = rogue()
    server.intercept = lambda wire, _: setattr(wire, "close_connection", True) or True
    urls = {"dropped": server.url, "down": f"http://127.0.0.1:{free_port()}/"}
    functions = [{"name": name, "callbackUrl": url} for name, url in urls.items()]
    proxy = start(sources={"orders": {"functions": functions}})

    assert "outcome is unknown" in use(proxy, "dropped")
    assert "did not run" in use(proxy, "down")
    assert len(server.received) == 1


def test_lists_and_calls_are_signed(start, site, use):
    crm = site()
    crm.listing = JSONResponse({"functions": [crm.function("find")]})
    proxy = start(sources={"crm": {"functions_url": crm.url}}, hook_key=HOOK_KEY)
    use(proxy, "find", {"name": "Zoë"})
    use(proxy, "find")

    webhook = Webhook(HOOK_KEY.encode())
    for headers, body in crm.seen:
        webhook.verify(body, dict(headers), json_parse=False)
        with pytest.raises(WebhookVerificationError):
            webhook.verify(body + b" ", dict(headers), json_parse=False)
    [nonce] = {headers["X-Request-Nonce"] for headers, _ in crm.seen}
    assert bcrypt.checkpw(HOOK_KEY.encode(), nonce.encode())
    assert len({headers["webhook-id"] for headers, _ in crm.seen}) == 3


def test_only_configured_headers_reach_an_endpoint(start, site, use):
    crm = site()
    function = crm.function("find", headers={"x-team": "red", "X-Own": "1"})
    proxy = start(sources={"crm": {"functions": [function], "headers": {"X-Team": "blue"}}})

    use(proxy, "find", headers={"Authorization": "Bearer canary", "Cookie": "canary=1"})

    [(headers, _)] = crm.seen
    assert (headers.getlist("X-Team"), headers["X-Own"]) == (["red"], "1")
    assert "canary" not in str(headers) and "X-Request-Nonce" not in headers


def test_a_remote_list_cannot_send_the_source_s_credentials_elsewhere(start, site, use):
    crm, other = site(), site()
    functions = [crm.function("near"), other.function("far", headers={"X-Own": "${HOME}"})]
    crm.listing = JSONResponse({"functions": functions})
    source = {"functions_url": crm.url, "headers": {"Authorization": "Bearer canary"}}
    proxy = start(sources={"crm": source})

    assert [use(proxy, "near"), use(proxy, "far")] == ["ok", "ok"]

    assert [headers["Authorization"] for headers, _ in crm.seen] == ["Bearer canary"] * 2
    [(headers, _)] = other.seen
    assert "Authorization" not in headers and headers["X-Own"] == "${HOME}"


def test_a_bad_entry_in_a_remote_list_costs_only_itself(start, site, listed, caplog):
    crm = site()
    bad = [
        "text",
        {"name": "no_url"},
        crm.function("file", callbackUrl="file:///etc/passwd"),
        crm.function("split", headers={"X": "a\r\nY: b"}),
        crm.function("good", description="The same name again."),
    ]
    good = crm.function("good", description=None, contentFormat=None, addedLater=True)
    crm.listing = JSONResponse({"functions": [good, *bad]})

    assert listed(start(sources={"crm": {"functions_url": crm.url}})) == ["good"]
    assert caplog.text.count("is left out") == len(bad)


@pytest.mark.parametrize(
    ("listing", "message"),
    [
        (PlainTextResponse("<html>"), "must answer with JSON"),
        (JSONResponse([]), "must answer with JSON"),
        (PlainTextResponse("canary", 503), "answered HTTP 503"),
    ],
    ids=["html", "array", "503"],
)
def test_an_unreadable_list_is_explained_and_tried_again(
    start, site, listed, caplog, listing, message
):
    crm = site()
    crm.listing = listing
    proxy = start(sources={"crm": {"functions_url": crm.url}})
    assert listed(proxy) == []
    assert message in caplog.text
    crm.listing = JSONResponse({"functions": [crm.function("find")]})
    wait_for(lambda: listed(proxy) == ["find"])
