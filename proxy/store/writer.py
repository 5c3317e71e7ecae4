"""Group commit: the writes that arrive during one commit share the next."""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from proxy.core.storage import StoreError
from proxy.store.session import Outage, Row, Session
from proxy.store.threads import Threads, Work, log, settle

T = TypeVar("T")
#: Writes many rows of one kind.
Bulk = Callable[[Session, list[Row]], object]

LATER_SECONDS = 0.05
_RETRY_SECONDS = 1
_LARGEST_BATCH = 1000
_MOST_HELD = 50_000


@dataclass(slots=True)
class _Write:
    bulk: Bulk
    row: Row
    #: What the write sets outright, so that a later one replaces it. None if it adds to a log.
    target: Hashable | None
    done: asyncio.Future[None] | None = None


@dataclass(slots=True)
class _Transaction:
    work: Work[Any]
    done: asyncio.Future[Any]


class Writer:
    """Writes to one target, and all transactions, take effect in the order they were asked for."""

    def __init__(self, thread: Threads) -> None:
        self._thread = thread
        self._loop = asyncio.get_running_loop()
        self._queue: deque[_Write | _Transaction] = deque()
        self._later: dict[Hashable, _Write] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._wanted = asyncio.Event()
        self._task = self._loop.create_task(self._drain())

    def write(self, bulk: Bulk, row: Row, target: Hashable) -> asyncio.Future[None]:
        done = self._loop.create_future()
        self._later.pop(target, None)
        self._queue.append(_Write(bulk, row, target, done))
        self._wanted.set()
        return done

    def write_later(self, bulk: Bulk, row: Row, target: Hashable | None = None) -> None:
        """Nobody waits for this, so it stays out of the commits that somebody does wait for."""
        self._later[target or object()] = _Write(bulk, row, target)
        if self._timer is None:
            self._timer = self._loop.call_later(LATER_SECONDS, self._release)

    def transact(self, work: Work[T]) -> asyncio.Future[T]:
        """Do `work` atomically, after every write asked for so far."""
        done = self._loop.create_future()
        self._release()
        self._queue.append(_Transaction(work, done))
        return done

    async def flush(self) -> None:
        """Wait until every write asked for so far has been tried."""
        self._release()
        with suppress(StoreError):  # It has been logged.
            await self.write(lambda session, rows: None, (), "nothing")

    async def aclose(self) -> None:
        await self.flush()
        self._task.cancel()
        if self._timer:
            self._timer.cancel()
        await self._thread.aclose()

    def _release(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        self._queue.extend(self._later.values())
        self._later.clear()
        self._wanted.set()

    async def _drain(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            while self._queue:
                batch = self._next_batch()
                try:
                    await self._commit(batch)
                except Outage as outage:
                    self._refuse_all(batch, outage)
                    break

    def _next_batch(self) -> deque[Any]:
        """A transaction alone, or the writes up to the next one."""
        queue = self._queue
        batch = deque([queue.popleft()])
        if type(batch[0]) is _Write:
            while queue and type(queue[0]) is _Write and len(batch) < _LARGEST_BATCH:
                batch.append(queue.popleft())
        return batch

    async def _commit(self, batch: deque[Any]) -> None:
        """An outage leaves in `batch` what has not been committed."""
        first = batch[0]
        work, atomic = (first.work, True) if type(first) is _Transaction else _merged(batch)
        try:
            outcome = await self._thread.run(work, atomic=atomic)
        except Outage:
            raise
        except StoreError as error:
            outcome = error
            # One bad write must not fail its neighbours.
            while len(batch) > 1:
                await self._commit(deque([batch[0]]))
                batch.popleft()
            if batch[0] is not first:
                return await self._commit(batch)
        for write in batch:
            if write.done:
                settle(write.done, outcome)
        return None

    def _refuse_all(self, batch: deque[Any], outage: Outage) -> None:
        """Fail all who wait, so that waits do not add up. Log rows are held for another try."""
        held = []
        for write in (*batch, *self._queue):
            if write.done:
                settle(write.done, outage)
            elif type(write) is _Write and write.target is None:
                held.append(write)
        if len(held) > _MOST_HELD:
            log.error("The store is still unavailable: %d audit rows lost.", len(held) - _MOST_HELD)
        self._queue = deque(held[-_MOST_HELD:])
        self._wanted.clear()
        if held and self._timer is None:
            self._timer = self._loop.call_later(_RETRY_SECONDS, self._release)


def _merged(batch: deque[_Write]) -> tuple[Work[None], bool]:
    """The batch as one statement for each kind of write, and whether it needs a transaction."""
    kinds: dict[Bulk, list[Row]] = {}
    for write in {write.target or id(write): write for write in batch}.values():
        kinds.setdefault(write.bulk, []).append(write.row)

    def work(session: Session) -> None:
        for bulk, rows in kinds.items():
            bulk(session, rows)

    return work, len(kinds) > 1 or batch[0].target is None
