"""Tries a profile on a real provider. docs/providers.md says how to opt in."""

import os

import pytest

from fakes.running import user

PROFILE = os.environ.get("TOOLWEAVE_TEST_PROFILE")
pytestmark = pytest.mark.skipif(not PROFILE, reason="needs a real provider")

AWKWARD = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {
        "id": {"type": "string", "pattern": r"\S", "maxLength": 100_000},
        "tags": {"type": ["array", "null"]},
        "extra": {"$ref": "#/definitions/missing"},
    },
    "required": ["id"],
    "additionalProperties": False,
}


def test_a_forced_call_with_an_awkward_schema_runs_and_is_answered(start_with, shop, stream):
    shop.handlers["view_order"] = lambda _: '{"tracking_code": "4410"}'
    proxy = start_with(
        {"model": f"@fake/{os.environ['TOOLWEAVE_TEST_MODEL']}"},
        {"shop": shop.source("list_products", "view_order", schema=AWKWARD)},
        base_url=os.environ["TOOLWEAVE_TEST_BASE_URL"],
        api_key=os.environ.get("TOOLWEAVE_TEST_KEY"),
        profile=PROFILE,
    )
    reply = proxy.chat(
        [{"role": "developer", "content": "Be brief."}, user("What is order 7's tracking code?")],
        stream=stream,
        tool_choice={"type": "function", "function": {"name": "view_order"}},
        temperature=0,
        max_completion_tokens=1000,
        user="ann",
        timeout=300,
    )
    assert shop.ran[0] == "view_order"
    assert "4410" in reply.choices[0].message.content
    assert reply.usage.total_tokens > 0
