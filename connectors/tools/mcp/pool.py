"""Which connection serves whom. What a server remembers for one owner is never seen by another."""

import asyncio
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from connectors.tools.mcp.failure import Failure

if TYPE_CHECKING:
    from connectors.tools.mcp.connection import Connection

#: The caller's own headers, under the names that the server knows them by.
Forwarded = tuple[tuple[str, str], ...]


@dataclass(eq=False)
class Seat:
    """A connection's place in the pool. Without an `owner` it is a spare, or has no state."""

    forwarded: Forwarded
    owner: Hashable | None
    connection: "Connection" = field(init=False)
    created: float = field(default_factory=time.monotonic)
    last_used: float = field(default_factory=time.monotonic)
    #: Whether its owner has sent anything that the server could remember.
    touched: bool = False
    waiting: int = 0
    listing: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def is_busy(self) -> bool:
        return bool(self.waiting or self.connection.exchanges)


class Pool:
    def __init__(
        self,
        connect: Callable[[Seat], "Connection"],
        on_vacated: Callable[[Seat], None],
        max_sessions: int,
        idle_timeout: float,
    ) -> None:
        self._connect = connect
        self._on_vacated = on_vacated
        self._max_sessions = max_sessions
        self._idle_timeout = idle_timeout
        self._seats: dict[tuple[Forwarded, Hashable | None], Seat] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._sweeper: asyncio.TimerHandle | None = None
        self._expect_state = False
        self._closed = False

    def find(self, forwarded: Forwarded, owner: Hashable | None) -> Seat | None:
        return self._seats.get((forwarded, owner))

    def any_for(self, forwarded: Forwarded) -> Seat | None:
        """The spare if there is one, or else an owner's."""
        others = (seat for seat in self._seats.values() if seat.forwarded == forwarded)
        return self.find(forwarded, None) or next(others, None)

    async def take(self, forwarded: Forwarded, owner: Hashable | None) -> Seat:
        """An owner's first request claims the spare that the tools were listed on."""
        while True:
            seat = self.find(forwarded, owner) or self.find(forwarded, None) or self._add(forwarded)
            connection = seat.connection
            # Claiming early lets several owners' connections open side by side.
            stateful = connection.is_stateful if connection.is_open else self._expect_state
            if stateful and seat.owner != owner:
                del self._seats[forwarded, None]
                seat.owner = owner
                self._seats[forwarded, owner] = seat
            if not connection.is_open:
                seat.waiting += 1
                try:
                    await connection.opened()
                finally:
                    seat.waiting -= 1
                self._expect_state = connection.is_stateful
            if seat.owner == owner or not connection.is_stateful:
                return seat

    def remove(self, seat: Seat) -> None:
        if self.find(seat.forwarded, seat.owner) is seat:
            del self._seats[seat.forwarded, seat.owner]
            self._on_vacated(seat)

    async def aclose(self) -> None:
        self._closed = True
        if self._sweeper:
            self._sweeper.cancel()
        seats, self._seats = self._seats, {}
        for seat in seats.values():
            seat.connection.close()
        if self._running:
            await asyncio.wait(self._running)

    def _add(self, forwarded: Forwarded) -> Seat:
        if self._closed:
            raise Failure("it is being shut down", sent=False)
        if len(self._seats) >= self._max_sessions:
            idle = [seat for seat in self._seats.values() if not seat.is_busy]
            if not idle:
                reason = f"all of its {self._max_sessions} sessions are busy (`max_sessions`)"
                raise Failure(reason, sent=False)
            self._close(min(idle, key=lambda seat: seat.last_used))
        seat = self._seats[forwarded, None] = Seat(forwarded, None)
        seat.connection = self._connect(seat)
        self._running.add(seat.connection.task)
        seat.connection.task.add_done_callback(self._running.discard)
        if self._sweeper is None:
            self._sweep()
        return seat

    def _close(self, seat: Seat) -> None:
        seat.connection.close()
        self.remove(seat)

    def _sweep(self) -> None:
        """The spare stays to hear of changes, unless an owner's can."""
        cutoff = time.monotonic() - self._idle_timeout
        any_owned = any(owner and not forwarded for forwarded, owner in self._seats)
        for seat in list(self._seats.values()):
            if (seat.forwarded or any_owned) and seat.last_used < cutoff and not seat.is_busy:
                self._close(seat)
        self._sweeper = asyncio.get_running_loop().call_later(self._idle_timeout / 4, self._sweep)
