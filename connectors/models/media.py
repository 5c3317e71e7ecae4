"""Images, audio and files in the results of tools."""

import re

from connectors.json import Json
from connectors.model import text_of

_MEDIA = ("image_url", "input_audio", "file")
#: What the text of a server-side result holds in place of its media (see `Result`).
_PLACEHOLDER = re.compile(r"\[(image|audio|cut): ")


def media_of(message: Json) -> list[Json]:
    content = message.get("content")
    parts = content if isinstance(content, list) else ()
    return [part for part in parts if isinstance(part, dict) and part.get("type") in _MEDIA]


def without_media(messages: list[Json]) -> list[Json]:
    """Server-side results as their text alone. A client's media has no stand-in, so it stays."""
    return [
        m | {"content": text}
        if m["role"] == "tool"
        and media_of(m)
        and _PLACEHOLDER.search(text := text_of(m["content"]))
        else m
        for m in messages
    ]
