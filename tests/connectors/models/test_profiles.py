"""Which profile a provider gets, and what it does to a request's fields."""

import pytest
from pydantic import ValidationError

from connectors.models.profiles import PROFILES, Profile
from connectors.models.settings import ProviderSettings
from fakes.provider import call, step
from fakes.running import client_tool, tool_result, user

FORCED = {"type": "function", "function": {"name": "g"}}


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://API.openai.com/v1", "openai"),
        ("https://eu.api.openai.com:443/v1", "openai"),
        ("https://acme.openai.azure.com/openai/v1", "azure"),
        ("https://generativelanguage.googleapis.com/v1beta/openai/", "gemini"),
        ("https://api.mistral.ai/v1", "mistral"),
        ("https://api.deepseek.com", "deepseek"),
        ("https://api.groq.com/openai/v1", "groq"),
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("http://localhost:11434/v1", "ollama"),
        ("https://api.openai.com.example.com/api.mistral.ai", "generic"),
    ],
)
def test_the_profile_is_inferred_from_the_url(url, name):
    assert ProviderSettings(base_url=url).resolved_profile == Profile(**PROFILES[name])


def test_overrides_apply_to_the_inferred_or_named_profile():
    def resolved(profile):
        return ProviderSettings(base_url="https://api.mistral.ai", profile=profile).resolved_profile

    assert resolved(" VLLM") == Profile(**PROFILES["vllm"])
    changed = Profile(**PROFILES["mistral"] | {"call_id_pattern": None, "tool_calling": False})
    assert resolved({"callIdPattern": None, "toolCalling": False}) == changed
    assert resolved({"extends": "generic", "drop_fields": ["n"]}) == Profile(drop_fields=["n"])
    with pytest.raises(ValidationError, match="use one of generic, openai"):
        resolved("mistrall")


@pytest.mark.parametrize(
    ("suffix", "profile", "header", "value"),
    [
        ("/?v=1", "openai", "authorization", "Bearer key-1"),
        ("/chat/completions?v=1", "azure", "api-key", "key-1"),
    ],
)
def test_the_key_headers_and_query_are_sent(
    start_with, provider, serve, suffix, profile, header, value
):
    targets = []

    async def recording(scope, receive, send):
        targets.append((scope.get("path"), scope.get("query_string")))
        await provider.app(scope, receive, send)

    settings = {"api_key": "key-1", "headers": {"X-Team": "a"}, "query": {"api-version": "2 b"}}
    provider.will("Hi.")
    start_with(base_url=f"{serve(recording).url}/v1{suffix}", profile=profile, **settings).chat()
    assert targets[-1] == ("/v1/chat/completions", b"v=1&api-version=2+b")
    sent = {k: v for k, v in provider.headers[0].items() if "key-1" in v or k == "x-team"}
    assert sent == {header: value, "x-team": "a"}


def test_llama_cpp_is_known_by_its_server_header(start, provider, serve):
    url = serve(provider.app, headers=[("server", "llama.cpp")]).url
    proxy = start(providers={"fake": {"base_url": url}})
    provider.otherwise = "Hi."

    proxy.chat()
    proxy.chat(tools=[client_tool("f"), client_tool("g")], tool_choice=FORCED)

    assert (provider.tool_names, provider.requests[-1]["tool_choice"]) == (["g"], "required")


def test_a_password_in_the_url_is_sent_unless_a_key_competes(start_with, provider):
    url = provider.url.replace("//", "//ann:pw@")
    provider.will("Hi.")
    start_with(base_url=url).chat()
    assert provider.headers[0]["authorization"] == "Basic YW5uOnB3"
    with pytest.raises(ValidationError, match="keep one"):
        ProviderSettings(base_url=url, api_key="key-1")


def test_an_unknown_provider_gets_the_request_as_it_was_sent(start, provider):
    id = "functions.f:0" * 4
    history = [
        {
            "role": "developer",
            "content": [{"type": "text", "text": "Be brief."}],
            "name": "n",
            "x": 1,
        }
    ]
    history += [step(call("g", id=id)), tool_result(id, "ok")]
    fields = {"tools": [client_tool("g")], "tool_choice": FORCED, "top_k": 3, "seed": 2**70}
    provider.will("Hi.")
    start().post(messages=history, **fields)
    assert provider.requests == [{"model": "small", "messages": history, **fields}]


@pytest.mark.parametrize(
    ("profile", "given", "sent"),
    [
        ("openai", {"max_tokens": 9, "metadata": {"a": "b"}}, {"max_completion_tokens": 9}),
        (
            "openai",
            {"store": True, "metadata": {"a": "b"}},
            {"store": True, "metadata": {"a": "b"}},
        ),
        ("gemini", {"store": False, "metadata": {"a": "b"}, "top_p": 1}, {"top_p": 1}),
        ("mistral", {"user": "ann", "seed": 1}, {"random_seed": 1}),
        ("mistral", {"stream": True}, {"stream": True}),
        ("ollama", {"max_completion_tokens": 9}, {"max_tokens": 9}),
        ("ollama", {"max_completion_tokens": 9, "max_tokens": None}, {"max_tokens": 9}),
        ("generic", {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}, {}),
    ],
)
def test_fields_are_dropped_and_renamed(start_with, provider, profile, given, sent):
    provider.will("Hi.")
    start_with(profile=profile).post(**given)
    assert provider.requests == [{"model": "small", "messages": [user("Hello")], **sent}]


ALLOWED = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [FORCED]}}


@pytest.mark.parametrize(
    ("profile", "choice", "names", "sent"),
    [
        ("ollama", "auto", ["f", "g"], None),
        ("ollama", "none", [], None),
        ("ollama", FORCED, ["g"], None),
        ("llama.cpp", FORCED, ["g"], "required"),
        ("llama.cpp", ALLOWED, ["g"], "auto"),
        ("llama.cpp", "none", ["f", "g"], "none"),
        ("openai", FORCED, ["f", "g"], FORCED),
    ],
)
def test_a_choice_that_a_provider_lacks_narrows_the_tools(
    start_with, provider, shop, profile, choice, names, sent
):
    provider.will("Hi.")
    proxy = start_with(sources={"shop": shop.source("f")}, profile=profile)
    proxy.chat(tools=[client_tool("g")], tool_choice=choice)
    assert (provider.tool_names, provider.requests[0].get("tool_choice")) == (names, sent)


def test_a_required_call_is_followed_by_an_answer(start, provider, shop):
    provider.otherwise = lambda body: call("f") if body["tool_choice"] == "required" else "Done."
    reply = start(sources={"shop": shop.source("f")}).chat(tool_choice="required")
    assert (reply.choices[0].message.content, shop.ran) == ("Done.", ["f"])


def test_tools_for_a_model_without_tool_calling_point_to_the_interpreter(start_with, provider):
    proxy = start_with(profile={"tool_calling": False})
    reply = proxy.post(tools=[client_tool("f")])
    assert (reply.status_code, provider.requests) == (400, [])
    assert "knownToolHandlerName" in reply.json()["error"]["message"]
    provider.will("Hi.")
    assert proxy.post().is_success
