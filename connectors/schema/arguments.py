"""Checks a call's arguments, and says what is wrong in words that a model can act on."""

import math
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from connectors.json import Json, dumps
from connectors.schema.parameters import as_parameters
from connectors.schema.walk import inline_references

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

#: Says what is wrong with some arguments, or None.
ArgumentCheck = Callable[[Json], str | None]

_MAX_MESSAGE_CHARS = 400
_MAX_BACKTRACKED_CHARS = 256


def argument_check(schema: Json) -> ArgumentCheck:
    import jsonschema_rs

    try:
        validator = _validator(schema)
    except ValueError:
        # Real servers have schemas that no validator takes. What the model is shown still holds.
        try:
            schema = {k: v for k, v in as_parameters(schema).items() if k != "$schema"}
            validator = _validator(schema)
        except ValueError:
            return lambda _: None

    # Explaining follows every branch, which through references can take exponential time.
    explainer = cache(lambda: _validator(inline_references(schema)))

    def check(arguments: Json) -> str | None:
        if validator.is_valid(arguments):
            return None
        try:
            explainer().validate(arguments)
        except jsonschema_rs.ValidationError as error:
            return _explain(error)[:_MAX_MESSAGE_CHARS]
        except ValueError:
            pass
        return "the arguments do not match the tool's schema"

    return check


def _validator(schema: Json) -> "Validator":
    import jsonschema_rs

    return jsonschema_rs.validator_for(
        schema,
        offline=True,
        validate_formats=False,  # Servers differ on what a `uri` or a `date-time` is.
        mask="the value",
        pattern_options=jsonschema_rs.RegexOptions(),
        keywords={"pattern": _Pattern},
    )


class _Pattern:
    """Matches in linear time. A pattern that needs backtracking is tried on short text only."""

    def __init__(self, parent_schema: Json, value: Any, schema_path: list[str | int]) -> None:
        from jsonschema_rs import FancyRegexOptions, RegexOptions, validator_for

        self._pattern = value
        self._max_chars = math.inf
        try:
            self._matcher = validator_for({"pattern": value}, pattern_options=RegexOptions())
        except ValueError:
            limited = FancyRegexOptions(backtrack_limit=10_000)
            self._max_chars = _MAX_BACKTRACKED_CHARS
            try:
                self._matcher = validator_for({"pattern": value}, pattern_options=limited)
            except ValueError:  # It is in the dialect of the server's own language.
                self._matcher = validator_for(True)

    def validate(self, instance: Any) -> None:
        is_tried = isinstance(instance, str) and len(instance) <= self._max_chars
        if is_tried and not self._matcher.is_valid(instance):
            raise ValueError(f"the value does not match the pattern {self._pattern}")


def _explain(error: "ValidationError") -> str:
    from jsonschema_rs import ValidationErrorKind as Kind

    what = error.message
    match error.kind:
        case Kind.AnyOf(branches) | Kind.OneOfNotValid(branches):
            # The branches that got furthest are those that the model meant.
            faults = [branch[0] for branch in branches if branch]
            furthest = max((len(fault.instance_path) for fault in faults), default=0)
            meant = [fault for fault in faults if len(fault.instance_path) == furthest]
            return ", or ".join(dict.fromkeys(map(_explain, meant[:4]))) or what
        case Kind.Enum(options):
            what = f"the value is not one of {dumps(options)}"
    place = "".join(f"[{s}]" if isinstance(s, int) else f".{s[:60]}" for s in error.instance_path)
    return f"`{place.removeprefix('.')}`: {what}" if place else what
