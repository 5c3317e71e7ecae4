import json
import random
from pathlib import Path

import pytest

from connectors.schema import as_parameters
from connectors.tools.added import unbound
from connectors.tools.shell.options import UsageError, asks_for_help, help_text, parse
from connectors.toolset import Tool

SCHEMA = {
    "type": "object",
    "properties": {
        "text": {"type": "string", "description": "Some\n  words."},
        "pageSize": {"type": "integer", "default": 10},
        "ratio": {"type": "number"},
        "dry_run": {"type": "boolean"},
        "level": {"enum": ["1", 2, "high"]},
        "ids": {"type": "array", "items": {"type": "integer"}},
        "tags": {"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}]},
        "note": {"type": ["string", "null"]},
        "key": {"type": ["string", "number"]},
        "tree": {"$ref": "#/$defs/tree"},
        "trees": {"type": "array", "items": {"$ref": "#/$defs/tree"}},
        "anything": {},
    },
    "required": ["ratio"],
    "$defs": {"tree": {"type": "object", "properties": {"left": {"$ref": "#/$defs/tree"}}}},
}


def tool_of(schema):
    spec = {"name": "t", "description": "Does it.", "inputSchema": schema}
    return Tool("t", "s", spec, as_parameters(schema), unbound)


TOOL = tool_of(SCHEMA)


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        (["--text", "007"], {"text": "007"}),
        (["--text", "true"], {"text": "true"}),
        (["--text", '"quoted"'], {"text": '"quoted"'}),
        (["--text", ""], {"text": ""}),
        (["--text", "--- a rule"], {"text": "--- a rule"}),
        (["--text=--a=b"], {"text": "--a=b"}),
        (["--page-size", "05", "--ratio", "-.5"], {"pageSize": 5, "ratio": -0.5}),
        (["--page_size", str(2**70)], {"pageSize": 2**70}),
        (["--dry-run", "--ratio", "2"], {"dry_run": True, "ratio": 2}),
        (["--dry_run", "False"], {"dry_run": False}),
        (["--no-dry-run"], {"dry_run": False}),
        (["--level", "1"], {"level": "1"}),
        (["--level", "2"], {"level": 2}),
        (["--ids", "1"], {"ids": [1]}),
        (["--ids", "1", "-2", "--ids", "3"], {"ids": [1, -2, 3]}),
        (["--ids", "[1, 2]"], {"ids": [1, 2]}),
        (["--tags", "a,b", "1"], {"tags": ["a,b", "1"]}),
        (["--tags", "7"], {"tags": ["7"]}),
        (["--tags", "null", "--note", "null"], {"tags": None, "note": "null"}),
        (["--key", "1.10"], {"key": "1.10"}),
        (["--key", "7"], {"key": 7}),
        (["--tree", '{"left": {}}'], {"tree": {"left": {}}}),
        (["--trees", "{}"], {"trees": [{}]}),
        (["--anything", "[1]"], {"anything": [1]}),
        (["--anything", "word"], {"anything": "word"}),
        (["--json", '{"text": "a", "ratio": 1}', "--text", "b"], {"text": "b", "ratio": 1}),
        (['{"text": "a"}'], {"text": "a"}),
    ],
)
def test_options_take_the_types_of_the_schema(argv, expected):
    assert json.dumps(parse(TOOL, argv, None)) == json.dumps(expected)


@pytest.mark.parametrize(
    "argv",
    [["--text", "a", "--text", "b"], ["--text", "--ratio", "1"], ["--json", "[]"], ["--json", "-"]],
)
def test_an_unclear_command_line_is_refused(argv):
    with pytest.raises(UsageError):
        parse(TOOL, argv, None)


def test_properties_named_json_and_help_keep_their_options():
    tool = tool_of({"properties": {"json": {"type": "string"}, "help": {"type": "string"}}})

    assert parse(tool, ["--json", "{}", "--help", "me"], None) == {"json": "{}", "help": "me"}
    assert asks_for_help(tool, ["--help"])
    assert not asks_for_help(tool, ["--help", "me"])


def test_help_shows_types_defaults_and_nested_fields():
    lines = help_text(TOOL, "t").splitlines()

    assert lines[3:7] == [
        "  --ratio NUMBER  (required)",
        "  --text STRING",
        "      Some words.",
        "  --pageSize INTEGER  (default 10)",
    ]
    assert "  --level 1|2|high" in lines
    assert '      JSON: {"left"?: {"left"?: {"left"?: OBJECT}}}' in lines


def test_any_command_line_gives_json_or_a_usage_error():
    rng = random.Random(4)
    words = [f"--{name}" for name in SCHEMA["properties"]]
    words += [
        "--",
        "-",
        "--json",
        "--no-",
        "",
        "{}",
        "[",
        "1e999",
        "9" * 5000,
        "NaN",
        "é",
        "--=",
        "1",
    ]
    for _ in range(2000):
        try:
            arguments = parse(TOOL, rng.choices(words, k=rng.randrange(5)), "{}")
        except UsageError:
            continue
        json.dumps(arguments, allow_nan=False)


def samples(schema, root):
    """A value for each type that a property may have. Written apart from the code under test."""
    if "$ref" in schema:
        target = root
        for part in schema["$ref"].split("/")[1:]:
            target = target[int(part) if isinstance(target, list) else part]
        return samples(target, root)
    if branches := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        inherited = {"type": schema["type"]} if "type" in schema else {}
        return [value for branch in branches for value in samples(inherited | branch, root)]
    if "enum" in schema or "const" in schema:
        return [value for value in schema.get("enum", [schema.get("const")]) if value is not None]
    if "not" in schema:
        return []
    by_type = {"string": "a b", "integer": -3, "number": 2.5, "boolean": False}
    by_type |= {"array": [], "object": {"k": [1]}}
    kinds = schema.get("type", "object")
    return [by_type[k] for k in ([kinds] if isinstance(kinds, str) else kinds) if k in by_type]


def test_every_property_of_real_tools_is_an_option(catalog_path):
    catalog = json.loads(Path(catalog_path).read_text(encoding="utf-8"))
    for spec in (spec for tools in catalog.values() for spec in tools):
        schema = spec["inputSchema"]
        tool = tool_of(schema)
        text = help_text(tool, "t")
        for name, inner in (schema.get("properties") or {}).items():
            assert f"  --{name} " in text
            for value in samples(inner, schema):
                word = value if isinstance(value, str) else json.dumps(value)
                assert parse(tool, [f"--{name}", word], None) == {name: value}, spec["name"]
