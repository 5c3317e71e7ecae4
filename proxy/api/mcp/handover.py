"""Gets a client's answers to the worker that asked, whichever worker the client reaches.

A source's state may mean something only there: to that worker's child, or in its session.
"""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from connectors.json import Json, decode, encode
from proxy.api.mcp.visit import Visit
from proxy.core.errors import EXPECTED
from proxy.core.storage import Records, StoreError

POLL_SECONDS = 0.2
#: How long another worker gets to take up the answers before it is taken for dead.
PICK_UP_SECONDS = 3
EXPECT_SECONDS = 600
MAX_EXPECTED = 1000

Settle = Callable[[Json | None], Awaitable[object]]


class Handover:
    def __init__(self) -> None:
        self.worker = secrets.token_hex(8)
        #: By question, oldest first: until when its answers are expected, and who takes them.
        self._expected: dict[str, tuple[float, Settle]] = {}
        self._is_polling = False
        self._tasks: set[asyncio.Task[None]] = set()

    def expect(self, records: Records, question: str, settle: Settle) -> None:
        self._expected[question] = (time.monotonic() + EXPECT_SECONDS, settle)
        if len(self._expected) > MAX_EXPECTED:
            del self._expected[next(iter(self._expected))]
        if not self._is_polling:
            self._is_polling = True
            self._start(self._poll(records))

    async def pass_back(
        self, visit: Visit, worker: str, question: str, answers: Json | None
    ) -> None:
        """Returns once the question is this worker's to settle, or another has begun to."""
        if worker == self.worker:
            self._expected.pop(question, None)
            return
        records, deadline = visit.deployment.records, time.monotonic() + PICK_UP_SECONDS
        await records.add(visit.record(_inbox(worker) + question, encode(answers), PICK_UP_SECONDS))
        while time.monotonic() < deadline and not await records.get(f"{question}/outcome"):
            await asyncio.sleep(POLL_SECONDS / 4)

    async def _poll(self, records: Records) -> None:
        inbox = _inbox(self.worker)
        while self._expected:
            with suppress(StoreError):  # The store logs its own failures.
                for name, answers in (await records.scan(inbox)).items():
                    if expected := self._expected.pop(name.removeprefix(inbox), None):
                        self._start(_settle(expected[1], decode(answers)))
            await asyncio.sleep(POLL_SECONDS)
            now = time.monotonic()
            self._expected = {name: each for name, each in self._expected.items() if each[0] > now}
        self._is_polling = False

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _inbox(worker: str) -> str:
    return f"mcp/inbox/{worker}/"


async def _settle(settle: Settle, answers: Json | None) -> None:
    with suppress(*EXPECTED):  # The worker that holds the client says that the outcome is unknown.
        await settle(answers)
