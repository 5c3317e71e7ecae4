import json

import pytest

from proxy.config.errors import ConfigError
from proxy.config.loading import build_config, load_config
from proxy.config.quick import quick_config

CLEAN = """\
providers:
  local: {base_url: "http://localhost:11434/v1", headers: {X-Team-Id: 7}}
sources:
  files: {command: serve-files, args: [--port, 80, 0123, no, "12:30"], env: {logLevel: true}}
gateways:
  café:
    model: "@local/llama3.2"
    instructions: Répondez brièvement.
    sources: [files]
    max_steps: 3
"""


@pytest.fixture
def load(tmp_path):
    def load(content, name="toolweave.yaml"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return quick_config(None, None, [], path) if name == "mcp.json" else load_config(path)

    return load


def test_values_are_read_as_they_were_written(load, tmp_path):
    config = load(CLEAN)

    assert config.sources["files"].args == ["--port", "80", "0123", "no", "12:30"]
    assert config.sources["files"].env["logLevel"].get_secret_value() == "true"
    assert config.providers["local"].headers["X-Team-Id"].get_secret_value() == "7"
    assert config.gateways["café"].instructions == "Répondez brièvement."
    assert config.store_url == f"sqlite:///{tmp_path}/toolweave.db"


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace('"http', '" http').replace('v1"', 'v1 "').replace("[files]", '[" files"]'),
        CLEAN.replace("base_url", "baseUrl").replace("max_steps", "maxSteps"),
        CLEAN + "    parameters:\n    fallback_models:\nkeys:\nlimits:\n",
        CLEAN + "keys: []\n",
        CLEAN.replace("[files]", "[files\u200b]"),
        "---\n# A comment.\n" + CLEAN.rstrip(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, saved):
    assert load(saved).model_dump() == load(CLEAN).model_dump()


@pytest.mark.parametrize("name", ["toolweave.yaml", "toolweave.json"])
def test_json_is_read_as_json_under_any_name(load, name):
    text = '{\n\t"gateways": {"a": {"instructions": "\\ud83d\\ude42", "max_steps": 1e1}}\n}'

    gateway = load(text, name).gateways["a"]

    assert (gateway.instructions, gateway.max_steps) == ("🙂", 10)


def test_request_defaults_reach_the_provider_as_they_were_meant(load):
    parameters = """\
    parameters:
      temperature: ${TW_UNSET:-0.2}
      max_tokens: ${TW_UNSET:-100}
      min_p: .5
      stop: "\\ud83d\\ude42"
      user: ${TW_UNSET:-7}
      logit_bias: {50256: -100, null: 1}
"""
    assert load(CLEAN + parameters).gateways["café"].parameters.model_extra == {
        "temperature": 0.2,
        "max_tokens": 100,
        "min_p": 0.5,
        "stop": "🙂",
        "user": "7",
        "logit_bias": {"50256": -100, "null": 1},
    }


def test_variables_expand_in_values(load, monkeypatch):
    monkeypatch.setenv("TW_NAME", "${TW_EMPTY} b: c")
    monkeypatch.setenv("TW_EMPTY", "")
    text = "${TW_NAME}|${TW_EMPTY:-x}|${TW_UNSET:-y}|$${TW_NAME}|$5"

    config = load(json.dumps({"gateways": {"a": {"instructions": text}}}, indent="\t"), "a.json")

    assert config.gateways["a"].instructions == "${TW_EMPTY} b: c|x|y|${TW_NAME}|$5"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            CLEAN.replace("max_steps", "max_step"),
            "gateways.café.max_step: unknown key. Did you mean `max_steps`",
        ),
        (
            CLEAN.replace("providers", "Providers"),
            "Providers: unknown key. Did you mean `providers`",
        ),
        (CLEAN.replace("command", "comand"), "sources.files: a source needs exactly one of"),
        (CLEAN.replace("args", "arg"), "sources.files.arg: unknown key. Did you mean `args`"),
        (
            CLEAN.replace("0123", "1.10"),
            "sources.files.args.2: expected text; put the value in quotes",
        ),
        (CLEAN.replace("[files]", "[file]"), "there is no source `file`. Did you mean `files`"),
        (CLEAN.replace("[files]", "files"), "gateways.café.sources: expected a list"),
        (CLEAN.replace("@local", "@locl"), "gateways.café.model: there is no provider `locl`"),
        (CLEAN.replace("@local/", ""), 'expected "@provider/model"'),
        (CLEAN.replace('"@local/llama3.2"', "@local/llama3.2"), "line 7, column 12"),
        (CLEAN.replace("http://", ""), "providers.local.base_url: expected a URL"),
        (
            CLEAN.replace("Répondez", "${TW_UNSET}"),
            "instructions: the variable TW_UNSET is not set",
        ),
        (CLEAN.replace("Répondez", "${not closed"), "write `${NAME}`"),
        (CLEAN.replace("Répondez", "${TW_UNSET:-${HOME}}"), "not nested"),
        (CLEAN.replace("max_steps", "headers"), "headers: unknown key. Choose from: allow_"),
        (CLEAN.replace("args", "headers"), "files.headers: unknown key. It is for another kind"),
        (CLEAN.replace("max_steps: 3", "max_steps: 3x"), "expected a number, without a unit"),
        (CLEAN.replace("serve-files", r'"C:\temp\new.exe"'), "write each backslash twice"),
        (CLEAN + "    fallback_models: ['@local/*']", "needs a `model` that ends in `/*`"),
        (CLEAN + '  "café ": {}', "`café` is given twice"),
        (CLEAN + "hook_key: “secret”", "hook_key: is in curly quotes"),
        (CLEAN + "keys: {a: {key: k, deny_tools: [“x”]}}", "deny_tools.0: is in curly quotes"),
        (CLEAN + "hook_key: !!bool secret", "line 11, column 11: `!` starts a YAML tag"),
        (CLEAN + "---\n" + CLEAN, "Remove this `---`"),
        (CLEAN.encode("utf-16-le"), "save it as UTF-8"),
        ("# Nothing yet.\n", "is empty"),
        (CLEAN.replace("    max_steps", "\tmax_steps"), "not tabs"),
        (CLEAN + "    max_steps: 4\n", "line 11, column 5: `max_steps` is given twice"),
        (CLEAN + "conversation_ttl: true", "conversation_ttl: expected a number"),
        (CLEAN + "    maxSteps: 4\n", "`max_steps` is given twice"),
        (CLEAN + "keys: {a: {key: ''}}", "keys.a: needs a `key` that is not empty"),
        (CLEAN + "keys: {a: {key: k, gateways: }}", "keys.a.gateways: is empty"),
        (CLEAN + "keys: {a: {key: k, gateways: [cafe]}}", "there is no gateway `cafe`"),
        (CLEAN + "keys: {a: {key: k}, b: {key: k}}", "keys.b.key: is the same as key `a`"),
        (CLEAN + "keys: {a: {key: k, type: public}}", "must list its `gateways`"),
        (CLEAN + "keys: {a: {key: k, rate_limit: 5}}", "such as `100/minute`"),
        (CLEAN + f"hook_key: {'k' * 73}", "hook_key: must be 1 to 72 bytes"),
        (CLEAN + "store: mysql://db", "store: expected `sqlite:///FILE`"),
        (CLEAN + "store: postgresql://db", "`secret_key` is required"),
        (CLEAN + f"keys: {{a: {{key: k, rate_limit: {'9' * 20}/day}}}}", "such as `100/minute`"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        (CLEAN.encode("cp1252"), "save it as UTF-8"),
        (CLEAN.replace("    max_steps", "\xa0   max_steps"), "line 10: has a no-break space"),
        (CLEAN.replace("max_steps: ", "max_steps:\xa0"), "line 10: has a no-break space"),
        ("\n", "is empty"),
        ("- a", "expected a mapping"),
        ("mcpServers: {}", "--mcp-config"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_mistake_is_reported_with_its_place_and_fix(load, content, message):
    with pytest.raises(ConfigError) as mistake:
        load(content)

    assert message in str(mistake.value)
    assert "toolweave.yaml" in str(mistake.value)


@pytest.mark.parametrize(
    "line",
    [
        "hook_key: [s3cret]",
        'hook_key: "s3cret',
        "store: x://u:s3cret@h",
        "{hook_key:s3cret}",
        "hook_key: *s3cret",
        "hook_key: !s3cret! x",
    ],
)
def test_a_mistake_never_quotes_a_secret(load, line):
    with pytest.raises(ConfigError) as mistake:
        load(line)

    assert "s3cret" not in str(mistake.value)


EDITORS = """\ufeff{
\t// From an editor.
\t"inputs": [],
\t"servers": {
\t\t"My Files": {"type": "stdio", "command": "npx", "args": ["${workspaceFolder}/a", "$$5"],
\t\t\t"env": {"TOKEN": "${env:TW_TOKEN}"}, "autoApprove": [],},
\t\t/* Old. */ "wiki": {"type": "sse", "url": "http://localhost:1/sse", "env": {}},
\t\t"off": {"command": "x", "disabled": true},
\t},
}""".replace("\n", "\r\n")


@pytest.mark.parametrize("section", ["servers", "mcpServers"])
def test_an_editors_mcp_json_becomes_sources(load, section, tmp_path, monkeypatch):
    monkeypatch.setenv("TW_TOKEN", "t")

    sources = load(EDITORS.replace("servers", section), "mcp.json").sources

    assert list(sources) == ["My_Files", "wiki"]
    assert sources["My_Files"].args == [f"{tmp_path}/a", "$$5"]
    assert sources["My_Files"].env["TOKEN"].get_secret_value() == "t"
    assert sources["wiki"].transport == "sse"


@pytest.mark.parametrize(
    ("server", "source"),
    [
        (
            {"command": "npx", "args": ["Authorization:${AUTH}", "${1}"], "env": {"AUTH": "a"}},
            {"command": "npx", "args": ["Authorization:${AUTH}", "${1}"], "env": {"AUTH": "a"}},
        ),
        ({"command": "npx -y 'a b'"}, {"command": "npx", "args": ["-y", "a b"]}),
        ({"command": "/opt/my tools/serve"}, {"command": "/opt/my tools/serve"}),
        (
            {"command": "x", "env": {"A": None, "B": 1.5}, "_comment": "Mine."},
            {"command": "x", "env": {"B": "1.5"}},
        ),
        (
            {"url": "http://localhost:1", "command": "", "env": {"A": "b"}, "tools": ["a"]},
            {"url": "http://localhost:1", "include": ["a"]},
        ),
    ],
)
def test_a_server_means_what_it_means_to_its_editor(load, server, source):
    label = "github.com/modelcontextprotocol/servers/tree/main/src/sequentialthinking"
    text = json.dumps({"mcpServers": {"//": "My servers.", label: server}})

    [read] = load(text, "mcp.json").sources.values()

    assert read == build_config({"sources": {"a": source}}).sources["a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "mcp.json"),
        ("{}", "`mcpServers` or `servers`"),
        ('{"servers": {"a": {"command": "x" "args": []}}}', "line 1"),
        ('{"servers": {"a": {"command": "x"}, "a": {"command": "y"}}}', "`a` is given twice"),
        ('{"servers": {"a": {"command": "${input:path}"}}}', "a.command: `${input:path}` asks"),
        ('{"servers": {"a": {"command": "x", "envFile": ".env"}}}', "a.envFile: is not read"),
        ('{"servers": {"a": {"type": "ws", "url": "ws://a"}}}', "unknown transport"),
        (r'{"servers": {"a": {"command": "C:\Programs\server.exe"}}}', "backslash"),
    ],
)
def test_an_mcp_json_that_cannot_be_followed_says_why(load, content, message):
    with pytest.raises(ConfigError) as mistake:
        load(content, "mcp.json")

    assert message in str(mistake.value)
