"""Opt in as for `tests/test_real_model.py`, and list the server's APIs in TOOLWEAVE_TEST_APIS."""

import os

import pytest

from fakes.faces import CLIENTS

APIS = os.environ.get("TOOLWEAVE_TEST_APIS", "").split()
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}


@pytest.mark.parametrize("api", APIS)
def test_a_real_model_calls_a_tool_and_is_asked_again(start, shop, api, stream):
    orders = shop.source("view_order", schema=SCHEMA)
    orders["functions"][0]["description"] = "Look up one order by its id."
    shop.handlers["view_order"] = lambda _: '{"status": "shipped", "tracking_code": "PT-4410"}'
    real = {"base_url": os.environ["TOOLWEAVE_TEST_BASE_URL"], "api": api}
    proxy = start(
        {"model": f"@real/{os.environ['TOOLWEAVE_TEST_MODEL']}"},
        providers={"real": real | {"api_key": os.environ.get("TOOLWEAVE_TEST_KEY")}},
        sources={"orders": orders},
    )
    client = CLIENTS["messages" if api == "responses" else "responses"](proxy, stream)
    fields = {"extra_body": {"temperature": 0}, "extra_headers": {"X-Toolweave-User": "ann"}}

    first = client.say("What is the tracking code of order 7?", **fields)
    second = client.say("Thank you.", **fields)

    assert "PT-4410" in first.text and first.output_tokens > 0
    assert second.text and client.headers["toolweave-restored-turns"] == "1"
