"""What the interpreter says to a model: tools, calls and results, all as plain text."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from connectors.json import Json, dumps
from connectors.model import text_of
from connectors.toolset import Call, Catalog

_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
_PLAIN_KEYWORDS = frozenset({"type", "required", "additionalProperties", "title", "$schema"})
_MAX_REMINDED = 20
_CALL = '{"tool": "NAME", "arguments": {...}}'
_NULL = '{"tool": null}'


def without_calls(messages: list[Json]) -> list[Json]:
    """Each call is told with its result, as the user's words.

    Left in the assistant's mouth, the notation would turn up in its answers.
    """
    plain: list[Json] = []
    calls: dict[str, Json] = {}
    for message in messages:
        role, content = message["role"], message.get("content")
        if role == "assistant" and ("tool_calls" in message or "function_call" in message):
            listed = message.get("tool_calls") or ()
            calls = {call["id"]: call.get("custom") or call["function"] for call in listed}
            if text_of(content):
                _join(plain, {"role": role, "content": content})
        elif role in ("tool", "function"):
            call = calls.get(message.get("tool_call_id", ""), message)
            arguments = call.get("arguments") or call.get("input") or "{}"
            label = f"[The tool {call.get('name')} was called with {arguments}. Its result:]\n"
            _join(plain, {"role": "user", "content": _joined(label, content, gap="")})
        else:
            _join(plain, message)
    return plain


def question(
    messages: list[Json], tools: Mapping[str, str], forced: bool, has_results: bool
) -> list[Json]:
    """The conversation, after the tools' descriptions and before the request for a choice."""
    listing = "\n".join(tools.values())
    briefing = (
        f"You have access to these tools:\n{listing}\n\n"
        f"You do not answer yet. You choose the next tool to call, by writing {_CALL}."
    )
    first, *rest = messages or [{"role": "user", "content": ""}]
    if first["role"] in ("system", "developer"):
        asked = [first | {"content": _joined(first.get("content"), briefing)}, *rest]
    else:
        asked = [{"role": "system", "content": briefing}, first, *rest]
    # A small model attends most to what it read last.
    reminder = f"Your tools: {', '.join(tools)}. " if len(tools) <= _MAX_REMINDED else ""
    _join(asked, {"role": "user", "content": f"{reminder}{_request(forced, has_results)}"})
    return asked


def correction(reply: str, fault: str, forced: bool) -> list[Json]:
    return [
        {"role": "assistant", "content": reply.strip() or "(nothing)"},
        {"role": "user", "content": f"{fault} {_request(forced, has_results=False)}"},
    ]


def as_choice(call: Call) -> str:
    return f'{{"tool": {dumps(call.name)}, "arguments": {call.arguments or "{}"}}}'


def _request(forced: bool, has_results: bool) -> str:
    if forced:
        return f"Reply with one JSON object only, to call a tool: {_CALL}"
    if has_results:
        return (
            f"Reply with one JSON object only. If the results above are enough: {_NULL}. "
            f"If another call is needed: {_CALL}"
        )
    return f"Reply with one JSON object only. To call a tool: {_CALL}. If none is needed: {_NULL}"


@lru_cache(64)
def describe_all(catalog: Catalog) -> Mapping[str, str]:
    return {tool.name: describe(tool.as_chat()) for tool in catalog}


def describe(tool: Json) -> str:
    spec = tool[tool["type"]]
    schema = _FREE_TEXT if tool["type"] == "custom" else spec.get("parameters") or {}
    line = f"- {spec['name']}: {spec.get('description') or ''}"
    return f"{line}\n  arguments: {_outline(schema)}"


def _outline(schema: object) -> str:
    """A plain schema is written in the shape of its arguments, or small models would copy it."""
    match schema:
        case {"properties": dict(properties), **rest} if rest.keys() <= _PLAIN_KEYWORDS:
            required = rest.get("required")
            needed = required if isinstance(required, list) else []
            fields = (
                f"{dumps(name)}: {_hint(inner)}{'' if name in needed else ' (optional)'}"
                for name, inner in properties.items()
            )
            return f"{{{', '.join(fields)}}}"
    return dumps(schema)


def _hint(schema: object) -> str:
    match schema:
        case {"type": str(kind), **rest} if rest.keys() <= {"description", "title"}:
            return f"<{kind}: {rest['description']}>" if rest.get("description") else f"<{kind}>"
    return f"<a value of the schema {dumps(schema)}>"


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
