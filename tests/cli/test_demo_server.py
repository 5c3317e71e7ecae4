"""`toolweave demo --serve`, as a new admin pokes at it."""

import re
import subprocess

import pytest

from fakes.running import RunningProxy, tool_result, user
from fakes.serving import toolweave


@pytest.fixture(scope="module")
def demo():
    """The proxy, and the key that the demo printed."""
    with toolweave("demo", "--serve", stdout=subprocess.PIPE) as process:
        try:
            found = (re.match(r"(?:Console|Key): +(\S+)", line) for line in process.stdout)
            printed = (match[1] for match in found if match)
            console, key = next(printed), next(printed)
            yield RunningProxy(console.removesuffix("/console"), None, process), key
        finally:
            process.terminate()


def test_the_stand_in_calls_only_what_is_offered_and_says_what_it_is(demo):
    proxy, key = demo

    reply = proxy.chat("Tell me a joke.", key=key, model="support")

    assert {call["name"]: call["state"] for call in reply.servertools} == {
        "view_order": "Completed",
        "get_weather": "Completed",
    }
    assert reply.choices[0].message.content.startswith("I am a script")
    assert reply.usage.total_tokens > 0


def test_a_gateway_without_the_demos_tools_still_answers(demo):
    proxy, key = demo
    proxy.request("PUT", "/admin/v1/gateways/bare", key, json={"model": "@demo/stand-in"})

    assert "needs the tools" in proxy.chat(key=key, model="bare").choices[0].message.content


def test_a_declined_call_ends_the_story(demo):
    proxy, key = demo
    gateway = {"model": "@demo/stand-in", "sources": ["*"], "require_approval": ["view_order"]}
    proxy.request("PUT", "/admin/v1/gateways/wary", key, json=gateway)
    asked = proxy.chat(key=key, model="wary").choices[0].message

    history = [user("Hello"), asked, tool_result(asked.tool_calls[0].id, "no")]

    assert "declined" in proxy.chat(history, key=key, model="wary").choices[0].message.content
