"""JSON as it crosses the proxy."""

import re
from typing import Any

import msgspec

Json = dict[str, Any]

encode = msgspec.json.encode

# An escaped backslash and a whole pair are matched first, so that only a lone half is captured.
_SURROGATE = re.compile(
    rb"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)


def decode(data: bytes | str) -> Any:
    """Parse JSON, or raise `ValueError`.

    JavaScript programs that cut a string inside an emoji send half a surrogate pair. That is
    legal JSON but not Unicode, so it is read as U+FFFD.
    """
    try:
        try:
            return msgspec.json.decode(data)
        except msgspec.DecodeError:
            raw = data.encode() if isinstance(data, str) else data
            return msgspec.json.decode(without_lone_surrogates(raw))
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def without_lone_surrogates(raw: bytes) -> bytes:
    return _SURROGATE.sub(lambda m: rb"\ufffd" if m[1] else m[0], raw)


def dumps(value: object) -> str:
    return encode(value).decode()


def deeper_than(value: Any, limit: int) -> bool:
    level = [value] if type(value) in (dict, list) else []
    for _ in range(limit):
        if not level:
            return False
        level = [
            child
            for node in level
            for child in (node.values() if type(node) is dict else node)
            if type(child) is dict or type(child) is list
        ]
    return bool(level)
