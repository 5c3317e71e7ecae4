"""Reads a Responses request into chat form. Fields that it does not know pass through."""

from dataclasses import dataclass, field
from typing import Any

from connectors.json import Json
from connectors.model import Native
from connectors.models.crossing import malformed
from connectors.models.responses import forms
from connectors.models.responses.forms import API, LOGPROBS
from proxy.api.translation import refuse_chat_fields, take
from proxy.core.errors import invalid
from proxy.core.policy import Key

#: Chat fields → this API's, for errors.
FIELD_NAMES = {
    "messages": "input",
    "max_completion_tokens": "max_output_tokens",
    "max_tokens": "max_output_tokens",
    "response_format": "text.format",
    "verbosity": "text.verbosity",
    "reasoning_effort": "reasoning.effort",
    "logprobs": "top_logprobs",
}
_REFUSED = {
    "background": "Stream the response instead.",
    "conversation": "Use `previous_response_id`, or send the items again.",
    "max_tool_calls": "The gateway's `max_steps` limits server-side calls.",
}
_RESPONSES_ONLY = frozenset(
    ("prompt", "context_management", "truncation", "image", "access_programs")
)
#: A client runs these, but their calls have no chat form.
_UNCARRIED_TOOLS = (
    "apply_patch",
    "shell",
    "local_shell",
    "computer",
    "tool_search",
    "programmatic",
)


@dataclass(slots=True)
class ResponsesRequest:
    #: All but its `messages`.
    chat: Json
    native: Native
    instructions: str | None
    previous_id: str | None
    store: bool
    #: The `mcp` entries of `tools`, by their place there.
    servers: dict[str, Json] = field(default_factory=dict)
    #: The label in a `tool_choice` that asks for any tool of one server.
    chosen_server: str | None = None
    #: The name in chat form → the `namespace` and `name` that the client knows.
    namespaced: dict[str, Json] = field(default_factory=dict)


def read_request(body: Json, key: Key) -> ResponsesRequest:
    chat = {name: value for name, value in body.items() if value is not None and name != "input"}
    refuse_chat_fields(chat, "messages", "n")
    for name, fix in _REFUSED.items():
        if chat.pop(name, False) is not False:
            raise invalid(
                name, f"Toolweave does not support `{name}`. {fix}", "unsupported_feature"
            )
    store, previous_id = take(chat, "store", bool), take(chat, "previous_response_id", str)
    key.check_fields({"store": store, "previous_response_id": previous_id})
    request = ResponsesRequest(
        chat,
        Native(API),
        take(chat, "instructions", str),
        previous_id,
        store is not False and not key.is_public,
    )
    if (limit := take(chat, "max_output_tokens", int)) is not None:
        chat["max_completion_tokens"] = limit
    take(chat, "stream_options", dict)  # Its one option pads events, and these have no padding.
    if tools := take(chat, "tools", list):
        chat["tools"] = [d for i, t in enumerate(tools) for d in _tool(t, f"tools[{i}]", request)]
    if type(choice := chat.get("tool_choice")) is dict:
        chat["tool_choice"] = _choice(choice, request)
    _read_output_options(chat, request.native)
    if (notes := chat.pop("client_metadata", None)) and not key.is_public:
        request.native.fields["client_metadata"] = notes
    for name in sorted(_RESPONSES_ONLY.intersection(chat)):
        if (value := chat.pop(name)) and value != "disabled":
            request.native.fields[name] = value
            request.native.needs.append(name)
    return request


def qualified(item: Json) -> str:
    """Chat form has no namespaces, so they become part of a tool's name."""
    return f"{item['namespace']}__{item['name']}" if item.get("namespace") else str(item["name"])


def _tool(tool: Any, where: str, request: ResponsesRequest) -> list[Json]:
    match tool:
        case {"type": "function" | "custom", "name": str(name)} if name:
            request.native.tools[name] = tool
            return [forms.definition_of(tool)]
        case {"type": "namespace", "name": str(namespace), "tools": list(members)}:
            places = enumerate(members)
            return [_member(namespace, m, f"{where}.tools[{i}]", request) for i, m in places]
        case {"type": "function" | "custom" | "namespace"}:
            raise malformed(f"{where}.name", "a string that is not empty, beside `type`")
        case {"type": "mcp"}:
            request.servers[where] = tool
            return []
        case {"type": str(kind)} if kind.startswith(_UNCARRIED_TOOLS):
            message = f"Toolweave does not support `{where}` ({kind:.50}). Use a `function` tool."
            raise invalid(f"{where}.type", message, "unsupported_feature")
        case {"type": str(kind)}:
            request.native.needs.append(f"{where} ({kind})")
            return [tool]
    raise malformed(where, "an object with a `type`")


def _member(namespace: str, tool: Any, where: str, request: ResponsesRequest) -> Json:
    match tool:
        case {"type": "function" | "custom", "name": str(name)}:
            known_as = {"namespace": namespace, "name": name}
            request.namespaced[qualified(known_as)] = known_as
            return forms.definition_of({**tool, "name": qualified(known_as)})
    raise malformed(where, "a `function` or `custom` tool with a `name`")


def _choice(choice: Json, request: ResponsesRequest) -> str | Json:
    match choice:
        case {"type": "allowed_tools", "mode": "auto" | "required" as mode, "tools": list(tools)}:
            allowed = {"mode": mode, "tools": [_chosen(tool, request) for tool in tools]}
            return {"type": "allowed_tools", "allowed_tools": allowed}
        case {"type": "mcp", "server_label": str(label)} if not choice.get("name"):
            request.chosen_server = label
            return "required"
    return _chosen(choice, request)


def _chosen(tool: Any, request: ResponsesRequest) -> Json:
    match tool:
        case {"type": "function" | "custom" | "mcp" as kind, "name": str(name)} if name:
            kind = "function" if kind == "mcp" else kind
            return {"type": kind, kind: {"name": qualified(dict(tool))}}
        case {"type": str(kind)} if kind not in ("function", "custom", "mcp", "allowed_tools"):
            request.native.needs.append(f"tool_choice ({kind})")
            return dict(tool)
    raise malformed("tool_choice", "auto, none, required, or tools by `type` and `name`")


def _read_output_options(chat: Json, native: Native) -> None:
    if text := dict(take(chat, "text", dict) or ()):
        if verbosity := take(text, "verbosity", str, "text."):
            chat["verbosity"] = verbosity
        if form := take(text, "format", dict, "text."):
            if form.get("type") not in ("text", "json_object", "json_schema"):
                raise malformed("text.format.type", "`text`, `json_object` or `json_schema`")
            chat["response_format"] = forms.nested(form)
    if reasoning := dict(take(chat, "reasoning", dict) or ()):
        if effort := take(reasoning, "effort", str, "reasoning."):
            chat["reasoning_effort"] = effort
        native.fields["reasoning"] = rest = {k: v for k, v in reasoning.items() if v is not None}
        # Whatever reasoning another provider shows is given as the summary.
        asked = (k for k, v in rest.items() if "summary" not in k and v not in ("auto", "standard"))
        native.needs += [f"reasoning.{name}" for name in asked]
    if include := take(chat, "include", list):
        native.fields["include"] = include
    if chat.get("top_logprobs") or LOGPROBS in (include or ()):
        chat["logprobs"] = True
    else:
        chat.pop("top_logprobs", None)
