"""From a file, or plain values, to a checked `Config`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from connectors.settings import Settings
from proxy.config.errors import ConfigError, suggestion
from proxy.config.files import read_file
from proxy.config.hosted_references import broken_hosted_references
from proxy.config.references import broken_references
from proxy.config.schema import Config

S = TypeVar("S", bound=BaseModel)

_VARIABLE = re.compile(r"\$\$|\$\{(?:(\w+)(?::-([^}]*))?\})?")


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
        raise ConfigError(dict.fromkeys(map(_explain, error.errors()))) from None


def expand(data: Any) -> Any:
    """Replace `${VAR}`, `${VAR:-default}` and `$$` in every string value."""
    problems: list[tuple[str, str]] = []

    def substitute(match: re.Match[str], place: str) -> str:
        name, default = match.groups()
        if match[0] == "$$":
            return "$"
        if not name:
            problems.append((place, "write `${NAME}` or `${NAME:-default}`, or `$$` for a `$`"))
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


def _explain(error: ErrorDetails) -> tuple[str, str]:
    # Pydantic names the branch of a union in the place, as `literal['']` or `[key]`.
    parts = [str(part) for part in error["loc"] if "[" not in str(part)]
    match error["type"]:
        case "extra_forbidden":
            fix = suggestion(parts[-1], set(_field_names(Settings)) - {parts[-1]})
            message = f"unknown key. {fix if fix.startswith('Did') else 'Remove it.'}"
        case "missing":
            message = "is missing; add it"
        case "string_type":
            message = "expected text; put the value in quotes"
        case "model_type" | "dict_type":
            message = "expected a mapping of keys to values"
        case "list_type":
            message = "expected a list, such as `[a, b]`"
        case _:
            message = error["msg"].removeprefix("Value error, ")
    return ".".join(parts), message


def _field_names(schema: type[BaseModel]) -> Iterator[str]:
    yield from schema.model_fields
    for subclass in schema.__subclasses__():
        yield from _field_names(subclass)
