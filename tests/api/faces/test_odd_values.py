"""Whatever a request or a provider's reply holds, the answer is never an internal error."""

import copy
import json
import random

import httpx
import pytest
from starlette.responses import JSONResponse

from fakes.apis import anthropic_reply, message_item, responses_reply
from fakes.running import user
from proxy.core import failover

SCHEMA = {"type": "object"}
MARKER = {"type": "ephemeral"}
URL = "data:image/png;base64,AA=="
SOURCE = {"type": "base64", "media_type": "image/png", "data": "AA=="}
FUNCTION = {"type": "function", "name": "f", "parameters": SCHEMA}
ASKED = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
REQUESTS = {
    "responses": {
        "instructions": "x",
        "input": [
            user([{"type": "input_text", "text": "x"}, {"type": "input_image", "image_url": URL}]),
            user([{"type": "input_file", "file_data": URL, "filename": "a.pdf"}]),
            {"role": "assistant", "content": "x"},
            {"type": "reasoning", "summary": [{"text": "x"}], "encrypted_content": "e"},
            message_item("x", id="m", phase="commentary"),
            {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "a", "output": "x"},
            {"type": "mcp_call", "id": "m", "name": "f", "arguments": "{}", "output": "x"},
            {"type": "mcp_approval_request", "id": "r", "name": "f", "arguments": "{}"},
            {"type": "mcp_approval_response", "approval_request_id": "r", "approve": True},
        ],
        "tools": [
            FUNCTION,
            {"type": "namespace", "name": "n", "tools": [FUNCTION]},
            {"type": "mcp", "server_label": "shop", "allowed_tools": {"tool_names": ["view"]}}
            | {"require_approval": {"never": {"read_only": True}}},
        ],
        "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [FUNCTION]},
        "text": {"format": {"type": "json_schema", "name": "x", "schema": SCHEMA}},
        "reasoning": {"effort": "low", "summary": "auto"},
        "include": ["x"],
        "user": "u",
        "metadata": {"user_id": "u"},
        "previous_response_id": None,
        "store": True,
    },
    "messages": {
        "system": [{"type": "text", "text": "x", "cache_control": MARKER}],
        "messages": [
            user([{"type": "image", "source": SOURCE}, {"type": "document", "source": SOURCE}]),
            {"role": "assistant", "content": "x"},
            user("x"),
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "x", "signature": "s"},
                    {"type": "text", "text": "x", "cache_control": MARKER},
                    {"type": "tool_use", "id": "a", "name": "f", "input": {}},
                ],
            },
            user([{"type": "tool_result", "tool_use_id": "a", "content": "x"}]),
        ],
        "tools": [{"type": "custom", "name": "f", "input_schema": SCHEMA, "description": "x"}],
        "tool_choice": {"type": "tool", "name": "f"},
        "thinking": {"type": "enabled", "budget_tokens": 1024},
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": SCHEMA}},
        "max_tokens": 9,
        "metadata": {"user_id": "u"},
        "context_management": {"edits": []},
    },
    "chat/completions": {
        "messages": [
            {"role": "system", "content": [{"type": "text", "text": "x"}]},
            user(
                [
                    {"type": "image_url", "image_url": {"url": URL}},
                    {"type": "file", "file": {"file_data": URL}},
                ]
            ),
            {"role": "assistant", "content": "x", "refusal": None, "tool_calls": [ASKED]}
            | {"anthropic_blocks": [{"type": "text", "text": "x"}, {"type": "tool_use", "id": "a"}]}
            | {"responses_items": [message_item("x"), {"type": "function_call", "call_id": "a"}]},
            {"role": "tool", "tool_call_id": "a", "content": "x", "is_error": True},
        ],
        "tools": [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}],
        "tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": []}},
        "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}},
        "thinking": {"type": "adaptive"},
        "reasoning_effort": "low",
        "reasoning": {},
        "metadata": {"user_id": "u"},
        "output_config": {},
        "include": [],
        "text": {},
    },
}
TOKEN = {"token": "x", "logprob": -1}
CITED = {"type": "url_citation", "url_citation": {"url": "u"}}
REPLIES = {
    "chat": {
        "choices": [
            {
                "message": {"content": "x", "refusal": "No.", "annotations": [CITED]},
                "logprobs": {"content": [TOKEN | {"top_logprobs": [TOKEN]}]},
                "finish_reason": "stop",
            }
        ],
        "usage": {"prompt_tokens": 1, "prompt_tokens_details": {"cached_tokens": 1}},
    },
    "responses": json.loads(responses_reply(False, [message_item("x", [CITED])]).body),
    "anthropic": json.loads(
        anthropic_reply(False, [{"type": "text", "text": "x", "citations": [CITED]}]).body
    ),
}
ODD = [None, True, 7, "", "x", "custom", "assistant", [], [7], [{}], {}, {"type": []}]


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
@pytest.mark.parametrize("route", REQUESTS)
def test_any_value_in_any_place_is_answered_or_refused(over, route, api):
    proxy, model = over(api)
    replies = {"responses": responses_reply(False, []), "anthropic": anthropic_reply(False, [])}
    model.otherwise = replies.get(api, "Hi.")
    body, chance = copy.deepcopy({"model": "team"} | REQUESTS[route]), random.Random(api)

    with httpx.Client(base_url=f"{proxy.url}/v1") as client:
        assert client.post(route, json=body).status_code == 200
        for holder, key in list(places(body)):
            kept = holder[key]
            holder[key] = chance.choice(ODD)
            reply = client.post(route, json=body)
            assert reply.status_code < 500, holder
            holder[key] = kept


@pytest.mark.parametrize("api", REPLIES)
def test_any_value_in_a_reply_is_passed_on_or_blamed_on_the_provider(
    over, api, stream, monkeypatch
):
    monkeypatch.setattr(failover, "BACKOFF_SECONDS", ())
    proxy, model = over(api, sources={})
    body = copy.deepcopy(REPLIES[api])
    model.otherwise = lambda _: JSONResponse(body)
    requests = {"responses": {"input": "x"}, "messages": {"messages": [user("x")]}}

    with httpx.Client(base_url=f"{proxy.url}/v1") as client:
        for holder, key in list(places(body)):
            kept = holder[key]
            holder[key] = [7]
            for route, fields in requests.items():
                reply = client.post(route, json={"model": "team", "stream": stream} | fields)
                assert reply.status_code != 500 and "Toolweave failed" not in reply.text, holder
            holder[key] = kept


@pytest.mark.parametrize(
    ("path", "field", "part"),
    [("responses", "input", "input_text"), ("messages", "messages", "text")],
)
def test_a_long_history_is_translated_as_a_short_one_is(start, provider, path, field, part):
    provider.will("Hi.")
    long = "Déjà vu — " * 5000
    history = [user(long), {"role": "assistant", "content": long}]
    body = {"model": "team", field: [*history, user([{"type": part, "text": "Why?"}])]}

    start().request("POST", f"/v1/{path}", json=body)

    assert provider.messages == [*history, user("Why?")]
