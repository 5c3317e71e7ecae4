"""What the interpreter says to a model: tools, calls and results, all as plain text."""

import json
from collections.abc import Mapping
from functools import lru_cache
from itertools import starmap
from typing import Any

from connectors.json import Json, dumps
from connectors.model import text_of
from connectors.toolset import Catalog

_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
_CALL = '{"tool": "NAME", "arguments": {...}}'
_NULL = '{"tool": null}'


def request(messages: list[Json], forced: bool) -> str:
    """The sentence that asks for a choice."""
    if forced:
        return f"Reply with one JSON object only, to call a tool: {_CALL}"
    if messages[-1]["role"] == "tool":
        return (
            f"Reply with one JSON object only. If the results above are enough: {_NULL}. "
            f"If another call is needed: {_CALL}"
        )
    return f"Reply with one JSON object only. To call a tool: {_CALL}. If none is needed: {_NULL}"


def for_choice(messages: list[Json], tools: Mapping[str, str], request: str) -> list[Json]:
    """The conversation, after the tools' descriptions and before the request."""
    listing = "\n".join(tools.values())
    briefing = (
        f"You have access to these tools:\n<tools>\n{listing}\n</tools>\n\n"
        f"You do not answer yet. You choose the next tool to call, by writing {_CALL}."
    )
    first, *rest = _without_calls(messages, choosing=True) or [{"role": "user", "content": ""}]
    if first["role"] in ("system", "developer"):
        asked = [first | {"content": _joined(first.get("content"), briefing)}, *rest]
    else:
        asked = [{"role": "system", "content": briefing}, first, *rest]
    _join(asked, {"role": "user", "content": request})
    return asked


def for_answer(messages: list[Json]) -> list[Json]:
    plain = _without_calls(messages, choosing=False)
    if messages[-1]["role"] == "tool":
        # A small model that is left with a bare result tends to copy it out.
        _join(plain, {"role": "user", "content": "Now answer me, using the results above."})
    return plain


def correction(reply: str, fault: str, request: str) -> list[Json]:
    return [
        {"role": "assistant", "content": reply.strip() or "(nothing)"},
        {"role": "user", "content": f"{fault} {request}"},
    ]


def as_choice(name: str, arguments: str) -> str:
    return f'{{"tool": {dumps(name)}, "arguments": {arguments or "{}"}}}'


@lru_cache(64)
def describe_all(catalog: Catalog) -> Mapping[str, str]:
    return {tool.name: describe(tool.as_chat()) for tool in catalog}


def describe(tool: Json) -> str:
    spec = tool[tool["type"]]
    schema = _FREE_TEXT if tool["type"] == "custom" else spec.get("parameters") or {}
    description = spec.get("description") or ""
    function = {"name": spec["name"], "description": description, "parameters": schema}
    # Many chat templates list tools in just this form, spaces included, so models know it.
    return json.dumps({"type": "function", "function": function}, ensure_ascii=False)


def _without_calls(messages: list[Json], *, choosing: bool) -> list[Json]:
    """For a choice, earlier calls are the model's own choices, so that it sees what it has done.

    For an answer they are told with their results, or their notation would turn up in it.
    """
    plain: list[Json] = []
    calls: dict[str, tuple[str, str]] = {}
    for message in messages:
        role, content = message["role"], message.get("content")
        if role == "assistant" and ("tool_calls" in message or "function_call" in message):
            listed = message.get("tool_calls") or ()
            calls = {call["id"]: _name_and_arguments(call) for call in listed}
            if choosing:
                content = _joined(content, "\n".join(starmap(as_choice, calls.values())))
            if text_of(content):
                _join(plain, {"role": role, "content": content})
        elif role in ("tool", "function"):
            made = calls.get(message.get("tool_call_id", ""))
            name, arguments = made or (message.get("name"), "{}")
            told = "was called" if choosing else f"was called with {arguments}"
            label = f"[The tool {name} {told}. Its result:]\n"
            _join(plain, {"role": "user", "content": _joined(label, content, gap="")})
        else:
            _join(plain, message)
    return plain


def _name_and_arguments(call: Json) -> tuple[str, str]:
    if custom := call.get("custom"):
        return custom["name"], dumps({"input": custom.get("input")})
    return call["function"]["name"], call["function"].get("arguments") or "{}"


def _join(messages: list[Json], message: Json) -> None:
    """The chat templates of many small models insist that user and assistant take turns."""
    last = messages[-1] if messages else {}
    if last.get("role") == message["role"] and last.get("name") == message.get("name"):
        messages[-1] = message | {"content": _joined(last.get("content"), message.get("content"))}
    else:
        messages.append(message)


def _joined(first: Any, second: Any, gap: str = "\n\n") -> str | list[Json]:
    if isinstance(first, list) or isinstance(second, list):
        return [*_parts(first), *_parts(second)]
    return gap.join(filter(None, (first, second)))


def _parts(content: str | list[Json] | None) -> list[Json]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []
