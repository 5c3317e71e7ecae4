"""The installed command, with only its own dependencies and nothing of the checkout."""

import os
import subprocess
from contextlib import suppress

import httpx
import pytest

from fakes.provider import call
from fakes.running import RunningProxy
from fakes.serving import free_port, wait_for


@pytest.fixture(params=os.environ["TOOLWEAVE_COMMANDS"].split(":"), ids=["wheel", "git"])
def command(request):
    return request.param


def test_the_demo_runs(command, tmp_path):
    demo = subprocess.run([command, "demo"], cwd=tmp_path, capture_output=True, text=True)

    assert demo.returncode == 0, demo.stderr
    assert "The tracking code is PT-4410-7." in demo.stdout


def test_the_server_runs_a_tool_and_has_its_console(command, write_config, cleanup, provider, shop):
    keys = {"ops": {"key": "k", "type": "admin"}}
    path, port = write_config(sources={"shop": shop.source("view")}, keys=keys), free_port()
    server = cleanup.enter_context(
        subprocess.Popen([command, "serve", "--port", str(port)], cwd=path.parent)
    )
    cleanup.callback(server.terminate)
    proxy = RunningProxy(f"http://127.0.0.1:{port}", path, server)
    provider.will(call("view"), "Shipped.")

    def is_ready():
        with suppress(httpx.TransportError):
            return proxy.request("GET", "/ready").is_success

    wait_for(is_ready)

    assert proxy.chat(key="k").choices[0].message.content == "Shipped."
    assert shop.ran == ["view"]
    assert "<html" in proxy.request("GET", "/console", follow_redirects=True).text
