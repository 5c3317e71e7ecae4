"""Writes a prompt as the body of a Messages request."""

import re

from msgspec import Raw

from connectors.json import Json
from connectors.model import Native, Prompt, cache_marker, text_of
from connectors.models.anthropic import forms
from connectors.models.anthropic.forms import API
from connectors.models.crossing import CHAT_ONLY, cannot_cross, object_in, options_for, unmarked
from connectors.models.ids import CallIds
from connectors.models.media import without_media
from connectors.models.profiles import Profile, apply_profile
from connectors.models.settings import ProviderSettings
from connectors.models.translated import translated_tools

#: The API requires a limit. This one leaves room to think, and every current model takes it.
DEFAULT_MAX_TOKENS = 16384

_LACKS = {
    **CHAT_ONLY,
    "logprobs": False,
    "top_logprobs": 0,
    "store": False,
    "verbosity": "medium",
    **dict.fromkeys(("moderation", "system")),
}
_CACHE_HINTS = ("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options")
_CALL_ID = re.compile(r"[A-Za-z0-9_-]+")


def messages_request(
    model: str, prompt: Prompt, native: Native, settings: ProviderSettings
) -> Json:
    profile = settings.resolved_profile
    body = options_for(prompt, API, profile, _LACKS)
    _translate_options(body, native)
    choice, parallel = body.pop("tool_choice", None), body.pop("parallel_tool_calls", None)
    if tools := _tools(model, prompt, native, profile):
        body["tools"] = Raw(b"[%b]" % tools)
        if choice or parallel is False:
            body["tool_choice"] = _choice(choice or "auto", parallel)
    messages = prompt.messages if settings.media else without_media(prompt.messages)
    system, body["messages"] = _history(messages, keeps_system_role=native.api == API)
    if system:
        body["system"] = system[0]["text"] if [len(b) for b in system] == [2] else system
    if prompt.stream:
        body["stream"] = True
    # A host's profile may rename the limit for its chat API, but this one requires it as it is.
    limit = _pop_limit(body)
    apply_profile(body, profile)
    return body | {"model": model, "max_tokens": limit}


def _translate_options(body: Json, native: Native) -> None:
    if stop := body.pop("stop", None):
        body["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    users = [body.pop(name, None) for name in ("user", "safety_identifier")]
    if user := next(filter(None, [*users, body.pop("metadata", {}).get("user_id")]), None):
        body["metadata"] = {"user_id": str(user)}
    if body.get("service_tier") == "default":
        body["service_tier"] = "standard_only"
    # OpenAI caches unasked. Here, a client that counts on that has to be given a marker.
    if any([body.pop(name, None) for name in _CACHE_HINTS]):  # noqa: C419 (pops them all)
        body.setdefault("cache_control", {"type": "ephemeral"})

    output = dict(object_in(body, "output_config"))
    match body.pop("response_format", None):
        case {"type": "json_schema", "json_schema": {"schema": schema}}:
            output["format"] = {"type": "json_schema", "schema": schema}
        case {"type": kind} if kind != "text":
            raise cannot_cross(f"response_format ({kind}, without a schema)", API)
    effort = body.pop("reasoning_effort", None)
    if effort and native.fields.keys().isdisjoint(("thinking", "output_config")):
        body.setdefault("thinking", {"type": "disabled" if effort == "none" else "adaptive"})
        if effort != "none" and object_in(body, "thinking").get("type") == "adaptive":
            output.setdefault("effort", "low" if effort == "minimal" else effort)
    body |= native.fields
    if output := output | native.fields.get("output_config", {}):
        body["output_config"] = output


def _pop_limit(body: Json) -> object:
    budget = object_in(body, "thinking").get("budget_tokens")
    usual = DEFAULT_MAX_TOKENS + (budget if type(budget) is int else 0)
    return body.pop("max_completion_tokens", body.pop("max_tokens", usual))


def _tools(model: str, prompt: Prompt, native: Native, profile: Profile) -> bytes:
    if type(choice := prompt.options.get("tool_choice")) is dict and "allowed_tools" in choice:
        # The API can name one tool but not several, so the others are left out.
        profile = profile.model_copy(update={"named_tool_choice": False})
    return translated_tools(model, prompt, native, profile, forms.tool_of)


def _choice(choice: str | Json, parallel: bool | None) -> Json:
    chosen: Json
    match choice:
        case {"function": {"name": name}}:
            chosen = {"type": "tool", "name": name}
        case {"allowed_tools": {"mode": str(mode)}} | str(mode):
            chosen = {"type": forms.CHOICES.get(mode, mode)}
        case _:
            raise cannot_cross("tool_choice", API)
    if parallel is False and chosen["type"] != "none":
        chosen["disable_parallel_tool_use"] = True
    return chosen


def _history(messages: list[Json], *, keeps_system_role: bool) -> tuple[list[Json], list[Json]]:
    """The system prompt and the turns. Few models take a system message among the turns."""
    system, turns, ids = list[Json](), list[Json](), CallIds(_CALL_ID, unique=True)
    results: list[Json] | None = None
    for message in messages:
        role, content = message["role"], message.get("content")
        if role == "tool":
            if results is None:
                turns.append({"role": "user", "content": (results := [])})
            results.append(_result(message, ids))
            continue
        if role == "user" and results is not None:
            results += _blocks(message)
            continue
        results = None
        if role == "assistant" and text_of(content).isspace():
            # Many models write blank lines before a call. The API refuses a text that is no more.
            message, content = message | {"content": ""}, ""
        if len(message) == 2 and type(content) is str and role in ("user", "assistant"):
            if content:
                turns.append(message)
        elif role == "assistant":
            if blocks := forms.assistant_blocks(message, _uses(message, ids)):
                turns.append({"role": role, "content": blocks})
        elif role == "function":
            raise cannot_cross("messages (role function)", API)
        elif role != "user" and not (turns and keeps_system_role):
            system += _blocks(message)
        elif blocks := _blocks(message):
            turns.append({"role": "user" if role == "user" else "system", "content": blocks})
    return system, turns


def _blocks(message: Json) -> list[Json]:
    blocks = forms.blocks_of(message.get("content"))
    if blocks and (marker := message.get("cache_control")):
        blocks[-1] = blocks[-1] | {"cache_control": marker}
    return blocks


def _uses(message: Json, ids: CallIds) -> dict[str, Json]:
    uses = {}
    for call in message.get("tool_calls") or ():
        if not (function := call.get("function")):
            raise cannot_cross("tool_calls (of type custom)", API)
        id = ids.of_call(call["id"])
        uses[call["id"]] = forms.tool_use(id, function["name"], function.get("arguments"))
    return uses


def _result(message: Json, ids: CallIds) -> Json:
    block = {"type": "tool_result", "tool_use_id": ids.of_result(message["tool_call_id"])}
    result: Json = {"content": message.get("content") or ""}
    if not isinstance(result["content"], str):
        result["content"] = [unmarked(each) for each in forms.blocks_of(result["content"])]
    if message.get("is_error"):
        result["is_error"] = True
    if marker := cache_marker(message):
        result["cache_control"] = marker
    return block | result
