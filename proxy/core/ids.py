"""Unguessable ids. A minted call id holds its turn's, so either one finds the turn."""

import os
import re
import time

_MINTED = re.compile(r"[a-z]+[-_]tw([0-9a-f]{30})")


def new_turn_id() -> str:
    return _now() + os.urandom(10).hex()


def new_token() -> str:
    return f"conv_{_now()}{os.urandom(16).hex()}"


def _now() -> str:
    """Ids start with the time, so that a large store's indexes grow at one end."""
    return f"{int(time.time() * 256):010x}"


def reply_id(prefix: str, turn_id: str) -> str:
    """`prefix` is the API's own, such as `chatcmpl-` or `msg_`."""
    return f"{prefix}tw{turn_id}"


def call_id(turn_id: str, index: int) -> str:
    """Within OpenAI's 40 characters, for the first 4,096 calls of a step."""
    return f"call_tw{turn_id}{index:x}"


def turn_id_in(minted: object) -> str | None:
    match = _MINTED.match(minted) if type(minted) is str else None
    return match[1] if match else None
