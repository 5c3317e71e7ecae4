"""What the core needs from a store. `proxy.store` provides it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol


class StoreError(Exception):
    """The store could not be read or written. The message names the cause, and no secret."""


@dataclass(frozen=True, slots=True)
class Scope:
    """Who may see a stored turn. `user` is empty where the request named none."""

    key: str
    gateway: str
    user: str


@dataclass(frozen=True, slots=True)
class StoredTurn:
    #: Starts with the time, so that new rows land together.
    id: str
    scope: Scope
    conversation: str
    #: Nanoseconds since the epoch.
    created: int
    #: A digest of the reply as the client saw it.
    mark: str
    #: A digest of the reply and the whole history before it, for a user without a token.
    trail: str | None
    body: bytes


class Turns(Protocol):
    async def save(self, turn: StoredTurn, ttl: float) -> None:
        """Returns once the turn would outlive this process."""

    async def find(
        self,
        scope: Scope,
        *,
        ids: Collection[str] = (),
        trails: Collection[str] = (),
        conversation: str | None = None,
        marks: Collection[str] = (),
    ) -> list[StoredTurn]:
        """Live turns with any of `ids` or `trails`, or in `conversation` with any of `marks`."""

    def touch(self, ids: Collection[str], ttl: float) -> None:
        """Start these turns' lifetime again, soon, without waiting for it."""

    async def forget(self, key: str, conversation: str, user: str | None) -> int:
        """Delete a conversation's turns and records, for one user or any. Counts the turns."""


@dataclass(frozen=True, slots=True)
class Record:
    """A small value by name: a started turn, a last known list, an approval, a note."""

    name: str
    value: bytes
    #: Seconds to live, or None for ever.
    ttl: float | None = None
    #: Whose it is, so that erasing a user or forgetting a conversation finds it.
    scope: Scope | None = None
    conversation: str | None = None


class Records(Protocol):
    """Writes from one process take effect in the order they were asked for."""

    async def get(self, name: str) -> bytes | None: ...

    async def scan(self, prefix: str) -> dict[str, bytes]:
        """Every live record whose name starts with `prefix`, in order of name."""

    async def put(self, record: Record) -> None: ...

    async def add(self, record: Record) -> bool:
        """Store it unless a live record has its name. Exactly one of many rivals gets True."""

    async def delete(self, name: str) -> None: ...

    def discard(self, name: str) -> None:
        """Delete it within 100 ms, without waiting for that."""
