"""Puts a conversation into the form that one Chat Completions provider takes."""

from connectors.json import Json
from connectors.model import text_of
from connectors.models.ids import CallIds
from connectors.models.media import media_of, without_media
from connectors.models.profiles import Profile

_MESSAGE_FIELDS = frozenset(("role", "content", "tool_calls", "tool_call_id"))
_CALL_FIELDS = frozenset(("id", "type", "function", "custom"))


def shape_history(messages: list[Json], profile: Profile, *, media: bool) -> list[Json]:
    """Copies only the messages that change."""
    if any(type(m.get("content")) is list and m["role"] == "tool" for m in messages):
        messages = _deliver_media(messages if media else without_media(messages), profile)
    if not profile.developer_role:
        messages = [m | {"role": "system"} if m["role"] == "developer" else m for m in messages]
    if profile.keep_in_history is not None:
        messages = _strip_state(messages, profile.keep_in_history)
    if profile.assistant_defaults or profile.first_call_defaults:
        messages = [_with_defaults(m, profile) if m["role"] == "assistant" else m for m in messages]
    if profile.call_id_pattern:
        ids = CallIds(profile.call_id_pattern)
        messages = [_with_ids(m, ids) for m in messages]
    return messages


def _deliver_media(messages: list[Json], profile: Profile) -> list[Json]:
    """Moves media into a user message after the step's last result: none may come between them."""
    if profile.media_role == "tool":
        return messages
    shaped: list[Json] = []
    moved: list[Json] = []
    place = 0
    for message, following in zip(messages, [*messages[1:], None], strict=True):
        place = place + 1 if message["role"] == "tool" else 0
        if place and (parts := media_of(message)):
            label = f"From tool result {place} above:"
            moved += [{"type": "text", "text": label}, *parts]
            message = message | {"content": text_of(message["content"]) or "(attached below)"}
        shaped.append(message)
        if moved and not (following and following["role"] == "tool"):
            shaped.append({"role": "user", "content": moved})
            moved = []
    return shaped


def _strip_state(messages: list[Json], keep: frozenset[str]) -> list[Json]:
    fields, call_fields, blocks = _MESSAGE_FIELDS | keep, _CALL_FIELDS | keep, keep | {"text"}

    def strip(message: Json) -> Json:
        if not fields.issuperset(message):
            message = {k: v for k, v in message.items() if k in fields}
        if "tool_calls" in message:
            message = dict(message)
            if calls := message.pop("tool_calls"):
                message["tool_calls"] = [_only(call_fields, call) for call in calls]
        if message["role"] == "assistant" and isinstance(content := message.get("content"), list):
            kept = [b for b in content if not isinstance(b, dict) or str(b.get("type")) in blocks]
            message = message | {"content": kept or ""}
        return message

    return [strip(message) for message in messages]


def _only(fields: frozenset[str], call: Json) -> Json:
    kept = {name: value for name, value in call.items() if name in fields}
    if isinstance(function := call.get("function"), dict):  # SDKs add `parsed_arguments`.
        kept["function"] = {"name": function.get("name"), "arguments": function.get("arguments")}
    return kept


def _with_defaults(message: Json, profile: Profile) -> Json:
    message = message | {k: v for k, v in profile.assistant_defaults.items() if not message.get(k)}
    if calls := message.get("tool_calls"):
        message["tool_calls"] = [profile.first_call_defaults | calls[0], *calls[1:]]
    return message


def _with_ids(message: Json, ids: CallIds) -> Json:
    if calls := message.get("tool_calls"):
        return message | {"tool_calls": [c | {"id": ids.of_call(str(c.get("id")))} for c in calls]}
    if message["role"] == "tool":
        return message | {"tool_call_id": ids.of_result(str(message.get("tool_call_id")))}
    return message
