"""The forms of the Responses API and their chat forms, each pair side by side."""

from typing import Any

from connectors.json import Json
from connectors.models.crossing import malformed, tokens_in
from connectors.toolset import Call

API = "responses"
#: What `include` calls them.
LOGPROBS = "message.output_text.logprobs"
#: Chat's reasons for a reply that is not whole → this API's.
INCOMPLETE_REASONS = {"length": "max_output_tokens", "content_filter": "content_filter"}
#: By a call's type: its item's type, and the field that holds what the model wrote.
CALL_ITEMS = {"function": ("function_call", "arguments"), "custom": ("custom_tool_call", "input")}
CALL_TYPES = {item: kind for kind, (item, _) in CALL_ITEMS.items()}

#: Items of tools that a provider runs itself. They mean something to that provider alone.
HOSTED_ITEMS = frozenset(
    ("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call")
) | {"compaction"}

_MARKERS = ("prompt_cache_breakpoint", "cache_control")
_FILE_FIELDS = ("file_data", "file_id", "file_url", "filename")
_DEFINING = ("name", "description", "parameters", "strict")


def nested(flat: Json) -> Json:
    """Chat keeps the fields of a tool, a choice, a format or a citation under its type's name."""
    fields = {name: value for name, value in flat.items() if name != "type" and value is not None}
    return {"type": flat["type"], flat["type"]: fields} if fields else {"type": flat["type"]}


def flattened(value: Json) -> Json:
    fields = value.get(str(value.get("type")))
    return {**fields, "type": value["type"]} if type(fields) is dict else value


def part_of(content: Any, where: str, needs: list[str]) -> Json:
    """Content that chat form lacks stays as it is, and is noted in `needs`."""
    part: Json
    match content:
        case {"type": "input_text" | "output_text" | "text", "text": str(text)}:
            part = {"type": "text", "text": text}
        case {"type": "input_image", "image_url": str(url)}:
            detail = {"detail": content["detail"]} if content.get("detail") else {}
            part = {"type": "image_url", "image_url": {"url": url, **detail}}
        case {"type": "input_image", "file_id": str()}:
            needs.append(f"{where}.file_id")
            return dict(content)
        case {"type": "input_file"} if file := _present(content, _FILE_FIELDS):
            part = {"type": "file", "file": file}
        case {"type": "input_audio", "input_audio": dict(audio)}:
            part = {"type": "input_audio", "input_audio": audio}
        case _:
            expected = "`input_text` with `text`, `input_image` with `image_url`, or `input_file`"
            raise malformed(where, expected)
    return part | _present(content, _MARKERS) if len(content) > 2 else part


def content_of(part: Json) -> Json:
    content: Json
    match part:
        case {"type": "text", "text": text}:
            content = {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            detail = image.get("detail") or "auto"
            content = {"type": "input_image", "image_url": url, "detail": detail}
        case {"type": "file", "file": dict(file)}:
            content = {**file, "type": "input_file"}
        case _:
            return part
    return content | _present(part, _MARKERS)


def call_item(call: Call) -> Json:
    kind, field = CALL_ITEMS[call.type]
    return {"type": kind, "call_id": call.id, "name": call.name, field: call.arguments}


def definition_of(tool: Json) -> Json:
    fields = _present(tool, _DEFINING)
    if type(grammar := tool.get("format")) is dict and "type" in grammar:
        fields["format"] = nested(grammar | {"type": str(grammar["type"])})
    return {"type": tool["type"], tool["type"]: fields}


def tool_of(definition: Json) -> Json:
    tool = flattened(definition)
    if tool["type"] == "function":
        # A tool that does not say is lax in chat, but strict here.
        return {"parameters": {"type": "object", "properties": {}}, "strict": False} | tool
    if tool["type"] == "custom" and type(tool.get("format")) is dict:
        return tool | {"format": flattened(tool["format"])}
    return tool


def chat_usage(usage: Json) -> Json:
    prompt, output = tokens_in(usage, "input_tokens"), tokens_in(usage, "output_tokens")
    return {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "total_tokens": tokens_in(usage, "total_tokens") or prompt + output,
        "prompt_tokens_details": usage.get("input_tokens_details") or {},
        "completion_tokens_details": usage.get("output_tokens_details") or {},
    }


def usage_of(chat: Json) -> Json:
    prompt, output = tokens_in(chat, "prompt_tokens"), tokens_in(chat, "completion_tokens")
    cached = ("cached_tokens", "cache_write_tokens")
    thought = tokens_in(chat, "completion_tokens_details", "reasoning_tokens")
    return {
        "input_tokens": prompt,
        "input_tokens_details": {n: tokens_in(chat, "prompt_tokens_details", n) for n in cached},
        "output_tokens": output,
        "output_tokens_details": {"reasoning_tokens": thought},
        "total_tokens": tokens_in(chat, "total_tokens") or prompt + output,
    }


def reasoning_text(item: Json) -> str:
    parts = item.get("summary") or item.get("content")
    texts = (p.get("text") for p in parts if type(p) is dict) if type(parts) is list else ()
    return "\n\n".join(text for text in texts if type(text) is str)


def _present(holder: Json, names: tuple[str, ...]) -> Json:
    return {name: holder[name] for name in names if holder.get(name) is not None}
