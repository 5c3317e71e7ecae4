"""What the faces share that translate their requests to chat form."""

import re
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from connectors.json import Json, encode
from connectors.model import Native
from connectors.models.crossing import malformed
from proxy.api.delivery import open_turn
from proxy.api.exchange import Exchange
from proxy.core.errors import ProxyError, invalid
from proxy.core.tools import Narrowing
from proxy.core.turn import Turn

_TYPE_NAMES = {
    str: "a string",
    int: "a whole number",
    bool: "true or false",
    list: "an array",
    dict: "an object",
}
_TEXT_PARTS = ("text", "input_text", "output_text")
_MAX_USER_CHARS = 64


def take(fields: Json, name: str, kind: type, within: str = "") -> Any:
    """Remove a field and give its value, or None."""
    value = fields.pop(name, None)
    if value is not None and type(value) is not kind:
        raise malformed(f"{within}{name}", _TYPE_NAMES[kind])
    return value


def refuse_chat_fields(fields: Json, *names: str) -> None:
    """Unknown fields pass through, but these would change the reply's form or be overwritten."""
    for name in names:
        if name in fields:
            raise invalid(name, f"`{name}` belongs to another API. Remove it.")


def only_text(content: Any) -> str | None:
    """The text of content that is nothing else, as most of a history is."""
    if type(content) is list and len(content) == 1:
        part = content[0]
        if type(part) is dict and len(part) == 2 and part.get("type") in _TEXT_PARTS:
            content = part.get("text")
    return content if type(content) is str else None


def plain(parts: list[Json]) -> str | list[Json]:
    """Every provider takes a string, but not every one takes parts."""
    text = only_text(parts or "")
    return parts if text is None else text


def plain_result(parts: list[Json]) -> str | list[Json]:
    if all(len(part) == 2 and part["type"] == "text" for part in parts):
        return "\n".join([part["text"] for part in parts])
    return parts


def pair_up(messages: list[Json], param: str, call: str, result: str) -> list[Json]:
    """Put each result straight after its call, as chat form wants. The rest are the API's words."""
    groups: list[list[Json]] = []
    waiting: dict[str, list[list[Json]]] = {}
    for message in messages:
        if message["role"] != "tool":
            groups.append([message])
            for each in message.get("tool_calls", ()):
                waiting.setdefault(each["id"], []).append(groups[-1])
        elif places := waiting.get(id := message["tool_call_id"]):
            places.pop().append(message)
        else:
            problem = f"`{param}` has a {result} for `{id:.100}`, but no open {call} with that id"
            raise invalid(param, f"{problem}. Send the call first, and one result for it.")
    for id, places in waiting.items():
        if places:
            problem = f"`{param}` has a {call} with the id `{id:.100}`, but no {result} for it"
            raise invalid(param, f"{problem}. Add one after it.")
    return [message for group in groups for message in group]


async def open_translated(
    exchange: Exchange, face: str, chat: Json, native: Native, narrowing: Narrowing | None = None
) -> Turn:
    if native.needs:  # None of them is a standard chat field.
        exchange.key.check_fields(dict.fromkeys(native.needs, True))
    turn = await open_turn(exchange, face, chat, narrowing)
    turn.loop.native = native
    # Chat providers take `metadata` only with `store`, and want the user as a short string.
    if user := turn.loop.options.pop("metadata", {}).get("user_id"):
        long = len(user := str(user)) > _MAX_USER_CHARS
        turn.loop.options.setdefault("user", sha256(user.encode()).hexdigest() if long else user)
    return turn


def renamed(error: ProxyError, names: Mapping[str, str]) -> ProxyError:
    """The error with the client's own name for the chat field that it is about."""
    param = error.param or ""
    if (name := names.get(re.split(r"[.\[]", param)[0])) is None:
        return error
    message = re.sub(rf"(?<=[`']){re.escape(param)}(?=[`'])", name, str(error))
    return ProxyError(error.status, error.code, message, param=name)


def named_event(event: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (event["type"].encode(), encode(event))
