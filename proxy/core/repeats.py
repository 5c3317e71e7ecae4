"""Stops an SDK's automatic retry from running a side effect twice."""

import asyncio
import time
from collections.abc import Mapping
from hashlib import sha256

from proxy.core.errors import ProxyError
from proxy.core.storage import Record, Records

REMEMBERED_SECONDS = 30 * 60
# No SDK gives up and retries sooner, so a quicker turn need not look for its own retry.
_SOONEST_RETRY_SECONDS = 0.3
_BY_FIRST_ATTEMPT, _BY_RETRY = b"started", b"retried"


class RepeatGuard:
    def __init__(self, records: Records, name: str, may_be_repeat: bool) -> None:
        self._records = records
        self._name = name
        self._may_be_repeat = may_be_repeat
        self._recording = asyncio.Lock()
        self._recorded = False
        self._began = time.monotonic()

    @classmethod
    def of(
        cls, records: Records, key: str, headers: Mapping[str, str], body: bytes
    ) -> "RepeatGuard | None":
        """None for a request whose repeats cannot be told from new ones."""
        if idempotency_key := headers.get("idempotency-key"):
            digest, may_be_repeat = sha256(f"{key}\0{idempotency_key}".encode()), True
        elif count := headers.get("x-stainless-retry-count"):
            # The same body from another user or conversation is another request.
            who = [headers.get(name) for name in ("x-toolweave-user", "x-conversation-token")]
            digest, may_be_repeat = sha256(f"{key}\1{who}".encode()), count != "0"
            digest.update(body)
        else:
            return None
        return cls(records, f"claim/{digest.hexdigest()[:32]}", may_be_repeat)

    async def admit(self) -> None:
        """Before the first step."""
        if not self._may_be_repeat:
            self._records.discard(self._name)
        elif await self._records.get(self._name) is not None:
            raise _already_started()

    async def record(self) -> None:
        """Before each call that may have a side effect."""
        async with self._recording:
            if self._recorded:
                return
            if not await self._claim():
                raise _already_started()
            self._recorded = True

    async def _claim(self) -> bool:
        by = _BY_RETRY if self._may_be_repeat else _BY_FIRST_ATTEMPT
        record = Record(self._name, by, REMEMBERED_SECONDS)
        if self._may_be_repeat:
            return await self._records.add(record)
        # A load balancer may not pass a hang-up on, so a first attempt can be overtaken.
        if time.monotonic() - self._began > _SOONEST_RETRY_SECONDS:
            if await self._records.add(record):
                return True
            if await self._records.get(self._name) == _BY_RETRY:
                return False
        await self._records.put(record)
        return True


def _already_started() -> ProxyError:
    message = (
        "Another attempt at this request has already run a tool, so it is not repeated. "
        "Check what that did, then send a new request."
    )
    return ProxyError(409, "turn_already_started", message)
