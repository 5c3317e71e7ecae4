"""Runs database work off the event loop, and never waits for it past a deadline."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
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


@dataclass(slots=True)
class _Job:
    work: Work[Any]
    atomic: bool
    #: None once it has been called.
    then: Callable[[Any], None] | None


class Threads:
    """Each thread has a connection of its own.

    They are daemons, unlike an executor's, so a frozen database cannot hold up the process's exit.
    """

    def __init__(self, backend: Backend, count: int, deadline: float) -> None:
        self._backend = backend
        self._deadline = deadline
        self._loop = asyncio.get_running_loop()
        self._jobs: SimpleQueue[tuple[_Job, asyncio.TimerHandle] | None] = SimpleQueue()
        self._threads = [
            Thread(target=self._serve, name="store", daemon=True) for _ in range(count)
        ]
        self._logged = ("", 0.0)
        for thread in self._threads:
            thread.start()

    def start(self, work: Work[Any], atomic: bool, then: Callable[[Any], None]) -> None:
        """See `Session.attempt`. The loop calls `then` with the value, or with a `StoreError`."""
        job = _Job(work, atomic, then)
        self._jobs.put((job, self._loop.call_later(self._deadline, self._give_up, job)))

    def read(self, work: Work[T]) -> asyncio.Future[T]:
        done = self._loop.create_future()
        self.start(work, False, partial(settle, done))
        return done

    async def aclose(self) -> None:
        for _ in self._threads:
            self._jobs.put(None)
        await asyncio.gather(*(asyncio.to_thread(thread.join, 1) for thread in self._threads))

    def _serve(self) -> None:
        with closing(Session(self._backend)) as session:
            for job, timer in iter(self._jobs.get, None):
                if job.then:
                    self._do(session, job, timer)

    def _do(self, session: Session, job: _Job, timer: asyncio.TimerHandle) -> None:
        try:
            outcome = session.attempt(job.work, atomic=job.atomic)
        except StoreError as error:
            outcome = error
        with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            self._loop.call_soon_threadsafe(self._finish, job, outcome, timer)

    def _give_up(self, job: _Job) -> None:
        cause = f"no answer within {self._deadline:g} seconds"
        self._finish(job, Outage(f"The store ({self._backend.name}) is unavailable: {cause}."))

    def _finish(self, job: _Job, outcome: object, timer: asyncio.TimerHandle | None = None) -> None:
        if timer:
            timer.cancel()
        then, job.then = job.then, None
        if then:
            if isinstance(outcome, StoreError):
                self._log(str(outcome))
            then(outcome)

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
        future.set_exception(StoreError(*outcome.args))
    else:
        future.set_result(outcome)
