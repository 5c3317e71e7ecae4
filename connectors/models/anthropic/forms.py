"""The forms of the Messages API and their chat forms, each pair side by side."""

from typing import Any

from connectors.json import Json, decode, dumps
from connectors.model import cache_marker, text_of
from connectors.models.crossing import (
    ANTHROPIC_STATE,
    cannot_cross,
    malformed,
    state_of,
    tokens_in,
    unmarked,
)
from connectors.toolset import Call

API = "anthropic"
BETA_HEADER = "anthropic-beta"
#: Fields of a reply that have no chat form. They are handed on in `Step.extra`.
EXTRA_FIELDS = ("stop_sequence", "stop_details", "container", "context_management", "diagnostics")
FINISH_REASONS = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}
STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}
#: Chat's words for a plain `tool_choice` → this API's.
CHOICES = {"auto": "auto", "none": "none", "required": "any"}

_CHAT_PARTS = ("text", "image_url", "file", "input_audio")
_OWN_USAGE = ("cache_creation", "server_tool_use", "service_tier", "inference_geo", "speed")
_THOUGHTS = ("thinking", "redacted_thinking")


def part_of(block: Any, where: str, needs: list[str]) -> Json:
    """A block that chat form lacks stays as it is, and is noted in `needs`."""
    part: Json
    match block:
        case {"type": "text", "text": str(text)}:
            part = {"type": "text", "text": text}
        case {"type": "image" | "document"} if _is_plain(block) and (media := _media_of(block)):
            part = media
        case {"type": str(kind)} if kind not in _CHAT_PARTS:
            needs.append(f"{where} ({kind})")
            return dict(block)
        case _:
            raise malformed(where, "a content block, such as `text` or `image`")
    return _marked(part, block.get("cache_control"))


def block_of(part: Json) -> Json:
    block: Json
    match part:
        case {"type": "text", "text": text} | {"type": "refusal", "refusal": text}:
            block = {"type": "text", "text": text}
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            block = {"type": "image", "source": _source_of(url)}
        case {"type": "file", "file": ({"file_data": str(url)} | {"file_url": str(url)}) as file}:
            block = {"type": "document", "source": _source_of(url)}
            if title := file.get("filename"):
                block["title"] = title
        case {"type": "file", "file": {"file_id": file_id}}:
            block = {"type": "document", "source": {"type": "file", "file_id": file_id}}
        case {"type": kind} if kind in _CHAT_PARTS:
            raise cannot_cross(kind, API)
        case _:
            return part
    if part.get("prompt_cache_breakpoint"):
        block["cache_control"] = {"type": "ephemeral"}
    return _marked(block, part.get("cache_control"))


def blocks_of(content: str | list[Json] | None) -> list[Json]:
    """The API refuses a text block that is empty."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return [block for block in map(block_of, content or ()) if block.get("text") != ""]


def message_of(blocks: list[Any], where: str) -> Json:
    """An assistant's blocks as a chat message."""
    texts, calls, has_state, marker = [], [], False, None
    for place, block in enumerate(blocks):
        match block:
            case {"type": "text", "text": str(text)}:
                texts.append(text)
                has_state |= bool(block.get("citations"))
            case {"type": "tool_use", "id": str(id), "name": str(name), "input": dict(arguments)}:
                calls.append(Call(id, name, dumps(arguments)).as_chat())
            case {"type": str(kind)} if kind not in ("text", "tool_use", "tool_result", "image"):
                has_state = True
            case _:
                expected = "`text`, `thinking`, or `tool_use` with an `id`, a `name` and an `input`"
                raise malformed(f"{where}[{place}]", expected)
        marker = block.get("cache_control") or marker
    message: Json = {"role": "assistant", "content": "".join(texts)}
    if calls:
        message |= {"content": message["content"] or None, "tool_calls": calls}
    if has_state:
        message[ANTHROPIC_STATE] = layout_of(blocks)
    return _marked(message, marker)


def layout_of(blocks: list[Json]) -> list[Json]:
    """What `assistant_blocks` needs to put them back in order. A call is known by its id."""
    return [
        {"type": "tool_use", "id": block.get("id")}
        if block["type"] == "tool_use"
        else {k: v for k, v in unmarked(block).items() if v is not None and k != "parsed_output"}
        for block in blocks
    ]


def assistant_blocks(message: Json, uses: dict[str, Json]) -> list[Json]:
    """A chat message as blocks, around its state. `uses` are its `tool_use` blocks by call id."""
    text = text_of(message.get("content")) or text_of(message.get("refusal"))
    blocks, start, before_uses, is_edited = list[Json](), 0, None, False
    for block in state_of(message, ANTHROPIC_STATE):
        if block["type"] == "text":
            piece = str(block.get("text"))
            # From the first piece that the client has edited, the text goes as one block.
            found = -1 if is_edited else text.find(piece, start)
            is_edited = found < 0
            if piece and not is_edited:
                blocks.append(block | {"text": text[start : found + len(piece)]})
                start = found + len(piece)
        elif block["type"] != "tool_use":
            blocks.append(block)
        elif use := uses.pop(str(block.get("id")), None):
            before_uses = len(blocks) if before_uses is None else before_uses
            blocks.append(use)
    if rest := text[start:]:
        place = len(blocks) if before_uses is None else before_uses
        blocks.insert(place, {"type": "text", "text": rest})
    blocks += uses.values()
    if blocks and blocks[-1]["type"] not in _THOUGHTS and (marker := cache_marker(message)):
        blocks[-1] = blocks[-1] | {"cache_control": marker}
    return blocks


def tool_use(id: str, name: str, arguments: Any) -> Json:
    """`input` must be an object, and an empty one would pass for a call without arguments."""
    try:
        parsed = decode(arguments.strip() or "{}") if type(arguments) is str else arguments or {}
    except ValueError:
        parsed = None
    given = parsed if type(parsed) is dict else {"INVALID_JSON": arguments}
    return {"type": "tool_use", "id": id, "name": name, "input": given}


def function_of(tool: Json) -> Json:
    function = {"name": tool["name"], "parameters": tool.get("input_schema") or {"type": "object"}}
    function |= {name: tool[name] for name in ("description", "strict") if tool.get(name)}
    return _marked({"type": "function", "function": function}, tool.get("cache_control"))


def tool_of(definition: Json) -> Json:
    if definition["type"] == "custom":
        raise cannot_cross(f"tools ({definition['custom']['name']}, of type custom)", API)
    if definition["type"] != "function":
        return definition
    function = definition["function"]
    schema = function.get("parameters") or {"type": "object", "properties": {}}
    tool = {"name": function["name"], "input_schema": schema}
    tool |= {name: function[name] for name in ("description", "strict") if function.get(name)}
    return _marked(tool, definition.get("cache_control"))


def chat_usage(usage: Json) -> Json:
    """Chat counts cached tokens within the prompt's. This API counts them beside it."""
    read = tokens_in(usage, "cache_read_input_tokens")
    written = tokens_in(usage, "cache_creation_input_tokens")
    prompt = tokens_in(usage, "input_tokens") + read + written
    output = tokens_in(usage, "output_tokens")
    chat = {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "total_tokens": prompt + output,
        "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
    }
    if thought := tokens_in(usage, "output_tokens_details", "thinking_tokens"):
        chat["completion_tokens_details"] = {"reasoning_tokens": thought}
    return chat | {name: usage[name] for name in _OWN_USAGE if usage.get(name)}


def usage_of(chat: Json) -> Json:
    read = tokens_in(chat, "prompt_tokens_details", "cached_tokens")
    written = tokens_in(chat, "prompt_tokens_details", "cache_write_tokens")
    usage: Json = {
        "input_tokens": max(0, tokens_in(chat, "prompt_tokens") - read - written),
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": tokens_in(chat, "completion_tokens"),
    }
    if thought := tokens_in(chat, "completion_tokens_details", "reasoning_tokens"):
        usage["output_tokens_details"] = {"thinking_tokens": thought}
    return usage | {name: chat[name] for name in _OWN_USAGE if name in chat}


def _is_plain(block: Json) -> bool:
    cites = block.get("citations") not in (None, {}, {"enabled": False})
    return not (cites or block.get("context") or block.get("transformations"))


def _media_of(block: Json) -> Json | None:
    source, title = block.get("source"), block.get("title")
    match block["type"], source, _url_of(source):
        case "image", _, str(url):
            return {"type": "image_url", "image_url": {"url": url}}
        case "document", {"type": "text", "data": str(text)}, _:
            return {"type": "text", "text": f"{title}\n\n{text}" if title else text}
        case "document", _, str(url):
            held = {"file_data": url, "filename": title or "document.pdf"}
            return {"type": "file", "file": held if url.startswith("data:") else {"file_url": url}}
    return None


def _url_of(source: Any) -> str | None:
    match source:
        case {"type": "base64", "media_type": str(kind), "data": str(data)}:
            return f"data:{kind};base64,{data}"
        case {"type": "url", "url": str(url)}:
            return url
    return None


def _source_of(url: str) -> Json:
    if url.startswith("data:"):
        head, _, data = url.partition(",")
        return {"type": "base64", "media_type": head[5:].partition(";")[0], "data": data}
    if ":" not in url[:10]:  # OpenAI takes a PDF as bare base64 too.
        return {"type": "base64", "media_type": "application/pdf", "data": url}
    return {"type": "url", "url": url}


def _marked(holder: Json, marker: object) -> Json:
    if marker:
        holder["cache_control"] = marker
    return holder
