import json
from pathlib import Path

import pytest
from starlette.responses import JSONResponse

from fakes.provider import call, failure, step
from fakes.running import client_tool, user

ON = {"tool_search": True}
DESCRIPTIONS = {
    "get_forecast": "Tomorrow's weather for a city.",
    "createInvoice": "Bill a customer.",
    "delete_file": "Takes a path.",
    "cha_piao": "查询火车票余票信息",
    "fan_yi": "翻译文本",
    "ping": "Is it alive?",
}


@pytest.fixture
def sources(shop):
    source = shop.source(*DESCRIPTIONS)
    for function in source["functions"]:
        function["description"] = DESCRIPTIONS[function["name"]]
    return {"shop": source}


@pytest.fixture
def find(run_tool):
    def find(proxy, query, **body):
        found = json.loads(run_tool(proxy, "search_tools", {"query": query}, **body))
        return [entry["name"] for entry in found]

    return find


def search(query):
    return call("search_tools", {"query": query})


def offered(provider):
    return [[tool["function"]["name"] for tool in body["tools"]] for body in provider.requests]


def test_found_tools_are_offered_from_the_next_step_and_in_later_turns(
    start, provider, sources, stream
):
    proxy = start(ON | {"always_load": ["p*"]}, sources=sources)
    provider.will(search("weather"), call("get_forecast"), "Sunny.", "Still sunny.", "Hello.")
    messages, tools = [user("Weather?")], [client_tool("mine")]

    reply = proxy.chat(messages, stream=stream, tools=tools)
    found, ran = provider.results
    proxy.chat([*messages, reply.choices[0].message, user("Sure?")], tools=tools)
    proxy.chat("Another conversation", tools=tools)

    assert json.loads(found) == [
        {"name": "get_forecast", "description": DESCRIPTIONS["get_forecast"]}
    ]
    assert ran == "get_forecast ran"
    before, after = (
        ["search_tools", "ping", "mine"],
        ["search_tools", "ping", "get_forecast", "mine"],
    )
    assert offered(provider) == [before, after, after, after, before]


def test_queries_find_stems_parts_synonyms_and_chinese(start, sources, find):
    proxy = start(ON, sources=sources)

    for query, expected in [
        ("forecasting", ["get_forecast"]),
        ("an INVOICE", ["createInvoice"]),
        ("removing", ["delete_file"]),
        ("我想买火车票", ["cha_piao"]),
        ("译", ["fan_yi"]),
        ('"zebra" AND (', []),
        ("", []),
    ]:
        assert find(proxy, query) == expected


def test_search_gives_five_and_only_what_the_key_may_use(start, shop, find, run_tool):
    keys = {"app": {"key": "k", "deny_tools": ["job_0"]}}
    proxy = start(ON, sources={"shop": shop.source(*(f"job_{n}" for n in range(9)))}, keys=keys)

    found = find(proxy, "job", key="k", exclude_tools=["job_1"])

    assert found == ["job_2", "job_3", "job_4", "job_5", "job_6"]
    assert find(proxy, "job_8", key="k")[0] == "job_8"
    assert "There is no tool named" in run_tool(proxy, "job_0", key="k")


def test_search_turns_on_past_max_tools_and_the_oldest_give_way(start, provider, sources):
    limited = {"fake": {"base_url": provider.url, "max_tools": 6}}
    proxy = start(sources=sources, providers=limited)
    tools = [client_tool(name) for name in "abc"]
    provider.will("All fit.", search("weather"), search("bill"), search("alive"), "Done.")

    proxy.chat()
    proxy.chat(tools=tools)

    assert offered(provider)[0] == sorted(DESCRIPTIONS)
    assert [names[:-3] for names in offered(provider)[1:]] == [
        ["search_tools"],
        ["search_tools", "get_forecast"],
        ["search_tools", "get_forecast", "createInvoice"],
        ["search_tools", "createInvoice", "ping"],
    ]
    crowded = proxy.post(tools=[client_tool(name) for name in "abcde"])
    assert (crowded.status_code, crowded.json()["error"]["code"]) == (400, "too_many_tools")


def test_a_forced_tool_is_loaded_at_once(start, provider, sources):
    proxy = start(ON, sources=sources)
    provider.will(call("ping"), "Alive.")

    proxy.chat(tool_choice={"type": "function", "function": {"name": "ping"}})

    assert offered(provider)[0] == ["search_tools", "ping"]


def test_a_tool_that_is_not_loaded_keeps_its_name_and_its_approval(start, provider, sources, shop):
    proxy = start(ON | {"require_approval": ["delete_*"]}, sources=sources)
    provider.will(step(call("ping"), call("delete_file")))

    (asked,) = proxy.chat().choices[0].message.tool_calls

    assert (asked.function.name, shop.ran) == ("request_approval", ["ping"])
    for name in ("ping", "search_tools"):
        assert (
            proxy.post(tools=[client_tool(name)]).json()["error"]["code"] == "tool_name_collision"
        )


def test_a_key_that_may_not_search_gets_its_tools_directly(start, provider, sources):
    proxy = start(ON, sources=sources, keys={"app": {"key": "k", "allow_tools": ["ping"]}})
    provider.will("Hi.")

    proxy.chat(key="k")

    assert provider.tool_names == ["ping"]


def test_embeddings_are_blended_in_and_their_failure_is_survived(start, provider, sources, find):
    def embed(body):
        is_wet = [any(word in text for word in ("umbrella", "weather")) for text in body["input"]]
        rows = [{"index": n, "embedding": [3 * wet, 1]} for n, wet in enumerate(is_wet)]
        return JSONResponse({"data": rows[::-1]})

    proxy = start(ON | {"embedding_model": "@fake/vectors"}, sources=sources)

    def best(query, *answers):
        provider.will(search(query), *answers, "Done.")
        proxy.chat()
        return json.loads(provider.results[0])[0]["name"]

    assert best("umbrella", embed, embed) == "get_forecast"
    assert provider.requests[-2] == {"model": "vectors", "input": ["umbrella"]}
    assert best("invoice", embed) == "createInvoice"
    for trouble in (failure(500), JSONResponse({"data": []}), JSONResponse([])):
        assert best("invoice", trouble) == "createInvoice"


def test_the_first_step_sends_a_sliver_of_a_real_catalog(start, provider, shop, catalog_path):
    catalog = json.loads(Path(catalog_path).read_text(encoding="utf-8"))
    sources = {}
    for number, tools in enumerate(catalog.values()):
        functions = [
            {"name": t["name"], "description": t.get("description") or "", "callbackUrl": shop.url}
            | {"contentFormat": json.loads(json.dumps(t["inputSchema"]).replace("${", "$${"))}
            for t in tools
        ]
        sources[f"s{number}"] = {"functions": functions, "prefix": f"s{number}_"}
    proxy = start(sources=sources)
    provider.will("Hi.")

    proxy.chat()

    assert provider.tool_names == ["search_tools"]
    assert len(json.dumps(provider.requests[0])) < 0.01 * len(json.dumps(catalog))
