"""Reads a chat request. Only what the proxy uses is checked; the rest passes through."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from connectors.json import Json
from proxy.core.errors import invalid
from proxy.core.names import has_wildcard

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "model": ((str,), "a string"),
    "messages": ((list,), "an array of messages"),
    "tools": ((list,), "an array of tools"),
    "tool_choice": ((str, dict), "a string or an object"),
    "parallel_tool_calls": ((bool,), "true or false"),
    "stream": ((bool,), "true or false"),
    "stream_options": ((dict,), "an object"),
    "response_format": ((dict,), "an object"),
    "n": ((int,), "a whole number"),
    "max_tokens": ((int,), "a whole number"),
    "max_completion_tokens": ((int,), "a whole number"),
    "user": ((str,), "a string"),
    "safety_identifier": ((str,), "a string"),
    "metadata": ((dict,), "an object"),
    "conversation_token": ((str,), "a string"),
    "exclude_tools": ((list,), "an array of globs"),
    "servertool_results": ((bool,), "true or false"),
}
# These are the proxy's, or reach the model by another way than `Prompt.options`.
_NOT_OPTIONS = frozenset(
    {
        *("model", "messages", "tools", "stream", "stream_options", "conversation_token"),
        *("exclude_tools", "builtin_tools", "time_zone", "servertool_results"),
    }
)
_ROLES = ("user", "assistant", "tool", "system", "developer", "function")
_MAX_GLOBS, _MAX_PATTERN_CHARS, _MAX_USER_CHARS = 1000, 2000, 512


@dataclass(slots=True)
class Request:
    #: Every field, with the gateway's defaults and without nulls.
    fields: Json
    messages: list[Json]
    #: What goes to the provider as it is.
    options: Json
    user: str | None
    token: str | None

    @property
    def wants_json(self) -> bool:
        return self.options.get("response_format", {}).get("type") in ("json_object", "json_schema")


def required(body: Json, name: str) -> Any:
    if not body.get(name):
        raise invalid(name, f"`{name}` is missing or empty. Give {_TYPES[name][1]}.")
    _check_type(name, body[name])
    return body[name]


def read_request(body: Json, defaults: Json, headers: Mapping[str, str]) -> Request:
    fields = {name: value for name, value in body.items() if value is not None}
    if defaults:
        # Providers refuse the two token limits together, so either one overrides both.
        limited = "max_tokens" in fields or "max_completion_tokens" in fields
        overridden = ("max_tokens", "max_completion_tokens") if limited else ()
        fields |= {
            name: value
            for name, value in defaults.items()
            if name not in fields and name not in overridden
        }
    check_fields(fields)
    messages = required(fields, "messages")
    _check_messages(messages)
    options = {name: value for name, value in fields.items() if name not in _NOT_OPTIONS}
    return Request(
        fields, messages, options, read_user(fields, headers), read_token(fields, headers)
    )


def check_fields(fields: Json) -> None:
    for name in fields.keys() & _TYPES.keys():
        _check_type(name, fields[name])
    if fields.get("n", 1) < 1:
        raise invalid("n", "`n` must be at least 1.")
    if globs := fields.get("exclude_tools"):
        _check_globs(globs)


def read_user(fields: Json, headers: Mapping[str, str]) -> str | None:
    user = (
        fields.get("user")
        or fields.get("safety_identifier")
        or fields.get("metadata", {}).get("user_id")
    )
    if user is None or user == "":
        user = headers.get("x-toolweave-user") or None
    elif type(user) is int:
        user = str(user)
    if user is not None and not (type(user) is str and len(user) <= _MAX_USER_CHARS):
        raise invalid("user", f"The user must be a string of at most {_MAX_USER_CHARS} characters.")
    return user


def read_token(fields: Json, headers: Mapping[str, str]) -> str | None:
    token: str | None = fields.get("conversation_token", headers.get("x-conversation-token"))
    if token is not None and not re.fullmatch(r"[^\x00-\x1f\x7f]{1,128}", token):
        message = "`conversation_token` must be 1 to 128 characters, and no control characters."
        raise invalid("conversation_token", message)
    return token


def _check_type(name: str, value: object) -> None:
    types, expected = _TYPES[name]
    if type(value) not in types:
        raise invalid(name, f"`{name}` must be {expected}.")


def _check_globs(globs: list[Any]) -> None:
    if len(globs) > _MAX_GLOBS or any(type(glob) is not str for glob in globs):
        raise invalid("exclude_tools", f"`exclude_tools` must be at most {_MAX_GLOBS} strings.")
    # Compiling more would hold up every other request.
    patterns = "".join(filter(has_wildcard, globs))
    if len(patterns) > _MAX_PATTERN_CHARS or not patterns.isascii():
        limit = f"at most {_MAX_PATTERN_CHARS} ASCII characters in all. Name the tools instead"
        raise invalid(
            "exclude_tools", f"The globs with wildcards in `exclude_tools` may have {limit}."
        )


def _check_messages(messages: list[Any]) -> None:
    open_calls: set[str] = set()
    for index, message in enumerate(messages):
        role = message.get("role") if type(message) is dict else None
        if role not in _ROLES:
            raise _bad(index, "role", f"must be one of: {', '.join(_ROLES[:-1])}")
        content = message.get("content")
        if not (content is None or type(content) is str or _is_objects(content)):
            raise _bad(index, "content", "must be a string, or an array of content parts")
        if role == "assistant":
            calls = message.get("tool_calls")
            open_calls = set() if calls is None else _call_ids(index, calls)
        elif role == "tool":
            call_id = message.get("tool_call_id")
            if type(call_id) is not str or call_id not in open_calls:
                fix = "Send the assistant message with its `tool_calls` first"
                raise _bad(
                    index, "tool_call_id", f"names no call of the assistant before it. {fix}"
                )


def _call_ids(index: int, calls: Any) -> set[str]:
    if not _is_objects(calls):
        raise _bad(index, "tool_calls", "must be an array of calls")
    for place, call in enumerate(calls):
        body = call.get("custom") or call.get("function")
        named = type(body) is dict and type(body.get("name")) is str
        if not named or type(call.get("id")) is not str:
            raise _bad(index, f"tool_calls[{place}]", "needs an `id` and a `function.name`")
    return {call["id"] for call in calls}


def _is_objects(value: object) -> bool:
    return type(value) is list and all(type(item) is dict for item in value)


def _bad(index: int, field: str, problem: str) -> Exception:
    param = f"messages[{index}].{field}"
    return invalid(param, f"`{param}` {problem}.")
