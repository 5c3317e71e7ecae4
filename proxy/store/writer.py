"""Group commit: the writes that arrive during one commit share the next."""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from proxy.core.storage import StoreError
from proxy.store.session import Outage, Row, Session
from proxy.store.threads import Threads, Work, log, settle

T = TypeVar("T")
#: Writes many rows of one kind.
Bulk = Callable[[Session, list[Row]], object]

LATER_SECONDS = 0.05
#: A commit costs more than its rows, so after a shared one the next waits for company.
_GATHER_SECONDS = 0.002
_RETRY_SECONDS = 1
_LARGEST_BATCH = 1000
_MOST_HELD = 50_000


@dataclass(slots=True)
class _Write:
    bulk: Bulk
    row: Row
    #: What the write sets outright, so that a later one replaces it. None if it only adds.
    target: Hashable | None
    done: asyncio.Future[Any] | None = None
    #: Whether it gets a commit to itself.
    alone: bool = False


class Writer:
    """Writes to one target, and all transactions, take effect in the order they were asked for."""

    def __init__(self, thread: Threads) -> None:
        self._thread = thread
        self._loop = asyncio.get_running_loop()
        self._queue: deque[_Write] = deque()
        self._later: dict[Hashable, _Write] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._is_busy = False

    def write(self, bulk: Bulk, row: Row, target: Hashable) -> asyncio.Future[None]:
        done = self._loop.create_future()
        self._later.pop(target, None)
        self._queue.append(_Write(bulk, row, target, done))
        self._wake()
        return done

    def write_later(self, bulk: Bulk, row: Row, target: Hashable | None = None) -> None:
        """Nobody waits for this, so it stays out of most commits that somebody does wait for."""
        self._later[target or object()] = _Write(bulk, row, target)
        if self._timer is None:
            self._timer = self._loop.call_later(LATER_SECONDS, self._release)

    def transact(self, work: Work[T]) -> asyncio.Future[T]:
        """Do `work` atomically, after every write asked for so far."""
        done = self._loop.create_future()
        self._release()
        self._queue.append(_Write(lambda session, _: work(session), (), None, done, alone=True))
        return done

    async def flush(self) -> None:
        """Wait until every write asked for so far has been tried."""
        self._release()
        with suppress(StoreError):  # It has been logged.
            await self.write(lambda session, rows: None, (), "nothing")

    async def aclose(self) -> None:
        await self.flush()
        if self._timer:
            self._timer.cancel()
        await self._thread.aclose()

    def _release(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        self._queue.extend(self._later.values())
        self._later.clear()
        self._wake()

    def _wake(self) -> None:
        if not self._is_busy:
            self._is_busy = True
            # After the tasks that are ready to run, whose writes can then join the batch.
            self._loop.call_soon(self._commit_next)

    def _commit_next(self) -> None:
        queue = self._queue
        if not queue:
            self._is_busy = False
            return
        batch = [queue.popleft()]
        while queue and not (batch[0].alone or queue[0].alone) and len(batch) < _LARGEST_BATCH:
            batch.append(queue.popleft())
        self._thread.start(*_merged(batch), partial(self._finish, batch))

    def _finish(self, batch: list[_Write], outcome: object) -> None:
        if isinstance(outcome, Outage):
            self._refuse_all(batch, outcome)
            return
        if isinstance(outcome, StoreError) and len(batch) > 1:
            # One bad write must not fail its neighbours.
            self._queue.extendleft(replace(write, alone=True) for write in reversed(batch))
        else:
            for write in batch:
                if write.done:
                    settle(write.done, outcome)
        if len(batch) > 1 and len(self._queue) < _LARGEST_BATCH:
            self._loop.call_later(_GATHER_SECONDS, self._commit_next)
        else:
            self._loop.call_soon(self._commit_next)

    def _refuse_all(self, batch: list[_Write], outage: Outage) -> None:
        """Fail all who wait, so that waits do not add up. Log rows are held for another try."""
        held = []
        for write in (*batch, *self._queue):
            if write.done:
                settle(write.done, outage)
            elif write.target is None:
                held.append(write)
        if len(held) > _MOST_HELD:
            log.error("The store is still unavailable: %d audit rows lost.", len(held) - _MOST_HELD)
        self._queue, self._is_busy = deque(held[-_MOST_HELD:]), False
        if held and self._timer is None:
            self._timer = self._loop.call_later(_RETRY_SECONDS, self._release)


def _merged(batch: list[_Write]) -> tuple[Work[object], bool]:
    """The batch as one statement for each kind of write, and whether it needs a transaction."""
    kinds: dict[Bulk, list[Row]] = {}
    for write in {write.target or id(write): write for write in batch}.values():
        kinds.setdefault(write.bulk, []).append(write.row)

    def work(session: Session) -> object:
        values = [bulk(session, rows) for bulk, rows in kinds.items()]
        return values[0] if batch[0].alone else None

    return work, len(kinds) > 1 or batch[0].target is None
