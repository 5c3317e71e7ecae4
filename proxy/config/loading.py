"""From a file, or plain values, to a checked `Config`."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from connectors.tools.settings import KINDS, SourceSettings
from proxy.config.errors import ConfigError, suggestion
from proxy.config.files import read_file
from proxy.config.hosted_references import broken_hosted_references
from proxy.config.references import broken_references
from proxy.config.schema import Config

S = TypeVar("S", bound=BaseModel)

_VARIABLE = re.compile(r"\$\$|\$\{(?:(\w+)(?::-((?:(?!\$\{)[^}])*))?\})?")


def load_config(path: Path) -> Config:
    data = read_file(path)
    try:
        return build_config(expand(data), path.absolute())
    except ConfigError as error:
        raise ConfigError(error.problems, str(path)) from None


def build_config(data: Any, path: Path | None = None) -> Config:
    """Nothing is expanded here, so values that did not come from the file are safe to pass."""
    if isinstance(data, dict) and data.keys() & {"mcpServers", "servers"}:
        raise ConfigError([("", "this is an mcp.json file; pass it with `--mcp-config`")])
    config = validate(Config, data)
    config._path = path
    if problems := [*broken_references(config), *broken_hosted_references(config)]:
        raise ConfigError(problems)
    return config


def validate(schema: type[S], data: Any) -> S:
    try:
        return schema.model_validate(data)
    except ValidationError as error:
        raise ConfigError(
            dict.fromkeys(_explain(schema, each) for each in error.errors())
        ) from None


def expand(data: Any) -> Any:
    """Replace `${VAR}`, `${VAR:-default}` and `$$` in every string value."""
    problems: list[tuple[str, str]] = []

    def substitute(match: re.Match[str], place: str) -> str:
        name, default = match.groups()
        if match[0] == "$$":
            return "$"
        if not name:
            fix = "write `${NAME}` or `${NAME:-default}`, not nested, or `$$` for a `$`"
            problems.append((place, fix))
        elif default is not None:
            return os.environ.get(name) or default
        elif name not in os.environ:
            fix = f"set it, or give a default as `${{{name}:-default}}`"
            problems.append((place, f"the variable {name} is not set; {fix}"))
        return os.environ.get(name or "", "")

    def walk(value: Any, place: str) -> Any:
        if isinstance(value, dict):
            return {key: walk(item, f"{place}.{key}".lstrip(".")) for key, item in value.items()}
        if isinstance(value, list):
            return [walk(item, f"{place}.{index}") for index, item in enumerate(value)]
        if isinstance(value, str):
            return _VARIABLE.sub(lambda match: substitute(match, place), value)
        return value

    try:
        expanded = walk(data, "")
    except RecursionError:
        raise ConfigError([("", "an alias refers to itself; remove it")]) from None
    if problems:
        raise ConfigError(problems)
    return expanded


def _explain(schema: type[BaseModel], error: ErrorDetails) -> tuple[str, str]:
    # Pydantic names the branch of a union in the place, as `literal['']` or `[key]`.
    parts = [str(part) for part in error["loc"] if "[" not in str(part)]
    match error["type"]:
        case "extra_forbidden" if ":" in parts[-1]:
            parts[-1] = parts[-1].partition(":")[0]  # The rest is its value, and may be a secret.
            message = "put a space after the colon"
        case "extra_forbidden":
            message = f"unknown key. {_instead_of(parts[-1], set(_keys_at(schema, parts[:-1])))}"
        case "missing":
            message = "is missing; add it"
        case "string_type":
            message = "expected text; put the value in quotes"
        case "float_parsing" | "int_parsing":
            message = "expected a number, without a unit"
        case "model_type" | "dict_type":
            message = "expected a mapping of keys to values"
        case "list_type":
            message = "expected a list, such as `[a, b]`"
        case _:
            message = error["msg"].removeprefix("Value error, ")
    return ".".join(parts), message


def _instead_of(key: str, known: set[str]) -> str:
    if key in known or key in map(to_camel, known):
        return "It is for another kind of source; remove it."
    return suggestion(key, known)


def _keys_at(annotation: Any, path: Sequence[str]) -> Iterator[str]:
    """The keys that may stand at a place. For a source, those of every kind."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for model in KINDS.values() if annotation is SourceSettings else [annotation]:
            if not path:
                yield from model.model_fields
            elif field := model.model_fields.get(path[0]):
                yield from _keys_at(field.annotation, path[1:])
    else:
        inside = path[1:] if get_origin(annotation) in (dict, list) else path
        for held in get_args(annotation):
            yield from _keys_at(held, inside)
