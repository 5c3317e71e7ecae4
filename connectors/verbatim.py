"""Passes a long history on in the bytes that it came in.

Encoding text beyond ASCII again would cost more than all else that a relayed request needs.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from connectors.json import Json

_WORTHWHILE_BYTES = 16_384
_SPLITTERS: dict[str, msgspec.json.Decoder[Any]] = {
    field: msgspec.json.Decoder(
        msgspec.defstruct("Body", [("history", list[msgspec.Raw])], rename={"history": field})
    )
    for field in ("messages", "input")
}


class Verbatim:
    def __init__(self, body: bytes, messages: list[Json], field: str = "messages") -> None:
        """`messages` were decoded from that field of `body`, and are never changed in place."""
        self._body, self._field = body, field
        self._messages = messages  # Held, so that no other message gets one of their ids.

    def for_encoding(self, messages: list[Json]) -> Sequence[object]:
        """Each message that is still the client's own becomes the bytes that were sent."""
        if len(self._body) < _WORTHWHILE_BYTES:
            return messages
        ids = list(map(id, messages))
        if set(ids).isdisjoint(map(id, self._messages)):
            return messages
        return list(map(self._sent.get, ids, messages))

    @cached_property
    def _sent(self) -> dict[int, msgspec.Raw]:
        with suppress(msgspec.DecodeError):  # Such a body was mended, as for half an emoji.
            sent = _SPLITTERS[self._field].decode(self._body).history
            return dict(zip(map(id, self._messages), sent, strict=True))
        return {}
