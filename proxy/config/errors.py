"""Configuration mistakes, each as a place and a fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class ConfigError(Exception):
    def __init__(self, problems: Iterable[tuple[str, str]], origin: str | None = None) -> None:
        #: The dotted place of each mistake, and what to do about it.
        self.problems = list(problems)
        lines = (": ".join(filter(None, (origin, *problem))) for problem in self.problems)
        super().__init__("\n".join(lines))


def suggestion(name: str, known: Iterable[str]) -> str:
    names = sorted(known)
    if close := get_close_matches(name.lower(), names, n=1):
        return f"Did you mean `{close[0]}`?"
    return f"Choose from: {', '.join(names)}." if names else "None is defined yet."
