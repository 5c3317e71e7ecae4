import openai
import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from fakes.provider import call
from fakes.running import client_tool, tool_result, user
from fakes.serving import free_port, wait_for


@pytest.fixture
def listed(serve, shop):
    """A source whose names the test can change. None makes it fail."""

    def listed(names, **settings):
        state = {"names": names}

        async def answer(_):
            if state["names"] is None:
                return JSONResponse({}, 500)
            return JSONResponse(shop.source(*state["names"]))

        url = serve(Starlette(routes=[Route("/", answer)])).url
        return state, {"functions_url": url, "cache_duration": 0.1, **settings}

    return listed


def owners(proxy, key=None):
    tools = proxy.request("GET", "/v1/tools?model=team", key).json()["data"]
    return {tool["function"]["name"]: tool["source"] for tool in tools}


def test_tools_come_by_source_then_raw_then_the_requests(start, provider, shop):
    sources = {"one": shop.source("z", "y"), "two": shop.source("b", "a")}
    team = {"sources": ["two", "one"], "parameters": {"tools": [client_tool("raw")]}}
    provider.will("Hi.")

    start(team, sources=sources).chat(tools=[client_tool("own"), client_tool("raw")])

    assert provider.tool_names == ["a", "b", "y", "z", "raw", "own"]


def test_a_source_chooses_and_names_its_tools_by_their_own_names(start, provider, shop):
    naming = {"prefix": "s_", "rename": {"get_b": "bee"}, "include": ["get_*"], "exclude": ["*_c"]}
    proxy = start(sources={"shop": shop.source("get_a", "get_b", "get_c", "put_a", **naming)})
    provider.will(call("bee"), call("s_get_a"), "Done.")

    proxy.chat()

    assert provider.tool_names == ["bee", "s_get_a"]
    assert shop.ran == ["get_b", "get_a"]


def test_names_that_providers_refuse_are_mapped_and_routed_by_table(start, provider, shop):
    long = ["x" * 69 + "a", "x" * 69 + "b"]
    proxy = start(sources={"shop": shop.source("fs.read/all", *long)})
    provider.will(*[lambda body, i=i: call(body["tools"][i]["function"]["name"]) for i in range(3)])
    provider.will("Done.")

    proxy.chat()

    assert provider.tool_names[0] == "fs_read_all"
    assert [len(name) for name in provider.tool_names[1:]] == [64, 64]
    assert sorted(shop.ran) == ["fs.read/all", *long]


def test_a_clients_refused_name_is_mapped_there_and_back(start, provider, stream):
    proxy, tools = start(), [client_tool("ui.show")]
    provider.will(call("ui_show"), "Done.")
    forced = {"type": "function", "function": {"name": "ui.show"}}

    message = proxy.chat(stream=stream, tools=tools, tool_choice=forced).choices[0].message
    proxy.chat([user("Hello"), message, tool_result("call_0", "shown")], tools=tools)

    assert message.tool_calls[0].function.name == "ui.show"
    assert provider.requests[0]["tool_choice"]["function"]["name"] == "ui_show"
    assert provider.messages[1]["tool_calls"][0]["function"]["name"] == "ui_show"


OTHER_RAW = {"type": "function", "function": {"name": "raw", "description": "Another."}}


@pytest.mark.parametrize(
    ("tools", "code", "mentions"),
    [
        (
            [client_tool("view")],
            "tool_name_collision",
            ["source `shop`", "request", "exclude_tools"],
        ),
        ([{"type": "custom", "custom": {"name": "view"}}], "tool_name_collision", ["`shop`"]),
        ([client_tool("a.b")], "tool_name_collision", ["`a_b`", "`a.b`"]),
        ([OTHER_RAW], "tool_name_collision", ["parameters.tools", "request"]),
        ([client_tool("x"), client_tool("x")], "tool_name_collision", ["`x` comes twice"]),
        ([client_tool("shell")], "reserved_tool_name", ["`shell`", "reserved_names"]),
        ([client_tool("read_skill")], "reserved_tool_name", ["`read_skill`"]),
        ([client_tool("read.skill")], "reserved_tool_name", ["`read_skill`"]),
    ],
)
def test_a_request_tool_with_a_taken_name_is_refused(start, provider, shop, tools, code, mentions):
    team = {"parameters": {"tools": [client_tool("raw")]}}
    proxy = start(team, sources={"shop": shop.source("view", "a_b")})

    with pytest.raises(openai.BadRequestError) as refusal:
        proxy.chat(tools=tools)

    assert refusal.value.code == code
    assert all(words in refusal.value.body["message"] for words in mentions)
    assert provider.requests == []


def test_a_name_that_is_not_offered_is_free(start, provider, shop):
    keys = {"app": {"key": "k", "deny_tools": ["denied"]}}
    sources = {"shop": shop.source("view", "denied", "other")}
    proxy = start({"reserved_names": "when_used"}, sources=sources, keys=keys)
    provider.will(call("view"))
    tools = [client_tool(name) for name in ("view", "denied", "shell")]

    reply = proxy.chat(key="k", tools=tools, extra_body={"exclude_tools": ["vi*"]})

    assert provider.tool_names == ["other", "view", "denied", "shell"]
    assert "exclude_tools" not in provider.requests[0]
    assert reply.choices[0].message.tool_calls[0].function.name == "view"
    assert shop.ran == []


@pytest.mark.parametrize(
    ("one", "two", "raw", "code", "mentions"),
    [
        (["find"], ["find"], [], "tool_name_collision", ["`one`", "`two`", "`prefix`"]),
        (["a.b", "a_b"], [], [], "tool_name_collision", ["(as `a.b`)"]),
        (["find", "find"], [], [], "tool_name_collision", ["twice from source `one`"]),
        (["find"], [], ["find"], "tool_name_collision", ["`one`", "parameters.tools"]),
        (["shell"], [], [], "reserved_tool_name", ["`one`", "`rename`"]),
        ([], [], ["read_skill"], "reserved_tool_name", ["parameters.tools"]),
    ],
)
def test_a_gateway_whose_own_tools_collide_stops_alone(
    start, provider, shop, one, two, raw, code, mentions
):
    parameters = {"tools": list(map(client_tool, raw))}
    gateways = {
        "team": {"model": "@fake/small", "sources": ["*"], "parameters": parameters},
        "fine": {"model": "@fake/small", "sources": ["two"]},
    }
    proxy = start(sources={"one": shop.source(*one), "two": shop.source(*two)}, gateways=gateways)
    provider.will("Hi.")

    refusal = proxy.post()

    assert (refusal.status_code, refusal.json()["error"]["code"]) == (409, code)
    assert refusal.headers["x-should-retry"] == "false"
    assert all(words in refusal.json()["error"]["message"] for words in mentions)
    assert proxy.chat(model="fine").choices[0].message.content == "Hi."


def test_a_tool_never_changes_owner_across_lists_and_restarts(start, listed):
    (first, one), (second, two) = listed(["a"]), listed(["find"])
    proxy = start(sources={"one": one, "two": two})
    assert owners(proxy) == {"a": "one", "find": "two"}

    first["names"] = ["a", "find", "shell", "new"]
    wait_for(lambda: "new" in owners(proxy))
    assert owners(proxy) == {"a": "one", "new": "one", "find": "two"}

    proxy.server.stop()
    proxy = start(sources={"one": one, "two": two})
    assert owners(proxy) == {"a": "one", "new": "one", "find": "two"}

    second["names"] = ["b"]
    wait_for(lambda: "b" in owners(proxy))
    assert "find" not in owners(proxy)


def test_lists_are_judged_as_they_come_without_any_request(start, listed, caplog):
    (first, one), (_, two) = listed(["a"]), listed(["find", "b"])
    sources = {"one": one, "two": two, "twin": two}
    gateways = {"team": {"sources": ["one", "two"]}, "broken": {"sources": ["*"]}}
    proxy = start(sources=sources, gateways=gateways)
    wait_for(lambda: "Gateway `broken` is stopped. Tool `b`" in caplog.text)

    first["names"] = ["a", "find"]

    wait_for(lambda: "Gateway `team` withholds a new tool. Tool `find`" in caplog.text)
    assert owners(proxy) == {"a": "one", "b": "two", "find": "two"}


def test_a_source_that_goes_down_keeps_its_last_known_tools_across_a_restart(start, listed):
    state, source = listed(["find"])
    proxy = start(sources={"crm": source})
    assert owners(proxy) == {"find": "crm"}
    proxy.server.stop()

    state["names"] = None

    assert owners(start(sources={"crm": source})) == {"find": "crm"}


def test_requests_go_on_without_a_source_that_never_answered(start, provider, shop):
    down = {"functions_url": f"http://127.0.0.1:{free_port()}/"}
    proxy = start(sources={"crm": down, "shop": shop.source("view")})
    provider.will("Hi.")

    reply = proxy.post()

    assert reply.headers["Toolweave-Unavailable-Sources"] == "crm"
    assert "unavailable" in provider.messages[0]["content"]
    assert provider.tool_names == ["view"]
    assert proxy.request("GET", "/ready").status_code == 200


def test_a_required_source_decides_readiness(start, provider, listed):
    state, source = listed(None, required=True, cache_duration=600)
    proxy = start(sources={"crm": source})
    provider.will("Hi.")

    assert proxy.post().json()["error"]["code"] == "source_unavailable"
    assert proxy.request("GET", "/ready").json()["unavailable"] == ["sources.crm"]
    assert proxy.request("GET", "/health").status_code == 200

    state["names"] = ["find"]
    wait_for(lambda: proxy.request("GET", "/ready").status_code == 200)
    assert proxy.post().status_code == 200

    state["names"] = None
    wait_for(lambda: proxy.request("GET", "/ready").status_code == 503)
