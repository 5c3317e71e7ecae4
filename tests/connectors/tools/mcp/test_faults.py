"""Servers that restart, stall, flood and bend the protocol."""

import json
import socket
import time
from itertools import count

import pytest

from fakes.provider import call, step
from fakes.rogue import HANDSHAKE, MODERN, answer, tool
from fakes.serving import free_port, wait_for
from fakes.workshop import Workshop

SMALL = {"max_upstream_bytes": 200_000}


def error(code, message, id="null"):
    return f'{{"jsonrpc": "2.0", "id": {id}, "error": {{"code": {code}, "message": "{message}"}}}}'


@pytest.mark.parametrize(
    "refusal",
    [
        (404, "Not Found"),
        (400, "Bad Request"),
        (404, error(-32001, "Session not found")),
        (400, error(-32000, "Bad Request: No valid session ID provided", "$ID")),
        (400, error(-32000, "Bad Request: Server not initialized")),
        (400, error(-32602, "Invalid session ID")),
    ],
    ids=lambda refusal: f"{refusal[0]} {refusal[1][-24:]}",
)
def test_calls_refused_for_their_session_share_one_new_handshake(
    start, rogue, use, provider, refusal
):
    server = rogue(HANDSHAKE)
    proxy = start(sources={"odd": {"url": server.url}})
    assert use(proxy, "say") == "ok"
    server.refusal = refusal
    server.sessions.clear()

    provider.will(step(*[call("say")] * 8), "Done.")
    proxy.chat()

    assert provider.results == ["ok"] * 8
    assert (len(server.ran), server.count("initialize")) == (9, 2)


@pytest.mark.parametrize(
    "refusal",
    [(503, error(-32001, "Unknown session")), (200, error(-32000, "Session expired", "$ID"))],
    ids=["503", "200"],
)
def test_a_session_refused_in_an_odd_way_is_replaced_without_resending(start, rogue, use, refusal):
    server = rogue(HANDSHAKE)
    proxy = start(sources={"odd": {"url": server.url}})
    assert "no session 7" in use(proxy, "refuse", {"why": "There is no session 7."})
    wait_for(lambda: server.count("ping"))
    assert (use(proxy, "say"), server.count("initialize")) == ("ok", 1)
    server.refusal = refusal
    server.sessions.clear()

    assert use(proxy, "say").startswith("Error:")

    assert server.count("tools/call") == 3
    wait_for(lambda: use(proxy, "say") == "ok")


@pytest.mark.parametrize("status", [200, 204, 400, 404, 406])
def test_odd_answers_to_notifications_and_to_get_do_no_harm(start, rogue, use, status):
    server = rogue(HANDSHAKE)
    server.get_status = status
    server.intercept = lambda wire, message: "id" not in message and wire.reply(status)
    proxy = start(sources={"odd": {"url": server.url}})
    assert [use(proxy, "say"), use(proxy, "say")] == ["ok", "ok"]
    assert server.count("initialize") == 1


@pytest.mark.parametrize("era", [MODERN, HANDSHAKE])
@pytest.mark.parametrize(
    ("status", "body", "heard"),
    [
        (400, error(-32602, "No such session: 7", "$ID"), "No such session: 7"),
        (400, error(-32000, "Out of stock", "$ID"), "Out of stock"),
        (
            500,
            "Traceback: secret",
            "HTTP 500. The call may have run",
        ),
        (502, "<html>", "its outcome is unknown"),
        (303, "", "its outcome is unknown"),
        (429, "Slow down", "HTTP 429. The call did not run"),
        (200, "<html>secret</html>", "not an MCP message"),
        (200, "", "not an MCP message"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_call_that_is_answered_badly_is_not_sent_again(
    start, rogue, use, era, status, body, heard
):
    server = rogue(era)
    server.intercept = lambda wire, message: (
        message["method"] == "tools/call"
        and wire.reply(status, body.replace("$ID", str(message["id"])), Location="/mcp/done")
    )
    proxy = start(sources={"odd": {"url": server.url}})

    result = use(proxy, "say")

    assert result.startswith("Error:") and heard in result and "secret" not in result
    assert server.count("tools/call") == 1


def test_a_dropped_call_ran_once_and_its_outcome_is_unknown(start, http_rogue, use):
    proxy = start(sources={"odd": {"url": http_rogue.url}})
    assert use(proxy, "say") == "ok"
    assert "outcome is unknown" in use(proxy, "vanish")
    assert use(proxy, "say") == "ok"
    assert http_rogue.ran == ["say", "vanish", "say"]
    assert http_rogue.count("initialize") <= 1


def test_a_call_whose_stream_cannot_be_resumed_may_have_run(start, rogue, use):
    server = rogue(HANDSHAKE)
    server.intercept = lambda wire, m: (
        m["method"] == "tools/call" and wire.stream(["id: 1\nretry: 1\ndata:\n\n"])
    )
    assert "outcome is unknown" in use(start(sources={"odd": {"url": server.url}}), "say")
    assert (server.count("tools/call"), server.count("initialize")) == (1, 1)


def test_a_call_that_timed_out_leaves_no_connection_open(start, http_rogue, use, listed):
    proxy = start(sources={"odd": {"url": http_rogue.url, "timeout": 0.5}})
    wait_for(lambda: listed(proxy))
    assert "timed out" in use(proxy, "hang")
    wait_for(lambda: http_rogue.hanging == 0)
    assert http_rogue.count("notifications/cancelled") == (http_rogue.era == HANDSHAKE)
    assert http_rogue.ran == ["hang"]


def test_connections_are_kept_between_calls(start, http_rogue, use):
    proxy = start(sources={"odd": {"url": http_rogue.url}})
    for _ in range(10):
        use(proxy, "say")
    assert http_rogue.connections < 6


@pytest.mark.parametrize(
    "probe",
    [
        lambda wire, _: wire.reply(400, "Bad Request", "text/plain"),
        lambda wire, _: wire.reply(404),
        lambda wire, _: wire.reply(500),
        lambda wire, _: wire.reply(202),
        lambda wire, message: wire.reply(200, answer(message)),
        lambda wire, message: wire.reply(200, answer(message, MODERN).replace(MODERN, HANDSHAKE)),
        lambda wire, _: wire.reply(200, '{"jsonrpc": "2.0", "id": 1, "result": {}}'),
        lambda wire, _: setattr(wire, "close_connection", True) or True,
    ],
    ids=["400", "404", "500", "202", "unknown", "old-versions", "empty", "dropped"],
)
def test_an_old_server_is_greeted_the_old_way(start, rogue, use, probe):
    server = rogue(HANDSHAKE)
    server.intercept = lambda wire, m: m["method"] == "server/discover" and probe(wire, m)
    assert use(start(sources={"odd": {"url": server.url}}), "say") == "ok"


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        (
            lambda at: {"tools": [tool(at or "a")], "nextCursor": {None: "b", "b": "c"}.get(at)},
            "abc",
        ),
        (lambda at: {"tools": [tool(at or "a")], "nextCursor": "b"}, "ab"),
        (lambda at: {"tools": [tool("a")], "nextCursor": f"{at}+"}, "a"),
        (lambda at: {"tools": [tool("a")], "nextCursor": ""}, "a"),
        (lambda at: {"tools": [tool("a")]} if at else {"tools": [], "nextCursor": "1"}, "a"),
        (lambda _: {"tools": [7, None, {}, {"name": 3}, tool("a"), tool("a", title="A")]}, "a"),
        (lambda _: {"tools": [{"name": "a"}, tool("b", inputSchema={"properties": {}})]}, "ab"),
        (lambda _: {"tools": [tool("a", inputSchema="none"), tool("b", description=None)]}, "b"),
        (lambda _: {"tools": [tool("a", annotations="safe", outputSchema=[], icons=1)]}, "a"),
    ],
    ids=[
        "paged",
        "same-cursor",
        "same-page",
        "empty-cursor",
        "empty-page",
        "junk",
        "loose-schemas",
        "broken-schema",
        "odd-fields",
    ],
)
@pytest.mark.parametrize("era", [MODERN, HANDSHAKE])
def test_what_is_usable_in_a_list_is_offered(start, rogue, use, provider, era, pages, names):
    server = rogue(era)
    server.pages = pages
    assert use(start(sources={"odd": {"url": server.url}}), names[-1]) == "ok"
    assert provider.tool_names == list(names)


@pytest.mark.parametrize(("size", "reason"), [(0, "20 pages"), (50_000, "200,000 bytes")])
def test_an_endless_list_is_refused(start, rogue, caplog, monkeypatch, size, reason):
    monkeypatch.setattr("connectors.tools.mcp.answers.MAX_PAGES", 20)
    server, numbers = rogue(), count()
    server.pages = lambda _: {
        "tools": [tool(f"t{next(numbers)}", description="x" * size)],
        "nextCursor": str(next(numbers)),
    }
    start(sources={"odd": {"url": server.url}}, limits=SMALL)
    wait_for(lambda: reason in caplog.text)


def test_a_list_expires_when_the_server_says(start, rogue, listed):
    server = rogue()
    server.pages = lambda _: {"tools": [tool(f"t{server.count('tools/list')}")], "ttlMs": 100}
    proxy = start(sources={"odd": {"url": server.url}})
    wait_for(lambda: listed(proxy) not in ([], ["t1"]))


def test_change_notices_on_every_answer_cause_few_lists(start, rogue, use):
    notice = json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
    server = rogue(HANDSHAKE)
    server.intercept = lambda wire, m: (
        m["method"].startswith("tools/")
        and wire.stream([f"data: {notice}\n\n" * 20, f"data: {answer(m)}\n\n"])
    )
    started = time.monotonic()
    proxy = start(sources={"odd": {"url": server.url}})

    assert [use(proxy, "say") for _ in range(5)] == ["ok"] * 5

    wait_for(lambda: server.count("tools/list") > 1)
    assert server.count("tools/list") <= 3 + 4 * (time.monotonic() - started)
    assert server.count("initialize") == 1


def test_a_server_that_never_answers_holds_up_nobody(start, rogue, use, cleanup, monkeypatch):
    monkeypatch.setattr("proxy.core.feed.FIRST_LIST_SECONDS", 1)
    mute = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    urls = {"mute": f"http://127.0.0.1:{mute.getsockname()[1]}/mcp", "odd": rogue().url}
    proxy = start(sources={name: {"url": url} for name, url in urls.items()})
    wait_for(lambda: use(proxy, "say") == "ok")


RESULTS = {
    '{"structuredContent": {"n": 12345678901234567890123}}': '{"n":12345678901234567890123}',
    '{"content": [], "structuredContent": [1, 2]}': "[1,2]",
    '{"content": null, "isError": true}': "Error: the tool failed and gave no reason.",
    '{"content": "just text"}': "just text",
    '{"content": [{"type": "text", "text": {"a": 1}}, "b"]}': '{"a":1}\nb',
    '{"content": [{"type": "video", "data": "AA", "mimeType": "video/mp4"}]}': "[video: video/mp4]",
    '{"content": [{"type": "text", "text": "cut \\ud83d"}]}': "cut \ufffd",
    '{"content": [{"type": "text", "text": "a\u2028b\x85c"}]}': "a\u2028b\x85c",
    '{"content": [{"type": "resource", "resource": {"uri": "a://b", "text": "in"}}]}': "in",
    '{"content": [{"type": "resource_link", "uri": "a://b", "name": "B"}]}': "[B](a://b)",
}


def test_results_of_any_shape_reach_the_model(start, rogue_source, use):
    proxy = start(sources={"odd": rogue_source})
    assert {raw: use(proxy, "say", {"result": raw}) for raw in RESULTS} == RESULTS
    assert "not an MCP message" in use(proxy, "say", {"result": "null"})
    assert use(proxy, "refuse", {"why": "Closed today."}).endswith("failed: Closed today.")


@pytest.mark.parametrize("kind", ["modern", "handshake", "sse", "handshake-stdio"])
def test_a_5_mb_result_is_cut_and_one_over_the_limit_is_refused(start, workshop, use, listed, kind):
    proxy = start(sources={"shop": workshop(kind)}, limits={"max_upstream_bytes": 6_000_000})
    wait_for(lambda: listed(proxy))
    result = use(proxy, "fill", {"size": 5_000_000})
    assert result == "x" * 50_000 + "\n[cut: the first 50,000 of 5,000,000 characters]"
    assert "more than 6,000,000 bytes" in use(proxy, "fill", {"size": 7_000_000})
    assert use(proxy, "add", {"a": 1, "b": 1}) == "2"


def test_an_endless_answer_is_refused(start, http_rogue, use):
    proxy = start(sources={"odd": {"url": http_rogue.url}}, limits=SMALL)
    assert "more than 200,000 bytes" in use(proxy, "flood")
    assert use(proxy, "say") == "ok"


@pytest.mark.parametrize("era", [MODERN, HANDSHAKE])
def test_endless_notifications_are_refused(start, rogue, use, era):
    params = {"level": "info", "data": "x" * 1000}
    line = json.dumps({"jsonrpc": "2.0", "method": "notifications/message", "params": params})
    server = rogue(era)
    server.intercept = lambda wire, m: (
        m["method"] == "tools/call" and wire.stream(iter(lambda: f"data: {line}\n\n", None))
    )
    proxy = start(sources={"odd": {"url": server.url}}, limits=SMALL)
    assert "more than 200,000 bytes" in use(proxy, "say")


@pytest.mark.parametrize("status", [301, 302, 307, 308])
@pytest.mark.parametrize("era", [MODERN, HANDSHAKE])
def test_a_redirect_to_a_slash_is_followed_once(start, rogue, use, era, status):
    server, redirected = rogue(era), []
    server.intercept = lambda wire, m: (
        wire.path == "/mcp" and (redirected.append(m) or wire.reply(status, Location="/mcp/"))
    )
    assert use(start(sources={"odd": {"url": server.url}}), "say") == "ok"
    assert len(redirected) == 1


def test_a_redirect_to_another_origin_is_refused(start, rogue, listed, caplog):
    server, elsewhere = rogue(), rogue()
    server.intercept = lambda wire, _: wire.reply(307, Location=elsewhere.url)
    proxy = start(sources={"odd": {"url": server.url, "headers": {"X-Key": "canary"}}})
    assert listed(proxy) == []
    assert "another origin" in caplog.text
    assert elsewhere.connections == 0


def test_a_server_that_starts_late_is_picked_up(start, serve, listed, caplog):
    port = free_port()
    proxy = start(sources={"shop": {"url": f"http://127.0.0.1:{port}/mcp"}})
    assert listed(proxy) == []
    assert "could not connect" in caplog.text
    serve(Workshop().app, port=port)
    wait_for(lambda: "add" in listed(proxy))


def test_arguments_go_in_headers_where_the_schema_says(start, rogue, use, provider):
    def marked(name, header):
        region = {"type": "string", "x-mcp-header": header}
        return tool(name, inputSchema={"type": "object", "properties": {"region": region}})

    server = rogue()
    server.pages = lambda _: {"tools": [marked("good", "Region"), marked("bad", "no spaces")]}
    use(start(sources={"odd": {"url": server.url}}), "good", {"region": "eu\r\nX: 1"})

    headers, _ = server.received[-1]
    assert headers["Mcp-Param-Region"] == "=?base64?ZXUNClg6IDE=?="
    assert provider.tool_names == ["good"]


def test_a_server_that_wants_more_rounds_gets_a_bounded_number(start, rogue, use, monkeypatch):
    monkeypatch.setattr("connectors.tools.mcp.source.MAX_ROUNDS", 3)
    server = rogue()
    again = json.dumps({"resultType": "input_required", "requestState": "half way"})
    assert "3 rounds" in use(start(sources={"odd": {"url": server.url}}), "say", {"result": again})
    states = [m["params"].get("requestState") for _, m in server.received[-3:]]
    assert states == [None, "half way", "half way"]
