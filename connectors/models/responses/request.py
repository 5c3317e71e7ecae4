"""Writes a prompt as the body of a Responses request. The provider is asked to keep nothing."""

import re

from msgspec import Raw

from connectors.json import Json, dumps
from connectors.model import Native, Prompt, text_of
from connectors.models.crossing import (
    CHAT_ONLY,
    RESPONSES_STATE,
    cannot_cross,
    malformed,
    object_in,
    options_for,
    result_content,
    state_of,
    takes_markers,
    unmarked,
)
from connectors.models.definitions import named_choice
from connectors.models.ids import CallIds
from connectors.models.media import without_media
from connectors.models.profiles import Profile, apply_profile
from connectors.models.responses import forms
from connectors.models.responses.forms import API, LOGPROBS
from connectors.models.settings import ProviderSettings
from connectors.models.translated import translated_tools
from connectors.toolset import Call

_LACKS = {
    **CHAT_ONLY,
    "stop": [],
    # These would reach what other clients have left with the provider.
    **dict.fromkeys(("input", "previous_response_id", "conversation")),
    "background": False,
}
_CALL_ID = re.compile(".{1,64}")


def responses_request(
    model: str, prompt: Prompt, native: Native, settings: ProviderSettings
) -> Json:
    profile = settings.resolved_profile
    body = options_for(prompt, API, profile, _LACKS)
    _translate_options(body, native)
    if tools := translated_tools(model, prompt, native, profile, forms.tool_of):
        body["tools"] = Raw(b"[%b]" % tools)
        if not profile.named_tool_choice and (named := named_choice(prompt)):
            body["tool_choice"] = named[0]
        elif type(choice := body.get("tool_choice")) is dict:
            body["tool_choice"] = choice = forms.flattened(choice)
            if type(allowed := choice.get("tools")) is list:
                choice["tools"] = [forms.flattened(t) if type(t) is dict else t for t in allowed]
    else:
        body.pop("tool_choice", None)
        body.pop("parallel_tool_calls", None)
    messages = prompt.messages if settings.media else without_media(prompt.messages)
    if prompt.stream:
        body["stream"] = True
    apply_profile(body, profile)
    return body | {"model": model, "input": _items(messages, profile)}


def _translate_options(body: Json, native: Native) -> None:
    limits = [body.pop(name) for name in ("max_completion_tokens", "max_tokens") if name in body]
    if limits:
        body["max_output_tokens"] = limits[0]
    text, reasoning = dict(object_in(body, "text")), dict(object_in(body, "reasoning"))
    if response_format := body.pop("response_format", None):
        text["format"] = forms.flattened(response_format)
    if verbosity := body.pop("verbosity", None):
        text["verbosity"] = verbosity
    if effort := body.pop("reasoning_effort", None):
        reasoning["effort"] = effort
    body |= native.fields
    reasoning |= native.fields.get("reasoning", {})
    body |= {name: value for name, value in (("text", text), ("reasoning", reasoning)) if value}
    if type(include := body.get("include", [])) is not list:
        raise malformed("include", "an array of names")
    more = ["reasoning.encrypted_content", *([LOGPROBS] if body.pop("logprobs", None) else [])]
    body["include"] = include + [name for name in more if name not in include]
    body.setdefault("store", False)


def _items(messages: list[Json], profile: Profile) -> list[Json]:
    items, ids = list[Json](), CallIds(profile.call_id_pattern or _CALL_ID, unique=True)
    keeps_markers, outputs = takes_markers(profile), dict[str, str]()

    def content(parts: str | list[Json]) -> str | list[Json]:
        if isinstance(parts, str):
            return parts
        return [forms.content_of(part if keeps_markers else unmarked(part)) for part in parts]

    for message in messages:
        role = message["role"]
        if role == "tool":
            id = message["tool_call_id"]
            kind = outputs.get(id, "function_call_output")
            output = content(result_content(message))
            items.append({"type": kind, "call_id": ids.of_result(id), "output": output})
        elif role == "function":
            raise cannot_cross("messages (role function)", API)
        elif role != "assistant":
            role = "system" if role == "developer" and not profile.developer_role else role
            items.append(_message(role, content(message.get("content") or "")))
        else:
            calls = {}
            for call in message.get("tool_calls") or ():
                calls[call["id"]] = item = _call_item(call, ids)
                outputs[call["id"]] = f"{item['type']}_output"
            items += _assistant_items(message, calls)
    return items


def _call_item(call: Json, ids: CallIds) -> Json:
    kind = "custom" if call.get("custom") else "function"
    written = call[kind].get(forms.CALL_ITEMS[kind][1]) or ("{}" if kind == "function" else "")
    text = written if type(written) is str else dumps(written)
    return forms.call_item(Call(ids.of_call(call["id"]), call[kind]["name"], text, kind))


def _assistant_items(message: Json, calls: dict[str, Json]) -> list[Json]:
    """The items as they first came, as far as the client has not edited the text or the calls."""
    text = text_of(message.get("content")) or text_of(message.get("refusal"))
    kept = state_of(message, RESPONSES_STATE)
    said = (text_of(item.get("content")) for item in kept if item["type"] == "message")
    is_as_said = bool(kept) and "".join("".join(said).split()) == "".join(text.split())
    items, call_items = list[Json](), list[Json]()
    for item in kept:
        if item["type"] in forms.CALL_TYPES:
            if call := calls.pop(str(item.get("call_id")), None):
                (items if is_as_said else call_items).append(item | call)
        elif item["type"] == "message":
            if is_as_said:
                items.append(item | {"role": "assistant"})
        elif item["type"] in forms.HOSTED_ITEMS or _holds_reasoning(item):
            items.append(item)
    if text and not is_as_said:
        items.append(_message("assistant", text))
    return [*items, *call_items, *calls.values()]


def _holds_reasoning(item: Json) -> bool:
    """A summary alone points to what the provider has stored, and it was asked to store nothing."""
    return item["type"] == "reasoning" and bool(
        item.get("encrypted_content") or item.get("content")
    )


def _message(role: str, content: str | list[Json]) -> Json:
    return {"type": "message", "role": role, "content": content}
