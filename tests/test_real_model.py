"""Opt in with TOOLWEAVE_TEST_BASE_URL, TOOLWEAVE_TEST_MODEL and, if needed, TOOLWEAVE_TEST_KEY."""

import os
import sys

import pytest

from fakes.running import tool_result, user
from fakes.serving import wait_for

BASE_URL = os.environ.get("TOOLWEAVE_TEST_BASE_URL")
pytestmark = pytest.mark.skipif(not BASE_URL, reason="needs a real model")


def one_string(name):
    return {"type": "object", "properties": {name: {"type": "string"}}, "required": [name]}


def test_a_real_model_uses_all_three_kinds_of_tool(start, shop, stream):
    orders = shop.source("view_order", schema=one_string("id"))
    orders["functions"][0]["description"] = "Look up one order by its id."
    shop.handlers["view_order"] = lambda _: '{"status": "shipped", "tracking_code": "PT-4410"}'
    time = {"command": sys.executable, "args": ["-m", "mcp_server_time"], "include": ["get_*"]}
    proxy = start(
        {"model": f"@real/{os.environ['TOOLWEAVE_TEST_MODEL']}"},
        providers={"real": {"base_url": BASE_URL, "api_key": os.environ.get("TOOLWEAVE_TEST_KEY")}},
        sources={"orders": orders, "time": time},
    )
    wait_for(lambda: "get_current_time" in proxy.request("GET", "/v1/tools?model=team").text)
    spec = {"name": "show_on_map", "description": "Show a city on the user's map."}
    tools = [{"type": "function", "function": spec | {"parameters": one_string("city")}}]
    messages, handed = [], []

    def say(text):
        messages.append(user(text))
        for _ in range(4):
            reply = proxy.chat(messages, stream=stream, tools=tools, temperature=0, timeout=300)
            messages.append(message := reply.choices[0].message)
            if not message.tool_calls:
                print(f"{text} -> {message.content}")
                return message.content
            handed.extend(made.function.name for made in message.tool_calls)
            messages.extend(tool_result(made.id, "Shown.") for made in message.tool_calls)
        pytest.fail("The model never answered.")

    say("Look up order 7, and show Lisbon on my map.")
    assert (shop.ran, handed) == (["view_order"], ["show_on_map"])
    assert "2" in say("What time and date is it in the Europe/Lisbon timezone?")
    assert "PT-4410" in say("What is the tracking code of order 7?")
