"""What a tool returned, and how a model reads it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from connectors.json import Json, dumps


@dataclass(frozen=True, slots=True)
class Result:
    #: MCP content blocks.
    content: Sequence[Json]
    structured: Any = None
    is_error: bool = False
    meta: Json | None = None

    @classmethod
    def of(cls, text: str) -> "Result":
        return cls(({"type": "text", "text": text},))

    @classmethod
    def error(cls, text: str) -> "Result":
        return cls(({"type": "text", "text": text},), is_error=True)

    @property
    def text(self) -> str:
        """Everything as text, with a placeholder for what is not."""
        parts = [_describe(block) for block in self.content]
        if self.structured is not None and not any(block.get("text") for block in self.content):
            parts.insert(0, dumps(self.structured))
        return "\n".join(part for part in parts if part)

    def for_model(self, max_chars: int, *, media: bool = False) -> str | list[Json]:
        """The content of a chat `tool` message."""
        text = cut(self.text, max_chars)
        if self.is_error:
            text = f"Error: {text or 'the tool failed and gave no reason.'}"
        parts = [part for block in self.content if (part := _media_part(block))] if media else []
        return [{"type": "text", "text": text}, *parts] if parts else text or "(no output)"


def cut(text: str, max_chars: int) -> str:
    if len(text) <= max_chars:
        return text
    return f"{text[:max_chars]}\n[cut: the first {max_chars:,} of {len(text):,} characters]"


def _describe(block: Json) -> str:
    match block:
        case {"type": "text", "text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"type": "resource_link", "uri": uri}:
            return f"[{block.get('title') or block.get('name') or 'resource'}]({uri})"
        case {"resource": {"uri": uri} as resource}:
            return f"[{resource.get('mimeType') or 'binary'} resource]({uri})"
    return f"[{block.get('type')}: {block.get('mimeType') or 'unknown type'}]"


def _media_part(block: Json) -> Json | None:
    match block:
        case {"type": "image", "data": data, "mimeType": mime}:
            return {"type": "image_url", "image_url": {"url": f"data:{mime};base64,{data}"}}
        case {"type": "audio", "data": data, "mimeType": str(mime)}:
            kind = "mp3" if mime == "audio/mpeg" else mime.rpartition("/")[2].removeprefix("x-")
            return {"type": "input_audio", "input_audio": {"data": data, "format": kind}}
    return None
