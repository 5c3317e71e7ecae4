"""MCP Inspector's command line, in both eras, over HTTP with a key and over stdio."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import proxy
from fakes.workshop import Workshop


@pytest.mark.parametrize("era", ["modern", "legacy"])
@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_inspector_uses_tools_prompts_and_resources(start, serve, tmp_path, era, transport):
    source = {"url": f"{serve(Workshop().app).url}/mcp", "prefix": "w_"}
    running = start(sources={"w": source}, keys={"app": {"key": "secret"}})
    servers = {
        "http": {
            "type": "http",
            "url": f"{running.url}/mcp/team",
            "headers": {"Authorization": "Bearer secret"},
        },
        "stdio": {
            "command": sys.executable,
            "args": ["-m", "proxy", "stdio", "team", "--config", str(running.config_path)],
            "env": {"PYTHONPATH": str(Path(proxy.__file__).parent.parent)},
        },
    }
    (config := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))

    def inspect(method, *args):
        target = ["--config", config, "--server", transport, "--protocol-era", era]
        command = ["mcp-inspector", "--cli", *target, "--method", method, *args]
        env = os.environ | {"HOME": str(tmp_path)}
        return json.loads(subprocess.check_output(command, env=env, timeout=120))

    assert "w_add" in [tool["name"] for tool in inspect("tools/list")["tools"]]
    added = inspect("tools/call", "--tool-name", "w_add", "--tool-arg", "a=2", "b=3")
    assert added["structuredContent"] == {"result": 5}
    review = inspect("prompts/get", "--prompt-name", "w_review", "--prompt-args", "topic=glue")
    assert review["messages"][0]["content"]["text"] == "Review glue."
    rules = inspect("resources/read", "--uri", "workshop://rules")
    assert rules["contents"][0]["text"] == "Wear goggles."
