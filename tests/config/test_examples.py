"""The files in config/ and the code in the docs, run as they are written."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from mcp.server import MCPServer

from fakes.provider import call, step
from fakes.running import tool_result, user
from fakes.serving import run_toolweave, wait_for

ROOT = Path(__file__).parents[2]
TOKYO = call("get_current_time", {"timezone": "Asia/Tokyo"})


@pytest.fixture
def examples(tmp_path):
    return shutil.copytree(ROOT / "config", tmp_path / "config")


@pytest.fixture
def env(provider):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return {"MODEL_BASE_URL": provider.url, "PATH": path}


def code_in(page):
    return re.search(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)[1]


def test_the_client_guides_code_runs_on_the_minimal_example(examples, env, spawn, provider, capsys):
    proxy = spawn(examples / "minimal.yaml", env=env)
    wait_for(lambda: "get_current_time" in proxy.request("GET", "/v1/tools?model=assistant").text)
    provider.will(step(TOKYO, call("show_on_map")), "It is late.")

    exec(code_in("docs/clients.md").replace("http://127.0.0.1:8080", proxy.url), {})

    assert capsys.readouterr().out == "It is late.\n"
    assert "+09:00" in provider.results[0] and provider.results[1] == "Shown."


@pytest.mark.parametrize(
    ("key", "result"),
    [("shared", "Order 7 has shipped."), ("other", "Error: the function failed.")],
)
def test_the_guides_endpoint_answers_only_signed_calls(
    start, serve, provider, monkeypatch, key, result
):
    monkeypatch.setenv("HOOK_KEY", "shared")
    exec(code_in("docs/protocol-functions.md"), module := {})
    function = {"name": "view_order", "callbackUrl": f"{serve(module['app']).url}/tools"}
    provider.will(call("view_order", {"id": "7"}), "Done.")

    start(sources={"orders": {"functions": [function]}}, hook_key=key).chat()

    assert provider.results == [result]


def test_the_example_scenarios_pass(examples, env, provider):
    provider.will(TOKYO, "It is late in Tokyo.", call("show_on_map", {"city": "Lisbon"}), "Done.")

    result = run_toolweave("test", "scenarios.yaml", "-c", "minimal.yaml", cwd=examples, env=env)

    assert result.returncode == 0 and "2 passed, 0 failed" in result.stdout


def test_the_full_example_serves_a_team(examples, env, spawn, serve, provider, shop):
    wiki = MCPServer("wiki")
    wiki.add_tool(lambda: "Refunds take a week.", name="search")
    secrets = ("OPENAI_API_KEY", "WIKI_TOKEN", "BACKEND_KEY", "WEB_KEY", "ADMIN_KEY", "HOOK_KEY")
    urls = {"WIKI_URL": f"{serve(wiki.streamable_http_app()).url}/mcp", "SHOP_URL": shop.url}
    proxy = spawn(examples / "toolweave.yaml", env=env | urls | {name: name for name in secrets})
    provider.will(step(call("wiki_search"), call("refund_order", {"id": "7"})), "Refunded.")
    wait_for(lambda: "wiki_" in proxy.request("GET", "/v1/tools?model=support", "BACKEND_KEY").text)

    message = proxy.chat(key="BACKEND_KEY", model="support").choices[0].message
    approved = [user("Hello"), message, tool_result(message.tool_calls[0].id, "approve")]
    proxy.chat(approved, key="BACKEND_KEY", model="support")

    assert provider.results == ["Refunds take a week.", "refund_order ran"]


def test_every_link_in_the_docs_leads_somewhere():
    broken = []
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")

    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
