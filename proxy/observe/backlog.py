"""Puts small jobs off, to do them together.

Amid a request they find the CPU's caches cold. In one loop they cost about half as much.
"""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

_LONGEST_WAIT = 0.05
_MOST_JOBS = 256


class Backlog(Generic[T]):
    def __init__(self, do: Callable[[T], None]) -> None:
        self._do = do
        self._jobs: list[T] = []

    def add(self, job: T) -> None:
        if not self._jobs:
            asyncio.get_running_loop().call_later(_LONGEST_WAIT, self.clear)
        self._jobs.append(job)
        if len(self._jobs) >= _MOST_JOBS:
            self.clear()

    def clear(self) -> None:
        """Do every job now."""
        jobs, self._jobs = self._jobs, []
        for job in jobs:
            self._do(job)
