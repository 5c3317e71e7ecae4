"""Real clients hold a mixed conversation, and the model keeps seeing its hidden steps."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from fakes.provider import call, step

#: Where `run` installed the clients.
HOME = Path(os.environ["TOOLWEAVE_CLIENTS"])
PYTHON = [HOME / "venv/bin/python", Path(__file__).with_name("python_clients.py")]
NODE = ["node", HOME / "node_clients.mjs"]
CLIENTS = {
    **dict.fromkeys(["openai_python", "openai_agents", "langchain", "pydantic_ai"], PYTHON),
    **dict.fromkeys(["openai_node", "vercel_ai"], NODE),
}


def converse(client, proxy, stream):
    command = [*CLIENTS[client], client, f"{proxy.url}/v1", "streamed" if stream else "unstreamed"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_mixed_conversation(start, provider, shop, client, stream):
    signed = {"extra_content": {"signature": "c2ln"}}
    steps = [
        step("Let me look.", call("view_order", {"id": "7"}), reasoning_content="Order first."),
        step(call("track_parcel", **signed), call("get_weather", {"city": "Oslo"})),
        step("It is in Oslo, where it rains."),
        step("On Monday."),
    ]
    provider.will(*steps)
    proxy = start(sources={"shop": shop.source("view_order", "track_parcel")})

    assert converse(client, proxy, stream) == ["It is in Oslo, where it rains.", "On Monday."]

    assert shop.ran == ["view_order", "track_parcel"]
    assert [bool(request.get("stream")) for request in provider.requests] == [stream] * 4
    assert provider.results == ["view_order ran", "track_parcel ran", "Rain in Oslo"]
    *restored, answer = [m for m in provider.messages if m["role"] == "assistant"]
    assert restored == steps[:2]
    assert "where it rains" in json.dumps(answer["content"])
    results = [m["tool_call_id"] for m in provider.messages if m["role"] == "tool"]
    assert results == ["call_0", "call_0", "call_1"]
