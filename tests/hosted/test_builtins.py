import json
from datetime import UTC, datetime

import pytest
from starlette.responses import JSONResponse, Response

from connectors.tools.builtins import code, notes
from fakes.running import client_tool
from fakes.site import FakeSite


def test_the_time_is_in_the_zone_of_the_request_or_the_gateway(start, provider, run_tool):
    proxy = start({"builtin_tools": ["DateTime"], "time_zone": "Asia/Tokyo"})
    asked = {"builtin_tools": {"tools": [], "options": {"timeZone": "Asia/Kathmandu"}}}

    for body, offset in [({}, "+09:00"), ({"time_zone": "Asia/Kolkata"}, "+05:30"), (asked, ":45")]:
        before = datetime.now(UTC).replace(microsecond=0)
        now = json.loads(run_tool(proxy, "get_date_time", **body))["now"]
        assert now.endswith(offset)
        assert before <= datetime.fromisoformat(now) <= datetime.now(UTC)
        assert not {"builtin_tools", "time_zone"} & provider.requests[-1].keys()


@pytest.mark.parametrize("model", ["team", "@fake/small"])
def test_a_request_adds_built_ins_for_itself_alone(start, provider, run_tool, model):
    proxy = start()
    asked = {"tools": ["Code", "DateTime", "Code"], "options": {}}

    result = run_tool(proxy, "get_date_time", model=model, builtin_tools=asked)
    assert json.loads(result)["time_zone"] == "UTC"
    assert provider.tool_names == ["get_date_time", "evaluate_code"]

    provider.will("Hi.")
    proxy.post(model=model)
    assert provider.tool_names == []


def test_bad_requests_for_built_ins_are_refused_before_the_model(start, provider, shop):
    proxy = start(sources={"shop": shop.source("evaluate_code")})
    clock = {"builtin_tools": {"tools": ["DateTime"]}}

    for body, expected in [
        ({"builtin_tools": {"tools": ["Clock"]}}, "DateTime, Code, Remember, OpenUrl, WebSearch"),
        ({"builtin_tools": {"tools": ["OpenUrl"]}}, "`allow_builtin_tools`"),
        ({"builtin_tools": {"tools": "Code"}}, "expected a list"),
        ({"builtin_tools": {"tools": [{}]}}, "expected text"),
        ({"builtin_tools": 7}, "expected a mapping"),
        ({"builtin_tools": {"options": {"color": 1}}}, "`builtin_tools.options.color`: unknown"),
        ({"builtin_tools": ["Code"]}, "both source `shop` and the built-in `Code`"),
        (clock | {"tools": [client_tool("get_date_time")]}, "Tool `get_date_time` comes from both"),
        *((clock | {"time_zone": z}, "no time zone") for z in ("Mars", "../x", "Europe")),
        (clock | {"time_zone": "a\0"}, "`time_zone`: holds a line break or control character"),
    ]:
        reply = proxy.post(**body)
        assert reply.status_code == 400
        assert expected in reply.json()["error"]["message"]
    assert provider.requests == []


def test_a_source_that_takes_a_built_ins_name_stops_the_gateway(start, shop):
    proxy = start({"builtin_tools": ["DateTime"]}, sources={"shop": shop.source("get_date_time")})

    reply = proxy.post()

    assert (reply.status_code, reply.json()["error"]["code"]) == (409, "tool_name_collision")


def test_a_denied_built_in_is_neither_offered_nor_run(start, provider, run_tool):
    keys = {"app": {"key": "k", "deny_tools": ["evaluate_*"]}}
    proxy = start({"builtin_tools": ["DateTime"]}, keys=keys)

    result = run_tool(proxy, "evaluate_code", {"code": "1"}, "k", builtin_tools=["Code"])

    assert "There is no tool named" in result
    assert provider.tool_names == ["get_date_time"]


def test_code_gives_its_logs_and_value_or_a_short_error(start, run_tool):
    proxy = start({"builtin_tools": ["Code"]})

    for source, expected in [
        ("6 * 7", "42"),
        ("2n ** 70n", "1180591620717411303424"),
        ("console.log('a', {b: [1n]}); new Map([[1, NaN]])", 'a {"b":["1"]}\n{"1":"NaN"}'),
        ("const x = await Promise.resolve(2); return x + 1", "3"),
        ("const s = await 'a;b'; s + '!';", "a;b!"),
        ("const s = await 'a;b'\nconsole.log(s)", "a;b"),
        ("return 5", "5"),
        ("(async () => 'später')() // why", "später"),
        ("'😀'[0] + '\\0!'", "\ufffd\0!"),
        ("globalThis.kept = 1; undefined", "(no output)"),
        ("[typeof kept, typeof fetch, typeof std, typeof os].join()", ",".join(["undefined"] * 4)),
        ("console.log(1); throw new Error('no')", "Error: Error: no\nLogged before that:\n1"),
        ("new Promise(() => {})", "Error: It waits for a promise that never settles."),
    ]:
        assert run_tool(proxy, "evaluate_code", {"code": source}) == expected
    for source, expected in [
        ("let let", "SyntaxError"),
        ("function f() { f() } f()", "stack"),
        ("const a = []; for (;;) a.push(new Array(1e6).fill(0))", "out of memory"),
        ("await import('os')", "could not load module"),
    ]:
        result = run_tool(proxy, "evaluate_code", {"code": source})
        assert result.startswith("Error: ") and expected in result


def test_endless_code_is_stopped(start, run_tool, monkeypatch):
    proxy = start({"builtin_tools": ["Code"]})
    with monkeypatch.context() as patch:
        patch.setattr(code, "SECONDS", 0.3)
        assert "time limit" in run_tool(proxy, "evaluate_code", {"code": "for (;;) {}"})

    assert run_tool(proxy, "evaluate_code", {"code": "1 + 1"}) == "2"


def test_notes_belong_to_a_key_and_user(start, provider, run_tool):
    settings = {"keys": {"one": {"key": "a"}, "two": {"key": "b"}}}
    proxy, other = (start({"builtin_tools": ["Remember"]}, **settings) for _ in range(2))

    def recall(key="a", user="ann", **arguments):
        found = json.loads(run_tool(other, "recall", arguments, key, user=user))
        return [note["text"] for note in found]

    tea = json.loads(run_tool(proxy, "remember", {"text": "Drinks tea"}, "a", user="ann"))
    for _ in range(2):
        run_tool(proxy, "remember", {"text": "Lives in Oslo"}, "a", user="ann")

    assert recall() == recall(query="home") == ["Lives in Oslo", "Drinks tea"]
    assert recall(query="drinking") == ["Drinks tea"]
    assert recall(key="b") == recall(user="an") == []
    assert "No note has this id" in run_tool(proxy, "forget", tea, "a", user="bob")
    assert run_tool(proxy, "forget", tea, "a", user="ann") == "Forgotten."
    assert recall() == ["Lives in Oslo"]
    provider.will("Who are you?")
    proxy.chat(key="a")
    assert provider.tool_names == []


def test_a_full_notebook_says_what_to_do(start, run_tool, monkeypatch):
    monkeypatch.setattr(notes, "MAX_NOTES", 1)
    proxy = start({"builtin_tools": ["Remember"]})
    run_tool(proxy, "remember", {"text": "one"}, user="ann")

    assert "`forget` one first" in run_tool(proxy, "remember", {"text": "two"}, user="ann")


def test_erasing_a_user_erases_their_notes(start, run_tool):
    proxy = start({"builtin_tools": ["Remember"]}, keys={"ops": {"key": "k", "type": "admin"}})
    run_tool(proxy, "remember", {"text": "Drinks tea"}, "k", user="ann")

    assert proxy.request("DELETE", "/admin/v1/users/ann", "k").is_success
    assert run_tool(proxy, "recall", key="k", user="ann") == "[]"


HIT = {"title": "T", "url": "https://example.com/"}


@pytest.mark.parametrize(
    ("service", "path", "reply", "header"),
    [
        ("searxng", "/search", {"results": [HIT | {"content": "a & b"}] * 9}, "authorization"),
        (
            "brave",
            "/res/v1/web/search",
            {"web": {"results": [HIT | {"description": "<strong>a</strong> &amp; b"}] * 9}},
            "x-subscription-token",
        ),
    ],
)
def test_web_search(start, serve, run_tool, service, path, reply, header):
    site = FakeSite(serve, {path: JSONResponse(reply)})
    settings = {"service": service, "url": site.url, "api_key": "s3cret"}
    proxy = start({"allow_builtin_tools": ["WebSearch"]}, web_search=settings)
    asked = {"tools": ["WebSearch"], "options": {"web_search_max_results": 2}}

    def search():
        return run_tool(proxy, "web_search", {"query": "a&format=x #é"}, builtin_tools=asked)

    assert json.loads(search()) == [HIT | {"snippet": "a & b"}] * 2
    assert site.requests[0].query_params["q"] == "a&format=x #é"
    assert site.requests[0].headers[header].endswith("s3cret")
    site.pages[path] = Response("s3cret", 403)
    assert search() == "Error: `web_search` failed: the search service answered 403."
    site.pages[path] = Response("<html>")
    assert "did not answer with results" in search()
