"""Passes a long history on in the bytes that it came in.

Encoding text beyond ASCII again would cost more than all else that a relayed request needs.
"""

from collections.abc import Sequence
from contextlib import suppress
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
        """`messages` were decoded from that field of `body`, and none is ever changed in place."""
        self._held = tuple(messages)  # So that no other message gets one of their ids.
        self._sent: dict[int, msgspec.Raw] = {}
        if len(body) >= _WORTHWHILE_BYTES:
            with suppress(msgspec.DecodeError):  # Such a body was mended, as for half an emoji.
                sent = _SPLITTERS[field].decode(body).history
                self._sent = dict(zip(map(id, messages), sent, strict=True))

    def for_encoding(self, messages: list[Json]) -> Sequence[object]:
        """Each message that is still the client's own becomes the bytes that were sent."""
        return list(map(self._sent.get, map(id, messages), messages)) if self._sent else messages
