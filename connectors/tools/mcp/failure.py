"""Why a request got no answer, and what may be said about it."""

import re
from collections.abc import Iterable

from connectors.source import SourceError


class Failure(SourceError):
    """`sent` is false only when the request certainly did not run."""

    def __init__(self, reason: str, *, sent: bool = True, status: int | None = None) -> None:
        super().__init__(reason)
        self.sent = sent
        self.status = status


class SessionLost(Failure):
    """The request did not run, and can be sent again over a new connection."""

    def __init__(self, reason: str = "it no longer knows our session") -> None:
        super().__init__(reason, sent=False)


def redact(text: str, secrets: Iterable[str]) -> str:
    """Servers quote what they were given, whole or in part: `Bearer x` as `x`."""
    parts = {part for secret in secrets for part in (secret, *re.split(r"[\s=:@]+", secret))}
    for part in sorted(parts, key=len, reverse=True):
        if len(part) >= 8:
            text = text.replace(part, "***")
    return text
