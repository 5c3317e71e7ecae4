"""Moves through a schema, telling its keywords from names and values that only look like them."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from connectors.json import Json, encode

DEFINITIONS = ("$defs", "definitions")
_HOLD_NAMED_SCHEMAS = frozenset(
    ("properties", "patternProperties", "dependentSchemas", "dependencies", *DEFINITIONS)
)
_HOLD_SCHEMAS = frozenset(
    {"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
    | {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema"}
)
_MAX_INLINED_DEPTH = 32


def rewrite(schema: Any, change: Callable[[Json], Json]) -> Any:
    """A copy in which every schema, innermost first, has been through `change`."""
    if not isinstance(schema, dict):
        return schema
    return change(_with_children(schema, lambda child: rewrite(child, change)))


def resolve(root: Json, reference: object) -> Any:
    """What a `$ref` points to within its own schema, or None. Nothing is ever fetched."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    target: Any = root
    try:
        for step in unquote(reference).split("/")[1:]:
            name = step.replace("~1", "/").replace("~0", "~")
            target = target[int(name) if isinstance(target, list) else name]
    except (LookupError, TypeError, ValueError):
        return None
    return target if isinstance(target, dict | bool) else None


def inline_references(root: Json) -> Json:
    """A copy without `$ref`. Where that would never end, or grow vast, only the type is kept."""
    room = 20 * len(encode(root))

    def inline(schema: Any, followed: tuple[str, ...], depth: int) -> Any:
        nonlocal room
        if not isinstance(schema, dict):
            return schema
        own = {name: value for name, value in schema.items() if name not in ("$ref", *DEFINITIONS)}
        own = _with_children(own, lambda child: inline(child, followed, depth + 1))
        target = resolve(root, reference := schema.get("$ref", ""))
        if not isinstance(target, dict):
            return own
        if room > 0 and depth < _MAX_INLINED_DEPTH and reference not in followed:
            room -= len(encode(target))
            return inline(target, (*followed, reference), depth + 1) | own
        kind = target.get("type")
        return ({"type": kind} if kind else {}) | ({"items": {}} if kind == "array" else {}) | own

    inlined: Json = inline(root, ("#",), 0)
    return inlined


def _with_children(schema: Json, change: Callable[[Any], Any]) -> Json:
    copy = dict(schema)
    for keyword, held in schema.items():
        if keyword in _HOLD_NAMED_SCHEMAS and isinstance(held, dict):
            copy[keyword] = {name: change(child) for name, child in held.items()}
        elif keyword in _HOLD_SCHEMAS:
            copy[keyword] = list(map(change, held)) if isinstance(held, list) else change(held)
    return copy
