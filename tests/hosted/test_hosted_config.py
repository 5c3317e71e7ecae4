import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from starlette.responses import JSONResponse

from fakes.provider import call
from fakes.running import RunningProxy
from fakes.serving import run_toolweave
from fakes.site import FakeSite
from proxy.app import create_app
from proxy.config.errors import ConfigError
from proxy.config.loading import load_config

ROOT = Path(__file__).parents[2]


@pytest.fixture
def examples(tmp_path):
    return shutil.copytree(ROOT / "config", tmp_path / "config")


@pytest.fixture
def example(examples, serve, provider, monkeypatch):
    monkeypatch.setenv("MODEL_BASE_URL", provider.url)
    hits = JSONResponse({"results": [{"url": "https://example.com/tea"}]})
    monkeypatch.setenv("SEARXNG_URL", FakeSite(serve, {"/search": hits}).url)

    def example(name):
        path = examples / f"{name}.yaml"
        served = serve(create_app(load_config(path)))
        return RunningProxy(served.url, path, served)

    return example


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("skills", "Ask for the order id"),
        ("shell", "Every kettle has a warranty of 3 years."),
        ("builtins", "18446744073709551616"),
        ("documents", '"path":"staff.txt"'),
    ],
)
def test_the_command_in_an_example_and_on_its_page_works(examples, name, expected):
    command = re.search(r"# Try it: (.*)", (examples / f"{name}.yaml").read_text("utf-8"))[1]

    result = run_toolweave(*shlex.split(command)[1:], cwd=examples.parent)

    assert result.returncode == 0 and expected in result.stdout
    assert "Exception" not in result.stdout
    assert command in (ROOT / "docs" / f"{name}.md").read_text("utf-8")


def test_the_built_ins_example_lets_a_request_search_the_web(example, run_tool):
    fields = {"model": "assistant", "builtin_tools": {"tools": ["WebSearch"]}}

    assert "/tea" in run_tool(example("builtins"), "web_search", {"query": "tea"}, **fields)


def test_the_tool_search_example(example, provider):
    provider.will(call("search_tools", {"query": "calculate"}), "Found.")

    example("tool-search").chat(model="assistant")

    assert provider.tool_names == ["search_tools", "get_date_time", "evaluate_code"]


def test_the_interpreter_example(example, provider):
    provider.will('{"tool": "search_handbook", "arguments": {"query": "wifi"}}')
    provider.will('{"tool": null}', "Harbour5.")

    example("interpreter").chat(model="assistant")

    assert "Harbour5" in provider.messages[-1]["content"]


@pytest.mark.parametrize(
    ("team", "top", "expected"),
    [
        ({"shell": None}, {}, "gateways.team.shell: is empty; write `{}`"),
        ({"skills": ["a"]}, {}, "there is no `skills_dir`"),
        ({"skills": ["a"]}, {"skills_dir": "."}, "there is no skill `a`"),
        ({}, {"skills_dir": "nowhere"}, "skills_dir: cannot be read"),
        ({"skills_dir": "."}, {}, "gateways.team.skills_dir: unknown key"),
        ({"builtin_tools": ["Clock"]}, {}, "there is no built-in `Clock`; use DateTime"),
        ({"builtin_tools": ["WebSearch"]}, {}, "name one under `web_search`"),
        ({"allow_builtin_tools": ["WebSearch"]}, {}, "name one under `web_search`"),
        ({}, {"web_search": {"service": "brave"}}, "Brave needs an `api_key`"),
        ({"time_zone": "Lisbon"}, {}, "there is no time zone `Lisbon`"),
        ({"embedding_model": "@nope/m"}, {}, "there is no provider `nope`"),
        ({}, {"embedding_model": "@nope/m"}, "there is no provider `nope`"),
        ({"embedding_model": "minilm"}, {}, 'expected "@provider/model"'),
    ],
)
def test_mistakes_stop_the_start(write_config, team, top, expected):
    with pytest.raises(ConfigError, match=re.escape(expected)):
        load_config(write_config(team, **top))


@pytest.mark.parametrize("shell", [False, {"tools": ["*"]}])
def test_the_shell_setting_survives_the_admin_api(start, provider, shell):
    proxy = start(keys={"ops": {"key": "k", "type": "admin"}})
    provider.will("Hi.")

    body = {"model": "@fake/small", "shell": shell}
    assert proxy.request("PUT", "/admin/v1/gateways/new", "k", json=body).is_success
    proxy.chat(key="k", model="new")

    assert provider.tool_names == (["shell"] if shell else [])


ONE_TURN = """
import asyncio, json, pathlib, sys
import proxy.app
from proxy.cli.conversation import Conversation
from proxy.cli.local import connected
from proxy.config.loading import load_config

async def main():
    async with connected(load_config(pathlib.Path(sys.argv[1])), stored=False) as deployment:
        async for _ in Conversation(deployment, {"model": "team"}).send([{"role": "user"}]):
            pass

asyncio.run(main())
print(json.dumps(list(sys.modules)))
"""


def test_a_gateway_that_uses_none_of_them_imports_none(write_config, provider, shop):
    path = write_config(sources={"shop": shop.source("view")})
    provider.will(call("view"), "Done.")

    output = subprocess.check_output([sys.executable, "-c", ONE_TURN, path], cwd=ROOT)

    unwanted = re.compile(
        r"bashkit|_?quickjs|html_to_markdown|connectors\.models\.(interpreter|embeddings)"
        r"|connectors\.tools\.(skills|sandbox|documents|search|(shell|builtins)\.(?!settings))"
    )
    assert shop.ran == ["view"]
    assert list(filter(unwanted.match, json.loads(output))) == []
