"""Reads a YAML or JSON file into plain values, without guessing."""

import json
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import yaml

from connectors.json import without_lone_surrogates
from proxy.config.errors import ConfigError

# Editors allow comments and trailing commas. A JSON5 parser would take them too, but it reads
# the path "C:\Programs" as "C:Programs" instead of refusing it.
_COMMENT = r"//[^\n]*+|/\*(?s:.*?)\*/"
_NOT_JSON = re.compile(rf'("(?:[^"\\]|\\.)*+")|{_COMMENT}|,(?=(?:\s|{_COMMENT})*+[\]}}])')
# Pasted from a web page. In an indent or around a colon, it would be read as part of a name.
_NO_BREAK_SPACE = re.compile(r'^[ -]*\xa0|^[ -]*[\w"-]+:\xa0', re.MULTILINE)
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Gives only what JSON can hold, and guesses nothing: `no`, `0123` and `12:30` stay text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if getattr(event, "tag", None) not in (None, f"{_TAG}str"):
            problem = "`!` starts a YAML tag. Put the value in quotes."
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
        return super().compose_node(parent, index)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value).strip()) in seen:
                problem = f"`{name}` is given twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(name)
            if name != "<<":
                key.tag = f"{_TAG}str"  # As in JSON: a property may be named `1` or `null`.
        return node

    def construct_scalar(self, node: Any) -> str:
        """An emoji pasted from JSON is two escapes, which PyYAML leaves apart."""
        text = str(super().construct_scalar(node))
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"0|-?[1-9][0-9]*",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+([eE][-+]?[0-9]+)?|[eE][-+][0-9]+)|-?\.[0-9]+",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"{_TAG}{_tag}", re.compile(f"(?:{_pattern})$"), None)


def read_file(path: Path, *, as_json: bool = False) -> Any:
    """Raises `ConfigError`, which never quotes the file: the line may hold a secret."""
    try:
        data = _parse(path.read_bytes(), as_json or path.suffix.lower() in (".json", ".jsonc"))
        if data is None:
            raise ValueError("is empty")
        return data
    except OSError as error:
        problem = ("", f"cannot be read: {error.strerror}")
    except UnicodeError:
        problem = ("", "is not UTF-8 text; save it as UTF-8")
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        said = re.sub(r"(alias|handle) ['\"].*", r"\1", error.problem or "")
        place = f"line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        problem = (place, said.removeprefix("but ") + _hint(said, error.context or ""))
    except json.JSONDecodeError as error:
        problem = (f"line {error.lineno}, column {error.colno}", error.msg + _hint(error.msg, ""))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        problem = ("", str(error).partition("\n")[0])
    raise ConfigError([problem], str(path))


def _parse(data: bytes, is_json: bool) -> Any:
    if b"\0" in data:
        raise UnicodeError  # UTF-16 without its mark would pass for UTF-8.
    text = data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    if spaced := _NO_BREAK_SPACE.search(text):
        line = text.count("\n", 0, spaced.end()) + 1
        raise ValueError(f"line {line}: has a no-break space; type an ordinary one")
    if not text.strip():
        return None
    if is_json:
        return _parse_json(text)
    if text.lstrip().startswith("{"):
        with suppress(json.JSONDecodeError):  # YAML would refuse JSON's tabs, and misread `1e3`.
            return _parse_json(text)
    return yaml.load(text, _Loader)


def _parse_json(text: str) -> Any:
    strict = without_lone_surrogates(_NOT_JSON.sub(_blank, text).encode())
    return json.loads(strict, object_pairs_hook=_without_repeats)


def _blank(match: re.Match[str]) -> str:
    """Strings stay; the rest becomes spaces, so that lines and columns stay right."""
    return match[1] or re.sub(r".", " ", match[0])


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for name, count in Counter(name.strip() for name, _ in pairs).items():
        if count > 1:
            raise ValueError(f"`{name}` is given twice; keep one")
    return dict(pairs)


def _hint(problem: str, context: str) -> str:
    if "escape" in problem:
        return ". Write each backslash twice."
    if "another document" in problem:
        return ". Remove this `---`."
    if "'\\t'" in problem:
        return ". Indent with spaces, not tabs."
    if "'@'" in problem or "alias" in problem + context or "got '{'" in problem:
        return ". Put the value in quotes."
    return ""
