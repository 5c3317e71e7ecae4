"""Tool names as providers accept them, and the patterns that select them."""

import fnmatch
import re
from collections.abc import Collection
from hashlib import sha256
from itertools import filterfalse

from connectors.toolset import Tool

_ACCEPTED = re.compile(r"[A-Za-z0-9_-]{1,64}")


def accepted_name(name: str) -> str:
    if _ACCEPTED.fullmatch(name):
        return name
    mapped = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return mapped if len(mapped) <= 64 else f"{mapped[:55]}_{sha256(name.encode()).hexdigest()[:8]}"


def has_wildcard(glob: str) -> bool:
    return "*" in glob or "?" in glob or "[" in glob


class Globs:
    __slots__ = ("_names", "_pattern")

    def __init__(self, globs: Collection[str]) -> None:
        self._names = frozenset(filterfalse(has_wildcard, globs))
        pattern = "|".join(map(fnmatch.translate, filter(has_wildcard, globs)))
        self._pattern = re.compile(pattern) if pattern else None

    def __bool__(self) -> bool:
        return bool(self._names or self._pattern)

    def match(self, name: str) -> bool:
        return name in self._names or bool(self._pattern and self._pattern.match(name))

    def restrict(self, tool: Tool) -> bool:
        """Matches every name that the tool goes by, so that a prefix never lifts a restriction."""
        if not self:
            return False
        own = tool.own_name
        names = (tool.name, own, accepted_name(own))
        return any(self.match(name) or self.match(f"{tool.source}/{name}") for name in names)
