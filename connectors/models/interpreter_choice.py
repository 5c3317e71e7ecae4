"""Finds a model's choice of tool in what it wrote."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from connectors.json import Json, decode

_MAX_OBJECTS = 100
_NO_TOOL = ("", "null", "none")
_OBJECT_START = re.compile(r'\{\s*+["}]')
# Some templates open the block themselves, so that the reply holds only its end.
_THOUGHTS = re.compile(r"\s*+<think>.*?</think>|.*?^</think>", re.S | re.M)
_ACTION = re.compile(
    r"^[ \t*]*+Action[ *]*+:[ \t*`\"']*+([\w.-]+)[ \t*`\"',]*+(?=\r?$|Action[ _]Input)", re.I | re.M
)
_ACTION_INPUT = re.compile(r"\s*+\**+Action[ _]Input[ *]*+:[\s*`]*+(?:json\s*+)?", re.I)
_FINAL_ANSWER = re.compile(r"^[ \t*]*+(?:Action[ *]*+:[ *]*+)?Final Answer", re.I | re.M)
# Unlike the strict parser, this one takes line breaks inside strings, and says where it stopped.
_LENIENT = json.JSONDecoder(strict=False)


@dataclass(frozen=True, slots=True)
class Choice:
    tool: str
    arguments: Json


def read_choice(text: str) -> Choice | None:
    """None is the choice of no tool. Raises `ValueError`, with a message for the model."""
    if thoughts := _THOUGHTS.match(text):
        text = text[thoughts.end() :]
    if action := _ACTION.search(text):
        return _from_action(action[1], text[action.end() :])
    choices = [_from_object(found) for _, found in _objects(text) if _is_choice(found)]
    if choices or _FINAL_ANSWER.search(text) or text.strip().lower() in _NO_TOOL[1:]:
        # A model may go on to imagine the result and its next choice, so the first call counts.
        return next(filter(None, choices), None)
    raise ValueError("That is not a choice that can be read.")


def _from_action(tool: str, rest: str) -> Choice | None:
    label = _ACTION_INPUT.search(rest[:200])
    given = rest[label.end() :] if label else ""
    if tool.lower() in _NO_TOOL or given.partition("\n")[0].strip().lower() in _NO_TOOL:
        return _choice(tool, None)
    start, arguments = next(_objects(given), (1, None))
    if start:
        raise ValueError("The input must be one JSON object.")
    return _choice(tool, arguments)


def _is_choice(found: Json) -> bool:
    has_arguments = "arguments" in found or "parameters" in found
    return "tool" in found or "action" in found or ("name" in found and has_arguments)


def _from_object(found: Json) -> Choice | None:
    rest = dict(found)
    tool = rest.pop(next(key for key in ("tool", "action", "name") if key in rest))
    keys = [key for key in ("arguments", "parameters", "args", "action_input") if key in rest]
    return None if tool == "Final Answer" else _choice(tool, rest[keys[0]] if keys else rest)


def _choice(tool: Any, arguments: Any) -> Choice | None:
    if tool is None or str(tool).lower() in _NO_TOOL:
        return None
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = decode(arguments.strip() or "{}")
    if not isinstance(tool, str) or not isinstance(arguments, dict | None):
        raise ValueError("`tool` must be a name, and `arguments` an object.")
    return Choice(tool.strip(), arguments or {})


def _objects(text: str) -> Iterator[tuple[int, Json]]:
    """The outermost JSON objects, each with its place."""
    place = 0
    for _ in range(_MAX_OBJECTS):
        if not (start := _OBJECT_START.search(text, place)):
            return
        try:
            found, place = _LENIENT.raw_decode(text, start.start())
            # The round trip refuses NaN and mends half an emoji, as everywhere else.
            yield start.start(), decode(json.dumps(found))
        except json.JSONDecodeError as error:
            place = max(error.pos, start.end())
        except (ValueError, RecursionError):
            return
