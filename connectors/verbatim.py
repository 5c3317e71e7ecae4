"""Passes a long history on in the bytes that it came in.

Encoding text beyond ASCII again would cost more than all else that a relayed request needs.
"""

from collections.abc import Sequence
from contextlib import suppress

import msgspec

from connectors.json import Json

_WORTHWHILE_BYTES = 16_384


class _Body(msgspec.Struct):
    messages: list[msgspec.Raw]


_split = msgspec.json.Decoder(_Body).decode


class Verbatim:
    def __init__(self, body: bytes, messages: list[Json]) -> None:
        """`messages` were decoded from `body`, and are never changed in place."""
        self._messages = messages  # Held, so that no other message gets one of their ids.
        self._sent: dict[int, msgspec.Raw] = {}
        if len(body) >= _WORTHWHILE_BYTES:
            with suppress(msgspec.DecodeError):  # Such a body was mended, as for half an emoji.
                self._sent = dict(zip(map(id, messages), _split(body).messages, strict=True))

    def for_encoding(self, messages: list[Json]) -> Sequence[object]:
        """Each message that is still the client's own becomes the bytes that were sent."""
        return list(map(self._sent.get, map(id, messages), messages)) if self._sent else messages
