import pytest

from fakes.provider import call
from fakes.running import client_tool, user

GATEWAYS = {
    "team": {"model": "@fake/small", "sources": ["*"], "instructions": "Be brief."},
    "other": {"model": "@fake/large"},
    "any": {"model": "@fake/*"},
}
KEYS = {
    "backend": {"key": "private"},
    "narrow": {"key": "narrow", "gateways": ["te*", "@fake/sm*"]},
    "website": {"key": "public", "type": "public", "gateways": ["team", "any", "@fake/*"]},
    "ops": {"key": "admin", "type": "admin"},
}
PAGE = {"Origin": "https://shop.example.com"}


@pytest.fixture
def proxy(start, provider, shop):
    provider.otherwise = "Hi."
    return start(sources={"shop": shop.source("view")}, gateways=GATEWAYS, keys=KEYS)


def test_each_key_reaches_only_its_models(proxy):
    expected = {
        (None, "team"): 401,
        ("wrong", "team"): 401,
        ("private", "other"): 200,
        ("private", "@fake/org/name"): 200,
        ("private", "any/name"): 200,
        ("private", "any"): 400,
        ("private", "team/name"): 404,
        ("private", "@absent/name"): 404,
        ("private", "bare"): 404,
        ("admin", "other"): 200,
        ("narrow", "team"): 200,
        ("narrow", "other"): 403,
        ("narrow", "@fake/small"): 200,
        ("narrow", "@fake/large"): 403,
        ("public", "team"): 200,
        ("public", "other"): 403,
        ("public", "any/name"): 403,
        ("public", "@fake/small"): 403,
    }

    assert {(k, model): proxy.post(k, model=model).status_code for k, model in expected} == expected
    assert proxy.post(headers={"x-api-key": "private"}).status_code == 200


def test_the_default_gateway_takes_bare_model_names(start, provider):
    proxy = start(gateways={"default": {"model": "@fake/*"}, "team": {"model": "@fake/*"}})
    provider.otherwise = "Hi."

    for model in ("llama3.2", "org/llama3.2", "team/org/name", "@fake/direct"):
        assert proxy.chat(model=model).model == model

    asked = [request["model"] for request in provider.requests]
    assert asked == ["llama3.2", "org/llama3.2", "org/name", "direct"]


def test_a_key_is_shown_only_what_it_may_use(proxy):
    def models(key):
        return {model.id: model.tool_handler for model in proxy.openai(key).models.list()}

    assert list(models("private")) == ["team", "other", "any/*", "@fake/*"]
    assert models("public") == models("narrow") == {"team": "native"}
    assert proxy.openai("private").models.retrieve("team").id == "team"
    assert proxy.request("GET", "/v1/tools?model=team", "public").json()["data"] == []
    assert proxy.request("GET", "/v1/tools?model=other", "narrow").status_code == 403
    assert "Did you mean `team`" in proxy.post("narrow", model="taem").text
    assert "other" not in proxy.post("narrow", model="zzz").text


@pytest.mark.parametrize(
    "rule",
    [
        {"deny_tools": ["git_push"]},
        {"deny_tools": ["push"]},
        {"deny_tools": ["git/pu?h"]},
        {"allow_tools": ["git_log"]},
    ],
)
def test_a_denied_tool_is_neither_listed_nor_run(start, provider, shop, rule):
    sources = {"git": shop.source("push", "log", prefix="git_")}
    proxy = start(sources=sources, keys={"app": {"key": "k", **rule}})
    provider.will(call("git_push"), "I cannot.")

    proxy.chat(key="k")

    assert provider.tool_names == ["git_log"]
    assert shop.ran == []
    assert "git_push" not in proxy.request("GET", "/v1/tools?model=team", "k").text


def test_a_public_key_gets_client_side_tools_only_and_stores_nothing(proxy, provider, shop):
    provider.will(call("view"))

    reply = proxy.post("public", PAGE, tools=[client_tool("show")])

    assert provider.tool_names == ["show"]
    assert shop.ran == []
    assert reply.headers["Access-Control-Allow-Origin"] == "*"

    provider.will({"role": "assistant", "content": "Hi.", "reasoning_content": "Hm."})
    proxy.post("public", conversation_token="t")
    history = [user("Hello"), {"role": "assistant", "content": "Hi."}, user("And?")]
    proxy.post("public", conversation_token="t", messages=history)
    assert provider.messages[1:] == history


def test_a_public_key_is_held_to_standard_fields_and_small_requests(proxy, provider):
    for field, value in {
        "builtin_tools": {"tools": ["DateTime"]},
        "exclude_tools": ["x"],
        "n_predict": 10**6,
        "web_search_options": {},
        "n": 2,
        "store": True,
    }.items():
        assert proxy.post("public", **{field: value}).json()["error"]["param"] == field
    assert proxy.post("public", tools=[{"type": "web_search"}]).status_code == 400
    assert proxy.post("public", messages=[user("x" * 2**20)]).status_code == 413
    assert proxy.request("DELETE", "/v1/conversations/t", "public").status_code == 403

    for asked in ({}, {"max_tokens": 10**6}, {"max_completion_tokens": -1}, {"max_tokens": 9}):
        proxy.post("public", **asked)
    limits = [v for request in provider.requests for k, v in request.items() if k.startswith("max")]
    assert limits == [4096, 4096, 4096, 9]


def test_browsers_may_use_public_keys_only(proxy):
    asking = PAGE | {"Access-Control-Request-Headers": "authorization,x-stainless-os"}

    preflight = proxy.request("OPTIONS", "/v1/chat/completions", headers=asking)

    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization,x-stainless-os"
    assert "Access-Control-Allow-Origin" not in proxy.post("private", PAGE).headers


@pytest.mark.parametrize(("trusted", "status"), [([], 429), (["127.0.0.0/8"], 200)])
def test_a_public_keys_rate_counts_per_address(start, provider, trusted, status):
    keys = {"web": {"key": "k", "type": "public", "gateways": ["team"], "rate_limit": "1/hour"}}
    proxy = start(keys=keys, trusted_proxies=trusted)
    provider.otherwise = "Hi."

    def come_from(hops):
        return proxy.post("k", {"X-Forwarded-For": hops}).status_code

    assert come_from("192.0.2.1") == 200
    assert come_from("192.0.2.9, 192.0.2.1") == 429
    assert come_from("192.0.2.2:5000") == status
    assert come_from("2001:db8::1") == status
    assert come_from("2001:db8::2") == 429


def test_a_rate_limit_says_when_to_come_back(start, provider):
    proxy = start(keys={"a": {"key": "a", "rate_limit": "2/hour"}, "b": {"key": "b"}})
    provider.otherwise = "Hi."

    replies = [proxy.post(key) for key in "aaab"]

    assert [reply.status_code for reply in replies] == [200, 200, 429, 200]
    assert 0 < int(replies[2].headers["Retry-After"]) <= 3600


def test_without_keys_only_local_pages_and_hosts_are_served(start, provider):
    proxy = start()
    provider.otherwise = "Hi."
    expected = {
        ("Host", "localhost:8080"): 200,
        ("Host", "[::1]"): 200,
        ("Origin", "http://localhost:3000"): 200,
        ("Host", "example.com"): 403,
        ("Host", "localhost.example.com"): 403,
        ("Origin", "https://example.com"): 403,
        ("Origin", "null"): 403,
        ("Host", "localhost/health?"): 400,
    }

    assert {
        header: proxy.post(headers=dict([header])).status_code for header in expected
    } == expected


def test_path_characters_in_the_host_open_no_route(proxy):
    assert proxy.post(headers={"Host": "localhost/health?"}).status_code == 400


def test_no_client_header_reaches_the_provider(proxy, provider):
    proxy.post("private", {"Cookie": "canary", "X-Other": "canary"})

    assert not {"canary", "Bearer private"} & set(provider.headers[0].values())
