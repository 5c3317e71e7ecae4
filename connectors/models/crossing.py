"""What happens to a feature of one API on its way to a provider that speaks another.

Chat form carries four things that Chat Completions lacks: the state of each other API on assistant
messages, `is_error` on tool messages, and `cache_control` markers.
"""

from collections.abc import Mapping
from dataclasses import replace

from connectors.json import Json
from connectors.model import Native, Prompt, ProviderError, text_of
from connectors.models.profiles import Profile

#: Content blocks and output items that only their own API can read, in the order they came.
ANTHROPIC_STATE = "anthropic_blocks"
RESPONSES_STATE = "responses_items"

_NOT_CHAT = frozenset((ANTHROPIC_STATE, RESPONSES_STATE, "is_error"))
_NOTHING = Native("")
#: Chat fields that neither other API has, each with the value that asks for nothing.
CHAT_ONLY: Mapping[str, object] = {
    **dict.fromkeys(("seed", "audio", "prediction", "web_search_options")),
    **dict.fromkeys(("functions", "function_call")),
    "n": 1,
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "logit_bias": {},
    "modalities": ["text"],
}


def malformed(where: str, expected: str) -> ProviderError:
    return ProviderError(400, f"`{where}` must be {expected}.", code="invalid_request", param=where)


def cannot_cross(feature: str, api: str) -> ProviderError:
    message = (
        f"`{feature:.200}` cannot be sent to this model, whose provider has `api: {api}`. "
        "Remove it, or use a model that has it."
    )
    return ProviderError(400, message, code="unsupported_feature", param=feature[:200])


def native_for(prompt: Prompt, api: str, profile: Profile) -> Native:
    """The request's own words if it came in this API, else none. Refuses what would be lost."""
    native = prompt.native or _NOTHING
    if native.api == api:
        return native
    for feature in native.needs:
        if feature not in profile.drop_fields:
            raise cannot_cross(feature, api)
    return _NOTHING


def options_for(prompt: Prompt, api: str, profile: Profile, lacks: Mapping[str, object]) -> Json:
    """A copy of the options, less the fields that this API `lacks` where they ask for nothing."""
    options = {k: v for k, v in prompt.options.items() if k not in profile.drop_fields}
    for name in sorted(options.keys() & lacks.keys()):
        if options.pop(name) != lacks[name]:
            raise cannot_cross(name, api)
    return options


def object_in(fields: Json, name: str) -> Json:
    value = fields.get(name) or {}
    if type(value) is not dict:
        raise malformed(name, "an object")
    return value


def tokens_in(usage: object, *path: str) -> int:
    """A count from a provider's usage. An answer is not lost for one that is absent or odd."""
    for name in path:
        usage = usage.get(name) if type(usage) is dict else None
    return int(usage) if isinstance(usage, int | float) else 0


def state_of(message: Json, name: str) -> list[Json]:
    """The typed entries of a list that passed unchecked, without a chat stream's `index`."""
    held = message.get(name)
    return [
        {name: value for name, value in each.items() if name != "index"}
        for each in (held if type(held) is list else ())
        if type(each) is dict and type(each.get("type")) is str
    ]


def result_content(message: Json) -> str | list[Json]:
    """A tool message's content, for an API that has only words to say that a call failed."""
    content: str | list[Json] = message.get("content") or ""
    if not message.get("is_error") or text_of(content).startswith("Error"):
        return content
    if isinstance(content, str):
        return f"Error: {content}"
    return [{"type": "text", "text": "Error: "}, *content]


def takes_markers(profile: Profile) -> bool:
    """The others cache by prefix without being asked, and many refuse a marker."""
    return profile.keep_in_history is None or "cache_control" in profile.keep_in_history


def for_chat(prompt: Prompt, profile: Profile) -> Prompt:
    """A prompt that a Chat Completions provider can take."""
    if not all(map(_NOT_CHAT.isdisjoint, prompt.messages)):
        prompt = replace(prompt, messages=[_as_plain_chat(m) for m in prompt.messages])
    if prompt.native is None:
        return prompt
    native_for(prompt, "chat", profile)
    if takes_markers(profile):
        marker = prompt.native.fields.get("cache_control")
        return (
            replace(prompt, options=prompt.options | {"cache_control": marker})
            if marker
            else prompt
        )
    messages = [
        m | {"content": list(map(unmarked, m["content"]))} if type(m.get("content")) is list else m
        for m in prompt.messages
    ]
    return replace(prompt, messages=messages, client_tools=list(map(unmarked, prompt.client_tools)))


def unmarked(holder: Json) -> Json:
    if "cache_control" not in holder:
        return holder
    return {name: value for name, value in holder.items() if name != "cache_control"}


def _as_plain_chat(message: Json) -> Json:
    if _NOT_CHAT.isdisjoint(message):
        return message
    plain = {name: value for name, value in message.items() if name not in _NOT_CHAT}
    return plain | {"content": result_content(message)} if message["role"] == "tool" else plain
