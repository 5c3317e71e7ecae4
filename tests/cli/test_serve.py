import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from fakes.provider import call
from fakes.running import RunningProxy, user
from fakes.serving import run_toolweave, toolweave, wait_for

TIME_SERVER = {"command": sys.executable, "args": ["-m", "mcp_server_time"]}


def test_it_serves_an_existing_mcp_json_without_a_file(provider, tmp_path, cleanup):
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"time": TIME_SERVER}}))
    options = ["--base-url", provider.url, "--mcp-config", "mcp.json", "--port", 0]
    server = cleanup.enter_context(
        toolweave("serve", *options, cwd=tmp_path, stderr=subprocess.PIPE)
    )
    cleanup.callback(server.terminate)
    url = json.loads(server.stderr.readline())["message"].split()[-1].removesuffix("/v1")
    proxy = RunningProxy(url, None, server)
    wait_for(lambda: proxy.request("GET", "/v1/tools?model=default").json()["data"])
    provider.will(call("get_current_time", {"timezone": "Asia/Tokyo"}), "It is late.")

    reply = proxy.chat(model="llama3.2")

    assert reply.choices[0].message.content == "It is late."
    assert provider.requests[0]["model"] == "llama3.2"
    assert "+09:00" in provider.results[0]


@pytest.mark.parametrize("workers", [1, 2])
def test_on_sigterm_requests_finish_and_no_child_is_left(
    write_config, spawn, provider, shop, workers
):
    shop.handlers["slow"] = lambda _: asyncio.sleep(1, "done")
    path = write_config(sources={"shop": shop.source("slow"), "time": TIME_SERVER})
    proxy = spawn(path, "--workers", workers)
    provider.will(call("slow"), "Finished.")

    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(proxy.chat)
        wait_for(lambda: shop.ran)
        children = psutil.Process(proxy.server.pid).children(recursive=True)
        proxy.server.terminate()

    assert reply.result().choices[0].message.content == "Finished."
    assert proxy.server.wait(60) == 0
    assert children
    wait_for(lambda: not any(map(is_alive, children)))


def test_workers_do_not_outlive_a_killed_supervisor(write_config, spawn):
    proxy = spawn(write_config(), "--workers", 2)
    workers = psutil.Process(proxy.server.pid).children()

    proxy.server.kill()

    assert len(workers) >= 2
    wait_for(lambda: not any(map(is_alive, workers)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_each_request_is_one_log_line_without_secrets_or_text(write_config, spawn, provider, shop):
    providers = {"fake": {"base_url": provider.url, "api_key": "canary"}}
    keys = {"app": {"key": "canary-key"}}
    proxy = spawn(
        write_config(sources={"shop": shop.source("view")}, keys=keys, providers=providers)
    )
    provider.will(call("view", {"id": "canary"}), "canary")

    proxy.post("canary-key", messages=[user("canary")], conversation_token="canary")
    proxy.post("canary-wrong")
    proxy.request("DELETE", "/v1/conversations/canary", "canary-key")
    proxy.server.terminate()
    proxy.server.wait(60)

    log = proxy.log_path.read_text()
    answered, refused = [line for line in map(json.loads, log.splitlines()) if "chat" in str(line)]
    expected = {
        "status": 200,
        "key": "app",
        "gateway": "team",
        "steps": 2,
        "calls": 1,
        "tokens": 30,
    }
    assert expected.items() <= answered.items()
    assert (refused["status"], refused["error"]) == (401, "invalid_api_key")
    assert "canary" not in log


def test_a_mistake_stops_the_start_without_a_traceback(write_config, provider, tmp_path):
    busy_port = provider.url.split(":")[2].removesuffix("/v1")
    (tmp_path / "empty").mkdir()
    (tmp_path / "not.db").write_text("This is no database. " * 100)
    for sections, options, words in [
        ({}, ["--host", "0.0.0.0"], "without keys"),
        ({}, ["--port", busy_port], "cannot listen"),
        ({}, ["--config", "absent.yaml"], "absent.yaml: cannot be read"),
        ({"gatways": {}}, [], "Did you mean `gateways`"),
        ({"store": "sqlite:///not.db"}, ["--port", 0], "not a database"),
    ]:
        write_config(**sections)

        result = run_toolweave("serve", *options, cwd=tmp_path)

        assert result.returncode > 0
        assert words in result.stdout and "Traceback" not in result.stdout
    assert "--base-url" in run_toolweave("serve", cwd=tmp_path / "empty").stdout
