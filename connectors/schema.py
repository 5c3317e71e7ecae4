"""A tool's input schema: the form that providers accept, and checking arguments against it."""

from collections.abc import Callable
from typing import Any

from connectors.json import Json

#: Says what is wrong with some arguments, or None.
ArgumentCheck = Callable[[Json], str | None]


def as_parameters(schema: object) -> Json:
    """A copy that is one object schema. Raises `ValueError` for a schema that is broken."""
    if not isinstance(schema, dict):
        raise ValueError("its input schema is not a JSON object")
    return {"type": "object", "properties": {}, **schema}


def argument_check(schema: Json) -> ArgumentCheck:
    import jsonschema_rs

    try:
        validator = jsonschema_rs.validator_for(schema, offline=True)
    except ValueError:
        return lambda _: None  # Real servers have schemas that no validator takes; they check.

    def check(arguments: Json) -> str | None:
        error = next(validator.iter_errors(arguments), None)
        return error.message if error else None

    return check


def without_keywords(schema: Any, dropped: frozenset[str]) -> Any:
    return schema
