"""Reads a Messages request into chat form. Fields that it does not know pass through."""

import re
from typing import Any

from connectors.json import Json
from connectors.model import Native
from connectors.models.anthropic import forms
from connectors.models.anthropic.forms import API, BETA_HEADER
from connectors.models.crossing import malformed
from connectors.verbatim import Verbatim
from proxy.api.exchange import Exchange
from proxy.api.messages.history import read_history
from proxy.api.translation import open_translated, refuse_chat_fields, take
from proxy.core.turn import Turn

#: Chat fields → this API's, for errors.
FIELD_NAMES = {
    "stop": "stop_sequences",
    "response_format": "output_config.format",
    "reasoning_effort": "thinking",
    "parallel_tool_calls": "tool_choice.disable_parallel_tool_use",
    "user": "metadata.user_id",
}
_ANTHROPIC_ONLY = frozenset(
    ("container", "context_management", "compaction", "mcp_servers", "inference_geo", "speed")
) | {"diagnostics", "fallbacks", "output_format", "resumption", "thread"}
_CHAT_CHOICES = {choice: chat for chat, choice in forms.CHOICES.items()}
#: The largest thinking budget that each effort stands for.
_EFFORTS = ((4096, "low"), (16384, "medium"))


async def open_message(exchange: Exchange) -> Turn:
    fields = {name: value for name, value in (await exchange.json()).items() if value is not None}
    refuse_chat_fields(fields, "n")
    native = Native(API)
    betas = exchange.headers.get(BETA_HEADER)
    if betas and not exchange.key.is_public:
        native.headers[BETA_HEADER] = ",".join(re.findall(r"[A-Za-z0-9_.-]+", betas))
    system, given = fields.pop("system", None), fields.get("messages", [])
    fields["messages"] = read_history(system, given, native.needs)
    if tools := take(fields, "tools", list):
        fields["tools"] = [_tool(tool, index, native) for index, tool in enumerate(tools)]
    if choice := take(fields, "tool_choice", dict):
        fields |= _choice(choice)
    if stop := take(fields, "stop_sequences", list):
        fields["stop"] = stop
    if fields.get("service_tier") == "standard_only":
        fields["service_tier"] = "default"
    if marker := take(fields, "cache_control", dict):
        native.fields["cache_control"] = marker
    _read_thinking_and_output(fields, native)
    for name in sorted(_ANTHROPIC_ONLY.intersection(fields)):
        native.fields[name] = value = fields.pop(name)
        if not _asks_nothing(name, value):
            native.needs.append(name)
    turn = await open_translated(exchange, "messages", fields, native)
    turn.loop.verbatim = Verbatim(exchange.body, given)
    return turn


def _tool(tool: Any, index: int, native: Native) -> Json:
    """Anthropic's own tools have names too, so they get the same checks and the same calls."""
    where = f"tools[{index}]"
    if type(tool) is not dict:
        raise malformed(where, "an object")
    if (kind := tool.get("type")) not in (None, "custom"):
        if type(kind) is not str or kind == "function":
            raise malformed(where, "a tool in Anthropic's form, with `name` and `input_schema`")
        native.needs.append(f"{where} ({kind})")
        if "name" not in tool:
            return tool
    elif type(tool.get("input_schema")) is not dict:
        raise malformed(f"{where}.input_schema", "a JSON Schema object")
    if type(tool.get("name")) is not str or not tool["name"]:
        raise malformed(f"{where}.name", "a string that is not empty")
    if tool.get("input_examples"):
        native.needs.append(f"{where}.input_examples")
    native.tools[tool["name"]] = tool
    return forms.function_of(tool)


def _choice(choice: Json) -> Json:
    fields: Json = {"parallel_tool_calls": False} if choice.get("disable_parallel_tool_use") else {}
    match choice:
        case {"type": "tool", "name": str(name)} if name:
            return fields | {"tool_choice": {"type": "function", "function": {"name": name}}}
        case {"type": str(kind)} if kind in _CHAT_CHOICES:
            return fields | {"tool_choice": _CHAT_CHOICES[kind]}
    raise malformed("tool_choice", "of type `auto`, `any`, `none`, or `tool` with a `name`")


def _read_thinking_and_output(fields: Json, native: Native) -> None:
    if thinking := take(fields, "thinking", dict):
        native.fields["thinking"] = thinking
        if type(budget := thinking.get("budget_tokens")) is int:
            efforts = (effort for most, effort in _EFFORTS if budget <= most)
            fields["reasoning_effort"] = next(efforts, "high")
    if output := take(fields, "output_config", dict):
        native.fields["output_config"] = dict(output)
        if effort := take(output, "effort", str, "output_config."):
            fields["reasoning_effort"] = "high" if effort in ("xhigh", "max") else effort
        match output.pop("format", None):
            case {"type": "json_schema", "schema": dict(schema)}:
                described = {"name": "output", "schema": schema}
                fields["response_format"] = {"type": "json_schema", "json_schema": described}
            case given if given is not None:
                raise malformed("output_config.format", "of type `json_schema`, with a `schema`")
        native.needs += [f"output_config.{name}" for name in output if output[name] is not None]


def _asks_nothing(name: str, value: Any) -> bool:
    match name, value:
        case "context_management", {"edits": list(edits)}:
            # Claude Code sends this to say that no thinking may be cleared.
            return all(type(edit) is dict and edit.get("keep") == "all" for edit in edits)
    return not value or (name, value) == ("speed", "standard")
