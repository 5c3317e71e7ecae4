"""JSON as it crosses the proxy."""

import re
from typing import Any

import msgspec

Json = dict[str, Any]

encode = msgspec.json.encode

_HIGH, _LOW = rb"\\u[dD][89abAB][0-9a-fA-F]{2}", rb"\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_LONE_SURROGATE = re.compile(rb"%b(?!%b)|%b(?<!%b%b)" % (_HIGH, _LOW, _LOW, _HIGH, _LOW))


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
    if rb"\ud" not in raw and rb"\uD" not in raw:
        return raw
    # With escaped backslashes spelt another way, every backslash that is left starts an escape.
    return _LONE_SURROGATE.sub(rb"\\ufffd", raw.replace(b"\\\\", rb"\u005c"))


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
