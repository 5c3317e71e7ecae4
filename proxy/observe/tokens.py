"""Token counts, from a `usage` that a provider may have filled with anything."""

from connectors.json import Json

_MOST = 2**32


def tokens_of(usage: Json | None) -> tuple[int, int]:
    """The prompt's and the completion's. What is not a count is 0."""
    if not usage:
        return 0, 0
    return _count(usage.get("prompt_tokens")), _count(usage.get("completion_tokens"))


def _count(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < _MOST else 0
