"""Runs database work off the event loop, and never waits for it past a deadline."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from proxy.core.storage import StoreError
from proxy.store.backend import Backend
from proxy.store.session import Outage, Session

log = logging.getLogger("toolweave.store")

T = TypeVar("T")
Work = Callable[[Session], T]

_QUIET_SECONDS = 5


class Threads:
    """Each thread has a connection of its own.

    They are daemons, unlike an executor's, so a frozen database cannot hold up the process's exit.
    """

    def __init__(self, backend: Backend, count: int, deadline: float) -> None:
        self._backend = backend
        self._deadline = deadline
        self._loop = asyncio.get_running_loop()
        self._jobs: SimpleQueue[tuple[Work[Any], bool, asyncio.Future[Any]] | None] = SimpleQueue()
        self._threads = [
            Thread(target=self._serve, name="store", daemon=True) for _ in range(count)
        ]
        self._logged = ("", 0.0)
        for thread in self._threads:
            thread.start()

    async def run(self, work: Work[T], *, atomic: bool = False) -> T:
        """See `Session.attempt`. Work that is cancelled before it starts is skipped."""
        done: asyncio.Future[T] = self._loop.create_future()
        timer = self._loop.call_later(self._deadline, self._give_up, done)
        self._jobs.put((work, atomic, done))
        try:
            return await done
        finally:
            timer.cancel()

    async def aclose(self) -> None:
        for _ in self._threads:
            self._jobs.put(None)
        await asyncio.gather(*(asyncio.to_thread(thread.join, 1) for thread in self._threads))

    def _serve(self) -> None:
        session = Session(self._backend)
        while job := self._jobs.get():
            work, atomic, done = job
            if done.done():
                continue
            try:
                outcome = session.attempt(work, atomic=atomic)
            except StoreError as error:
                outcome = error
            with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
                self._loop.call_soon_threadsafe(self._finish, done, outcome)
            del job, work, done, outcome
        session.close()

    def _give_up(self, done: asyncio.Future[Any]) -> None:
        cause = f"no answer within {self._deadline:g} seconds"
        self._finish(done, Outage(f"The store ({self._backend.name}) is unavailable: {cause}."))

    def _finish(self, done: asyncio.Future[Any], outcome: object) -> None:
        if isinstance(outcome, StoreError):
            self._log(str(outcome))
        settle(done, outcome)

    def _log(self, message: str) -> None:
        last, when = self._logged
        if message != last or self._loop.time() - when > _QUIET_SECONDS:
            self._logged = (message, self._loop.time())
            log.error("%s", message)


def settle(future: asyncio.Future[Any], outcome: object) -> None:
    if future.done():
        return
    if isinstance(outcome, StoreError):
        # A copy, since one failure can reach many tasks, and each adds to the traceback.
        future.set_exception(type(outcome)(*outcome.args))
    else:
        future.set_result(outcome)
