"""Reads the system prompt and the messages of a Messages request into chat messages."""

from typing import Any

from connectors.json import Json
from connectors.models.anthropic import forms
from connectors.models.crossing import malformed
from proxy.api import thoughts
from proxy.api.translation import only_text, pair_up, plain, plain_result

_ROLES = ("user", "assistant", "system")


def read_history(system: Any, given: Any, needs: list[str]) -> list[Json]:
    if type(given) is not list or not given:
        raise malformed("messages", "an array with at least one message")
    messages = [{"role": "system", "content": _content(system, "system", needs)}] if system else []
    has_blocks = False
    # The API reads assistant messages in a row as one, and clients split a reply among them.
    run: list[Any] = []
    for index, message in enumerate(given):
        if type(message) is not dict or (role := message.get("role")) not in _ROLES:
            raise malformed(f"messages[{index}].role", "`user` or `assistant`")
        content = message.get("content")
        if not run and len(message) == 2:
            if type(content) is str:
                messages.append(message)
                continue
            if (text := only_text(content)) is not None:
                messages.append({"role": role, "content": text})
                continue
        has_blocks, where = True, f"messages[{index}].content"
        blocks = _blocks(content, where)
        if role != "assistant":
            messages += _user(role, blocks, where, needs)
            continue
        run += blocks
        following = given[index + 1] if index + 1 < len(given) else None
        if type(following) is not dict or following.get("role") != "assistant":
            # Anthropic refuses an `id` here, but with it a text reply's hidden steps are restored.
            id = {"id": message["id"]} if "id" in message else {}
            messages.append(_assistant(run, where) | id)
            run = []
    if has_blocks:
        messages = pair_up(messages, "messages", "`tool_use`", "`tool_result`")
    if messages[-1]["role"] == "assistant":
        needs.append("prefill")  # Other APIs would answer it rather than continue it.
    return messages


def _blocks(content: Any, where: str) -> list[Any]:
    if type(content) is str:
        return [{"type": "text", "text": content}]
    if type(content) is not list:
        raise malformed(where, "a string, or an array of content blocks")
    return content


def _parts(content: Any, where: str, needs: list[str]) -> list[Json]:
    blocks = enumerate(_blocks(content, where))
    return [forms.part_of(block, f"{where}[{place}]", needs) for place, block in blocks]


def _content(content: Any, where: str, needs: list[str]) -> str | list[Json]:
    return content if type(content) is str else plain(_parts(content, where, needs))


def _user(role: str, blocks: list[Any], where: str, needs: list[str]) -> list[Json]:
    messages, parts = [], []
    for place, block in enumerate(blocks):
        if type(block) is dict and block.get("type") == "tool_result":
            messages.append(_result(block, f"{where}[{place}]", needs))
        else:
            parts.append(forms.part_of(block, f"{where}[{place}]", needs))
    if parts or not messages:
        messages.append({"role": role, "content": plain(parts)})
    return messages


def _result(block: Json, where: str, needs: list[str]) -> Json:
    if type(id := block.get("tool_use_id")) is not str:
        raise malformed(f"{where}.tool_use_id", "the `id` of a `tool_use` block")
    content, marker = block.get("content") or "", block.get("cache_control")
    if type(content) is not str or marker:
        parts = _parts(content, f"{where}.content", needs)
        if marker:
            parts[-1]["cache_control"] = marker
        content = plain_result(parts)
    message = {"role": "tool", "tool_call_id": id, "content": content}
    return message | {"is_error": True} if block.get("is_error") else message


def _assistant(blocks: list[Any], where: str) -> Json:
    own, others = [], []
    for place, block in enumerate(blocks):
        match block:
            case {"type": "thinking", "thinking": str(text)}:
                signature = block.get("signature")
                if thoughts.is_sealed(signature):
                    others.append(thoughts.unseal(signature, text, f"{where}[{place}].signature"))
                    continue
                if not signature:
                    others.append({"reasoning_content": text})
        own.append(block)
    message = forms.message_of(own, where)
    return thoughts.joined(others) | message if others else message
