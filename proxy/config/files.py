"""Reads a YAML or JSON file into plain values, without guessing."""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from proxy.config.errors import ConfigError


class _Loader(yaml.SafeLoader):
    """Only JSON's spellings are numbers and booleans, so `no`, `0123` and `12:30` stay text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                problem = f"`{name}` is given twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(name)
        return node


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"0|-?[1-9][0-9]*",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+([eE][-+]?[0-9]+)?|[eE][-+][0-9]+)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def read_file(path: Path, *, as_json: bool = False) -> Any:
    """Raises `ConfigError`, which never quotes the file: the line may hold a secret."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        if as_json or path.suffix.lower() in (".json", ".jsonc"):
            import json5

            return json5.loads(text, allow_duplicate_keys=False)
        return yaml.load(text, _Loader)
    except OSError as error:
        problem = ("", f"cannot be read: {error.strerror}")
    except UnicodeDecodeError:
        problem = ("", "is not UTF-8 text; save it as UTF-8")
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        problem = (place, f"{error.problem}{_hint(error.problem or '', error.context or '')}")
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        problem = ("", str(error).partition("\n")[0].replace("<string>:", "line "))
    raise ConfigError([problem], str(path))


def _hint(problem: str, context: str) -> str:
    if "'\\t'" in problem:
        return ". Indent with spaces, not tabs."
    if "'@'" in problem or "alias" in problem + context or "got '{'" in problem:
        return ". Put the value in quotes."
    return ""
