"""Tool schemas in each provider's dialect."""

import json
import os
from pathlib import Path

import jsonschema_rs
import pytest

from connectors.models.profiles import PROFILES
from fakes.provider import call, failure


def parameters_sent(provider):
    return [tool["function"]["parameters"] for tool in provider.requests[-1]["tools"]]


def shaped(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("profile", "given", "sent"),
    [
        (
            "llama.cpp",
            shaped(pattern={"type": "string", "pattern": r"\S", "default": {"pattern": 1}}),
            shaped(pattern={"type": "string", "default": {"pattern": 1}}),
        ),
        (
            "gemini",
            shaped(const={"const": "a"}, b={"oneOf": [{"enum": [1, 2]}, {"format": "uri"}]})
            | {"additionalProperties": False, "$schema": "http://json-schema.org/draft-07/schema#"},
            shaped(const={"type": "string", "enum": ["a"]}, b={"anyOf": [{}, {}]}),
        ),
        (
            "gemini",
            shaped(a={"type": ["string", "null"]}, b={"type": ["number", "array"], "items": {}}),
            shaped(
                a={"type": "string", "nullable": True},
                b={"anyOf": [{"type": "number"}, {"type": "array", "items": {}}]},
            ),
        ),
        (
            "gemini",
            shaped(a={"enum": ["x", "", None]}) | {"required": ["a", "undefined"]},
            shaped(a={"enum": ["x"]}) | {"required": ["a"]},
        ),
        (
            "gemini",
            shaped(tree={"allOf": [{"$ref": "#/$defs/T"}, shaped(n={})], "description": "d"})
            | {"$defs": {"T": shaped(child={"$ref": "#/$defs/T"})}},
            shaped(tree=shaped(child={"type": "object"}, n={}) | {"description": "d"}),
        ),
    ],
)
def test_refused_keywords_are_dropped_from_a_copy(start, provider, shop, profile, given, sent):
    providers = {"fake": {"base_url": provider.url, "profile": profile}}
    providers["plain"] = {"base_url": provider.url}
    gateways = {name: {"model": f"@{name}/m", "sources": ["*"]} for name in providers}
    proxy = start(
        providers=providers, gateways=gateways, sources={"s": shop.source("f", schema=given)}
    )
    tools = [{"type": "function", "function": {"name": "g", "parameters": given}}]
    provider.otherwise = "Hi."
    proxy.chat(model="fake", tools=tools)
    assert parameters_sent(provider) == [sent, sent]
    proxy.chat(model="plain", tools=tools)
    assert parameters_sent(provider) == [given, given]


def keywords_in(value):
    """Every key, less those that name a property or lie inside a plain value."""
    if isinstance(value, list):
        return {key for item in value for key in keywords_in(item)}
    if not isinstance(value, dict):
        return set()
    inner = [
        list(v.values()) if k == "properties" else v for k, v in value.items() if k != "default"
    ]
    return set(value) | keywords_in(inner)


@pytest.mark.skipif("TOOLWEAVE_CATALOG" not in os.environ, reason="needs real servers' tool lists")
def test_real_tools_are_valid_under_every_profile(start, provider, shop):
    """`TOOLWEAVE_CATALOG` is a JSON file that maps each server's name to its tools."""
    catalog = json.loads(Path(os.environ["TOOLWEAVE_CATALOG"]).read_bytes())
    tools = [tool for listed in catalog.values() for tool in listed]
    functions = [
        {"name": f"t{i:03}", "description": "A tool.", "callbackUrl": shop.url}
        | {"contentFormat": json.loads(json.dumps(tool["inputSchema"]).replace("${", "$${"))}
        for i, tool in enumerate(tools)
    ]
    names = {name.replace(".", ""): name for name in PROFILES}
    shared = {"base_url": provider.url, "max_tools": len(tools)}
    proxy = start(
        providers={name: shared | {"profile": profile} for name, profile in names.items()},
        gateways={name: {"model": f"@{name}/m", "sources": ["*"]} for name in names},
        sources={"all": {"functions": functions}},
    )
    provider.otherwise = "Hi."
    for name, profile in names.items():
        proxy.chat(model=name)
        for tool, sent in zip(tools, parameters_sent(provider), strict=True):
            jsonschema_rs.Draft202012Validator(sent, offline=True)
            assert sent["type"] == "object"
            assert list(sent["properties"]) == list(tool["inputSchema"].get("properties", {}))
            assert keywords_in(sent).isdisjoint(PROFILES[profile].get("drop_schema_keywords", ()))


@pytest.mark.parametrize(
    "refusal",
    [
        failure(400, "JSON schema conversion failed:\nPattern must start with '^'"),
        failure(400, "The provided JSON schema contains features not supported by xgrammar."),
        failure(500, "Failed to parse grammar"),
    ],
)
def test_a_server_that_cannot_compile_a_schema_gets_a_plainer_one(
    start, provider, shop, stream, refusal
):
    schema = {"type": "object", "properties": {"id": {"type": "string", "pattern": "[0-9]+"}}}
    proxy = start(sources={"shop": shop.source("f", schema=schema)})
    provider.will(refusal, call("f", {"id": "x"}), "Sorry.")

    assert proxy.chat(stream=stream).choices[0].message.content == "Sorry."
    assert ["pattern" in str(sent["tools"]) for sent in provider.requests] == [True, False, False]
    assert shop.ran == []


def test_a_refusal_that_plainer_schemas_do_not_cure_is_relayed(start, provider, shop):
    provider.otherwise = failure(400, "Failed to parse grammar")

    assert start(sources={"shop": shop.source("f")}).post().status_code == 400
    assert len(provider.requests) == 2
