"""Digests of messages that stay the same however a client echoes them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256

import msgspec

from connectors.json import Json, decode, dumps, encode
from connectors.model import text_of
from connectors.toolset import Call

_WIDE_SPACES = [space for space in map(chr, range(0x80, 0x3001)) if space.isspace()]


def calls_of(message: Json) -> list[Call]:
    calls = []
    for call in message.get("tool_calls") or ():
        kind, field = ("custom", "input") if call.get("custom") else ("function", "arguments")
        arguments = call[kind].get(field) or ""
        text = arguments if type(arguments) is str else dumps(arguments)
        calls.append(Call(call["id"], call[kind]["name"], text, kind))
    return calls


def text_mark(text: str) -> str:
    # Splitting is slow, and only these need it.
    if not text.isascii() and any(map(text.__contains__, _WIDE_SPACES)):
        text = "".join(text.split())
    return _digest(text.encode().translate(None, b" \t\r\n\f\v"))


def calls_mark(calls: Iterable[Call]) -> str:
    canonical = [(call.id, call.name, _canonical(call.arguments)) for call in calls]
    return _digest(b"\0" + msgspec.json.encode(canonical, order="sorted"))


def message_mark(message: Json) -> str:
    """An assistant message is known by its calls, else by its text, whitespace aside."""
    content = message.get("content")
    if message["role"] == "assistant":
        calls = calls_of(message)
        return calls_mark(calls) if calls else text_mark(text_of(content))
    if type(content) is list and any(part.get("type") != "text" for part in content):
        # Clients move their cache markers along with every turn.
        return _digest(
            encode([{k: v for k, v in part.items() if k != "cache_control"} for part in content])
        )
    return _digest(f"{message['role']}\0{text_of(content)}".encode())


def trails(messages: Iterable[Json]) -> Iterator[str]:
    """For each message, a digest of it and of everything before it."""
    trail = ""
    for message in messages:
        yield (trail := extend_trail(trail, message_mark(message)))


def extend_trail(trail: str, mark: str) -> str:
    return _digest(f"{trail}{mark}".encode())


def _canonical(arguments: str) -> object:
    """Clients parse arguments and write them again, with other spacing and order."""
    with suppress(ValueError):
        return decode(arguments.strip() or "{}")
    return arguments


def _digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]
