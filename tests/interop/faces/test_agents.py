"""Real agents on the Responses and Messages faces, with the settings that the docs give."""

import os
import subprocess
from pathlib import Path

import pytest

from fakes.apis import FAKES
from fakes.provider import call, step

CLIENTS = Path(os.environ["TOOLWEAVE_CLIENTS"])
HERE = Path(__file__).parent
CODEX_CONFIG = """
model = "team"
model_provider = "toolweave"
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false

[model_providers.toolweave]
name = "Toolweave"
base_url = "{url}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
"""


@pytest.fixture(params=FAKES)
def model(request, serve):
    fake = FAKES[request.param]()
    fake.url = f"{serve(fake.app).url}/v1"
    return fake


@pytest.fixture
def proxy(start, model, shop):
    return start(
        {"reserved_names": "when_used"},
        providers={"fake": {"base_url": model.url, "api": model.api}},
        sources={"shop": shop.source("view")},
        keys={"agent": {"key": "secret"}},
    )


@pytest.fixture
def run(proxy, provider, tmp_path):
    """Runs a client in an empty home. What it sends to any other host ends at an idle fake."""

    def run(*command, **more):
        sink = provider.url.removesuffix("/v1")
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(tmp_path),
            "NO_PROXY": "127.0.0.1",
            "HTTP_PROXY": sink,
            "HTTPS_PROXY": sink,
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "OPENAI_BASE_URL": f"{proxy.url}/v1",
            "OPENAI_API_KEY": "secret",
        }
        options = {"cwd": tmp_path, "stdin": subprocess.DEVNULL, "text": True, "timeout": 180}
        done = subprocess.run(command, env=env | more, capture_output=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    return run


def will_mix(model, theirs):
    model.will(step("Looking.", call("view"), theirs, thought="Both."), "Shown.")


def assert_restored(model, shop, result):
    transcript = model.transcript
    thought = transcript.index(("thought", model.signed("Both.")))
    said, ours, theirs, our_result, their_result = transcript[thought + 1 :][:5]
    assert (said, ours, theirs[0]) == (("assistant", "Looking."), ("call", "view", {}), "call")
    assert our_result == ("tool", "view ran") and result in their_result[1]
    assert shop.ran == ["view"]


@pytest.mark.parametrize("mode", ["plain", "streamed", "chained"])
def test_the_agents_sdk(run, model, shop, mode):
    will_mix(model, call("show", {"page": 1}))

    assert run(CLIENTS / "venv/bin/python", HERE / "agents_sdk.py", mode) == "Shown."
    assert_restored(model, shop, "on screen")


def test_the_agents_sdk_approves_a_call(run, model, shop):
    model.will(call("view"), "Shipped.")

    assert run(CLIENTS / "venv/bin/python", HERE / "agents_sdk.py", "approval") == "Shipped."
    assert (model.transcript[-1], shop.ran) == (("tool", "view ran"), ["view"])


@pytest.mark.parametrize("package", ["openai", "anthropic"])
def test_the_ai_sdk(run, proxy, model, shop, package, stream):
    will_mix(model, call("show", {"page": 1}))
    env = {"ANTHROPIC_BASE_URL": f"{proxy.url}/v1", "ANTHROPIC_API_KEY": "secret"}

    text = run("node", CLIENTS / "ai_sdk.mjs", package, "streamed" if stream else "whole", **env)

    assert text == "Shown."
    assert_restored(model, shop, "on screen")


def test_claude_code(run, proxy, model, shop, tmp_path):
    (tmp_path / "note.txt").write_text("on paper")
    will_mix(model, call("Read", {"file_path": str(tmp_path / "note.txt")}))
    model.will(call("view"), "Shipped.", "Welcome.")
    claude = CLIENTS / "node_modules/.bin/claude"
    env = {
        "ANTHROPIC_BASE_URL": proxy.url,
        "ANTHROPIC_AUTH_TOKEN": "secret",
        "ANTHROPIC_MODEL": "team",
        "ANTHROPIC_DEFAULT_HAIKU_MODEL": "team",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",
    }

    assert run(claude, "-p", "Show it", **env) == "Shown."
    assert_restored(model, shop, "on paper")
    run(claude, "--continue", "-p", "Where is it?", **env)
    run(claude, "--continue", "-p", "Thanks", **env)
    assert model.transcript.count(("tool", "view ran")) == 2


def test_codex(run, proxy, model, shop, tmp_path):
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex/config.toml").write_text(CODEX_CONFIG.format(url=proxy.url))
    will_mix(model, call("view_image", {"path": "absent.png"}))

    said = run(CLIENTS / "node_modules/.bin/codex", "exec", "--skip-git-repo-check", "Show it")

    assert said == "Shown."
    assert_restored(model, shop, "absent.png")
