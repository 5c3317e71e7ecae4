"""Makes a tool's input schema one that providers accept, since one bad tool fails a whole step."""

from typing import Any

from connectors.json import Json, deeper_than, encode
from connectors.schema.walk import inline_references, resolve, rewrite

_MAX_DEPTH = 100
_COMBINED = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_THE_TOP = frozenset((*_COMBINED, "not", "enum", "const", "if", "then", "else"))


def as_parameters(schema: object) -> Json:
    """A copy that is one object schema. Raises `ValueError` for a schema that is broken."""
    if not isinstance(schema, dict):
        raise ValueError("its input schema is not a JSON object")
    if deeper_than(schema, _MAX_DEPTH):
        raise ValueError(f"its input schema is nested more than {_MAX_DEPTH} deep")
    repaired = rewrite(schema, _repaired)
    parameters: Json = rewrite(repaired, lambda part: _without_dead_reference(part, repaired))
    _require_valid(parameters)
    if "$ref" in parameters or not _REFUSED_AT_THE_TOP.isdisjoint(parameters):
        parameters = _as_one_object(inline_references(parameters))
    if "object" not in _types(parameters, "object"):
        raise ValueError("its input schema must have `type: object`")
    return parameters | {"type": "object", "properties": parameters.get("properties", {})}


def _as_one_object(schema: Json) -> Json:
    """Takes all that any branch takes. Arguments are still checked against the real schema."""
    properties = dict(schema.get("properties", {}))
    required = list(schema.get("required", ()))
    for keyword in _COMBINED:
        branches = [
            _as_one_object(branch)
            for branch in schema.get(keyword, ())
            if isinstance(branch, dict) and "object" in _types(branch, "object")
        ]
        forms: dict[str, dict[bytes, Any]] = {}
        for branch in branches:
            for name, form in branch["properties"].items():
                forms.setdefault(name, {})[encode(form)] = form
        for name, distinct in forms.items():
            first, *others = distinct.values()
            properties.setdefault(name, {"anyOf": [first, *others]} if others else first)
        demands = [branch.get("required", []) for branch in branches]
        if keyword != "allOf" and demands:
            shared = set(demands[0]).intersection(*demands)
            demands = [[name for name in demands[0] if name in shared]]
        required += [name for names in demands for name in names]
    merged = {name: value for name, value in schema.items() if name not in _REFUSED_AT_THE_TOP}
    merged["properties"] = properties
    return merged | {"required": list(dict.fromkeys(required))} if required else merged


def _without_dead_reference(schema: Json, root: Json) -> Json:
    if "$ref" in schema and resolve(root, schema["$ref"]) is None:
        del schema["$ref"]
    return schema


def _repaired(given: Json) -> Json:
    """Mends what generators and older drafts write, where the meaning is plain."""
    schema = {k: v for k, v in given.items() if v is not None or k in ("default", "const")}
    if str(schema.get("$id")).startswith("#"):
        del schema["$id"]
    if any(draft in str(schema.get("$schema")) for draft in ("draft-03", "draft-04")):
        del schema["$schema"]
    if schema.get("properties") == []:
        schema["properties"] = {}
    if isinstance(required := schema.get("required"), bool):
        del schema["required"]
    elif isinstance(required, list) and all(isinstance(name, str) for name in required):
        schema["required"] = list(dict.fromkeys(required))
    if not isinstance(schema.get("examples", []), list):
        schema["examples"] = [schema["examples"]]
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    if isinstance(schema.get("items"), list) and (places := schema.pop("items")):
        schema["prefixItems"] = places
    if "array" in _types(schema):
        schema.setdefault("items", {})
    return schema


def _types(schema: Json, default: str | None = None) -> list[Any]:
    kind = schema.get("type", default)
    return kind if isinstance(kind, list) else [kind]


def _require_valid(schema: Json) -> None:
    import jsonschema_rs

    try:
        # Providers judge by the latest draft, whichever one a schema names.
        jsonschema_rs.meta.validate({k: v for k, v in schema.items() if k != "$schema"})
    except jsonschema_rs.ValidationError as error:
        place = ".".join(map(str, error.instance_path))
        raise ValueError(f"its input schema is not valid JSON Schema at `{place[:200]}`") from None
