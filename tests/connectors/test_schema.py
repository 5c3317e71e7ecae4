"""Input schemas as a model is shown them, and arguments as they are checked."""

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from connectors.schema import argument_check, as_parameters
from fakes.provider import call

TEXT, NUMBER = {"type": "string"}, {"type": "number"}


def shaped(*required, **properties):
    return {"type": "object", "properties": properties} | (
        {"required": [*required]} if required else {}
    )


def nested(depth):
    return shaped(a=nested(depth - 1)) if depth else {}


TREE = shaped(children={"type": "array", "items": {"$ref": "#"}}, name=TEXT)
EITHER = {"oneOf": [shaped("kind", "a", kind={"const": "a"}, a=TEXT), {"$ref": "#/$defs/B"}]}
EITHER["$defs"] = {"B": shaped("b", "kind", kind={"const": "b"}, b=NUMBER)}
#: Following each reference would take 2**40 steps.
DOUBLING = shaped(a={"$ref": "#/$defs/0"}) | {
    "$defs": {f"{i}": {"anyOf": [{"$ref": f"#/$defs/{i + 1}"}] * 2} for i in range(40)}
    | {"40": TEXT}
}

MENDED = {
    "no properties": ({"type": "object"}, shaped()),
    "nothing at all": ({}, shaped()),
    "nulls": ({"type": ["object", "null"], "properties": None, "required": None}, shaped()),
    "a list for properties": ({"properties": []}, shaped()),
    "arrays without items": (
        shaped(a={"anyOf": [{"type": ["array", "null"]}]}, items={"default": {"type": "array"}}),
        shaped(
            a={"anyOf": [{"type": ["array", "null"], "items": {}}]},
            items={"default": {"type": "array"}},
        ),
    ),
    "a tuple": (
        shaped(a={"type": "array", "items": [TEXT]}),
        shaped(a={"type": "array", "prefixItems": [TEXT], "items": {}}),
    ),
    "older drafts": (
        shaped("a", "a", a={"minimum": 0, "exclusiveMinimum": True, "required": True})
        | {"$schema": "http://json-schema.org/draft-04/schema#"},
        shaped("a", a={"exclusiveMinimum": 0}),
    ),
    "oneOf at the top": (
        EITHER,
        shaped("kind", kind={"anyOf": [{"const": "a"}, {"const": "b"}]}, a=TEXT, b=NUMBER),
    ),
    "allOf at the top": (
        {"allOf": [shaped("a", a=TEXT), shaped("b", b=TEXT)]},
        shaped("a", "b", a=TEXT, b=TEXT),
    ),
    "one of two is required": (
        shaped(a=TEXT, b=TEXT) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        shaped(a=TEXT, b=TEXT),
    ),
    "a reference at the top": (
        {"$ref": "#/definitions/a~1b", "definitions": {"a/b": shaped(a=TEXT)}},
        shaped(a=TEXT),
    ),
    "a reference to itself": ({"$ref": "#"}, shaped()),
    "a recursive reference": (TREE, TREE),
    "a dead reference": (shaped(a={"$ref": "#/no", "title": "A"}), shaped(a={"title": "A"})),
}


@pytest.mark.parametrize(("given", "sent"), MENDED.values(), ids=MENDED)
def test_a_schema_is_mended_into_one_object(start, provider, shop, given, sent):
    source = shop.source("f")
    source["functions"][0]["contentFormat"] = given
    provider.will("Hi.")
    start(sources={"shop": source}).chat()
    assert provider.requests[0]["tools"][0]["function"]["parameters"] == sent


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ("text", "not a JSON object"),
        (TEXT, "`type: object`"),
        (shaped(a={"type": "double"}), "`properties.a.type`"),
        (shaped(a="string"), "`properties.a`"),
        ({"oneOf": 5}, "`oneOf`"),
        ({"required": "a"}, "`required`"),
        (nested(60), "nested"),
    ],
)
def test_a_broken_schema_says_where(schema, reason):
    with pytest.raises(ValueError, match=reason):
        as_parameters(schema)


def test_only_the_broken_tool_of_a_list_is_withheld(start, provider, shop, serve, caplog):
    listed = shop.source("good", "bad")
    listed["functions"][1]["contentFormat"] = shaped(a={"type": "double"})
    url = serve(Starlette(routes=[Route("/", lambda _: JSONResponse(listed))])).url
    provider.will("Hi.")
    start(sources={"shop": {"functions_url": url}}).chat()
    assert provider.tool_names == ["good"]
    assert "properties.a.type" in caplog.text


def test_a_remote_reference_is_never_fetched(start, provider, shop, serve):
    fetched = []
    url = serve(Starlette(routes=[Route("/s.json", fetched.append)])).url
    provider.will(call("f", {"a": 1}), "Done.")
    start(sources={"shop": shop.source("f", schema=shaped(a={"$ref": f"{url}/s.json"}))}).chat()
    assert provider.requests[0]["tools"][0]["function"]["parameters"] == shaped(a={})
    assert (shop.ran, fetched) == (["f"], [])


def test_arguments_are_checked_against_the_real_schema(start, provider, shop):
    provider.will(call("f", {"kind": "b"}), call("f", {"kind": "b", "b": 1}), "Done.")
    start(sources={"shop": shop.source("f", schema=EITHER)}).chat()
    assert [body["function"]["content"] for body in shop.calls] == [{"kind": "b", "b": 1}]
    assert '"b" is a required property' in provider.results[0]


LONG = "a" * 200_000


@pytest.mark.parametrize(
    ("schema", "arguments", "words"),
    [
        (shaped("a"), {}, '"a" is a required property'),
        (
            shaped(a={"items": shaped(b=NUMBER)}),
            {"a": [{}, {"b": LONG}]},
            "`a[1].b`: the value is not",
        ),
        (shaped(a={"enum": [*"uvwxyz"]}), {"a": LONG}, '["u","v","w","x","y","z"]'),
        (shaped(a={"anyOf": [shaped(b=TEXT), {"type": "null"}]}), {"a": {"b": 1}}, "`a.b`"),
        (shaped(a={}) | {"additionalProperties": False}, {LONG: 1}, "not allowed"),
        (shaped(a={"items": TEXT}), {"a": [1] * 200_000}, "`a[0]`"),
        (shaped(a={"pattern": "^(a+)+$"}), {"a": LONG + "b"}, "^(a+)+$"),
        (shaped(a={"pattern": r"^(?=(a+)+$)(a+)+\1$"}), {"a": "a" * 200 + "b"}, "pattern"),
        (TREE, {"children": [{"children": [{"name": 1}]}]}, "schema"),
        (DOUBLING, {"a": 1}, "schema"),
    ],
    ids=range(10),
)
def test_a_fault_is_told_briefly_with_its_place(schema, arguments, words):
    message = argument_check(schema)(arguments)
    assert words in message
    assert len(message) <= 400


@pytest.mark.parametrize(
    "flaw",
    [
        shaped(a={"$ref": "http://127.0.0.1:1/a.json"}),
        shaped(a={"type": "string", "required": True}),
        shaped(a={"type": "array", "items": [TEXT]}),
        shaped(a={"pattern": "("}),
        {"properties": None},
        {"$schema": "http://127.0.0.1:1/dialect"},
    ],
)
def test_a_flaw_in_a_schema_leaves_the_rest_of_it_checked(flaw):
    check = argument_check(flaw | {"required": ["id"]})
    assert '"id" is a required property' in check({})
    assert check({"id": 1}) is None


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": r"^(?!\.)\w+$"}, "name"),
        ({"pattern": "(?=.*b)a"}, LONG),
        ({"pattern": "("}, "a"),
        ({"format": "uri"}, "example.com"),
        ({"type": "integer"}, 2**80),
        ({"minimum": 0, "exclusiveMinimum": True}, 1),
    ],
    ids=range(6),
)
def test_what_is_right_or_cannot_be_checked_goes_to_the_source(schema, value):
    draft = {"$schema": "http://json-schema.org/draft-07/schema#"}
    assert argument_check(draft | shaped(a=schema))({"a": value}) is None
