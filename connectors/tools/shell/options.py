"""A tool's input schema as command-line options: reading them, and explaining them."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from connectors.json import Json, decode, dumps
from connectors.toolset import Tool

_TYPE_NAMES = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
    type(None): "null",
}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_NUMBER = re.compile(r"[-+]?(\d{1,200}(\.\d*)?|\.\d+)([eE][-+]?\d\d?)?", re.ASCII)


class UsageError(Exception):
    """The message says how to call the command instead."""


@dataclass(frozen=True, slots=True)
class Shape:
    """What one value may be: a schema's alternatives, with their references followed."""

    branches: Sequence[Json]
    root: Json

    @classmethod
    def of(cls, schemas: Sequence[object], root: Json) -> "Shape":
        branches, pending = list[Json](), deque(schemas)
        while pending:
            schema = pending.popleft()
            if isinstance(schema, dict) and not any(schema is seen for seen in branches):
                branches.append(schema)
                pending.append(_follow(schema.get("$ref"), root))
                for keyword in ("anyOf", "oneOf", "allOf"):
                    pending.extend(_listed(schema.get(keyword)))
        return cls(branches, root)

    def _all(self, keyword: str) -> list[Any]:
        return [value for branch in self.branches for value in _listed(branch.get(keyword))]

    @property
    def choices(self) -> list[Any]:
        return self._all("enum") + [each["const"] for each in self.branches if "const" in each]

    @property
    def types(self) -> list[str]:
        named = [name for name in self._all("type") if isinstance(name, str)]
        return list(dict.fromkeys(named or [_TYPE_NAMES[type(each)] for each in self.choices]))

    @property
    def items(self) -> "Shape":
        return Shape.of(self._all("prefixItems") + self._all("items"), self.root)

    @property
    def is_list(self) -> bool:
        return "array" in self.types

    def read(self, text: str) -> Any:
        """Text that fits no type is passed on as it is, for the schema check to refuse."""
        types, choices = self.types, self.choices
        if text in choices:
            return text
        with suppress(ValueError):
            value = decode(text)
            kind = _TYPE_NAMES[type(value)]
            fits = not types or kind in types or (kind == "integer" and "number" in types)
            if fits and kind != "string":
                # Where text is allowed, `null` and `1.10` are more likely text.
                if "string" not in types or kind in ("array", "object") or value in choices:
                    return value
                if value is not None and dumps(value) == text:
                    return value
        if "string" in types:
            return text
        if ("integer" in types or "number" in types) and _NUMBER.fullmatch(text):
            return int(text) if text.lstrip("+-").isdigit() else float(text)
        if "boolean" in types and text.lower() in _BOOLEANS:
            return _BOOLEANS[text.lower()]
        return text

    def read_all(self, texts: Sequence[str]) -> Any:
        """A list is given as JSON, or item by item."""
        if len(texts) == 1:
            whole = self.read(texts[0])
            if not self.is_list or not isinstance(whole, str) or "string" in self.types:
                return whole
        items = self.items
        return [items.read(text) for text in texts]


def parse(tool: Tool, argv: Sequence[str], stdin: str | None) -> Json:
    """The arguments that a command line stands for. Raises `UsageError`."""
    shapes, words = _shapes(tool), deque(argv)
    whole: Json = {}
    given: dict[str, list[str]] = {}
    while words:
        word = words.popleft()
        if not word.startswith("--"):
            whole |= _whole_object(word, stdin)
            continue
        option, has_value, value = word[2:].partition("=")
        if option == "json" and "json" not in shapes:
            whole |= _whole_object(value if has_value else _value(word, words), stdin)
            continue
        name = _property(option, shapes)
        negated = _property(option.removeprefix("no-"), shapes)
        if name is None and negated and "boolean" in shapes[negated].types and not has_value:
            name, has_value, value = negated, "=", "false"
        if name is None:
            if shapes and not tool.parameters.get("additionalProperties"):
                raise UsageError(f"there is no option `--{option:.100}`")
            name = option
        shape = shapes.get(name) or Shape.of([tool.parameters.get("additionalProperties")], {})
        values = given.setdefault(name, [])
        if has_value:
            values.append(value)
        elif "boolean" in shape.types and not _value_follows(words):
            values.append("true")
        else:
            values.append(_value(word, words))
            while shape.is_list and _value_follows(words):
                values.append(words.popleft())
        if len(values) > 1 and shape.types and not shape.is_list:
            raise UsageError(f"`--{name}` takes one value, and was given twice")
        whole[name] = shape
    return {
        name: value.read_all(given[name]) if isinstance(value, Shape) else value
        for name, value in whole.items()
    }


def asks_for_help(tool: Tool, argv: Sequence[str]) -> bool:
    has_such_option = "help" in (tool.parameters.get("properties") or ())
    return argv in (["-h"], ["--help"]) or ("--help" in argv and not has_such_option)


def help_text(tool: Tool, command: str) -> str:
    shapes, required = _shapes(tool), _listed(tool.parameters.get("required"))
    lines = [f"Usage: {command} [OPTIONS]", "", "Options:"]
    # What is needed comes first, since the end of a long text is cut.
    for name in sorted(shapes, key=lambda name: name not in required):
        lines += _explain(name, shapes[name], name in required)
    whole = "JSON" if "json" in shapes else "--json JSON"
    lines.append(f"  {whole}  all arguments as one object; `-` reads it from standard input")
    return "\n".join([*lines, "", tool.description.strip(), ""])


def _explain(name: str, shape: Shape, required: bool) -> Iterator[str]:
    notes = ["required"] if required else []
    notes += [f"default {dumps(b['default'])}" for b in shape.branches[:1] if "default" in b]
    if shape.is_list:
        notes.append("several values, or a JSON array")
    yield f"  --{name} {_placeholder(shape)}" + (f"  ({'; '.join(notes)})" if notes else "")
    if description := next((b["description"] for b in shape.branches if b.get("description")), ""):
        yield f"      {' '.join(str(description).split())}"
    if fields := _outline(shape.items if shape.is_list else shape, depth=3):
        yield f"      JSON: {fields}"


def _placeholder(shape: Shape) -> str:
    shown = shape.items if shape.is_list else shape
    names = [each if isinstance(each, str) else dumps(each) for each in shown.choices]
    names = names or [name.upper() for name in shown.types if name != "null"]
    return ("|".join(names) or "VALUE") + "..." * shape.is_list


def _outline(shape: Shape, depth: int) -> str:
    """An object's fields in one line. `?` marks those that may be left out."""
    fields = []
    for branch in shape.branches if depth else ():
        for name, inner in _properties(branch, shape.root).items():
            nested = _outline(inner.items if inner.is_list else inner, depth - 1)
            value = nested or _placeholder(inner).removesuffix("...")
            mark = "" if name in _listed(branch.get("required")) else "?"
            fields.append(f'"{name}"{mark}: {f"[{value}]" if inner.is_list else value}')
    return f"{{{', '.join(dict.fromkeys(fields))}}}" if fields else ""


def _shapes(tool: Tool) -> dict[str, Shape]:
    return _properties(tool.parameters, tool.parameters)


def _properties(schema: Json, root: Json) -> dict[str, Shape]:
    properties = schema.get("properties")
    pairs = properties.items() if isinstance(properties, dict) else ()
    return {name: Shape.of([inner], root) for name, inner in pairs}


def _property(option: str, shapes: dict[str, Shape]) -> str | None:
    """`--page-size` also finds `page_size` and `pageSize`."""
    if option in shapes:
        return option
    alike = [name for name in shapes if _folded(name) == _folded(option)]
    return alike[0] if len(alike) == 1 else None


def _folded(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


def _value_follows(words: deque[str]) -> bool:
    return bool(words) and not words[0].startswith("--")


def _value(option: str, words: deque[str]) -> str:
    if not words or re.fullmatch(r"--[A-Za-z][\w-]*", words[0]):
        raise UsageError(f"`{option}` needs a value (write `{option}=--x` for one like an option)")
    return words.popleft()


def _whole_object(text: str, stdin: str | None) -> Json:
    with suppress(ValueError):
        if isinstance(value := decode(stdin or "" if text == "-" else text), dict):
            return value
    raise UsageError(f"`{text:.100}` is neither an `--option value` nor a JSON object")


def _follow(reference: object, root: Json) -> object:
    if not (isinstance(reference, str) and reference.startswith("#")):
        return None
    target: Any = root
    for part in reference.split("/")[1:]:
        target = dict(enumerate(target)) if isinstance(target, list) else target
        key = part.replace("~1", "/").replace("~0", "~")
        found = (v for k, v in target.items() if str(k) == key) if isinstance(target, dict) else ()
        target = next(iter(found), None)
    return target


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
