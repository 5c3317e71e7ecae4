"""Child processes for work that a model's input could make endless or huge.

The engines in them have limits of their own, but only a process can be stopped at any moment,
and crash alone. `sandbox_child` is the other end.
"""

import asyncio
import os
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from connectors.json import Json, decode, encode
from connectors.source import SourceError

IDLE_SECONDS = 60
_START_SECONDS = 30
_MAX_MESSAGE_BYTES = 256 * 1024 * 1024
# What Python itself needs to start on some systems.
_INHERITED = ("LD_LIBRARY_PATH", "PYTHONHOME", "SYSTEMROOT")

Answerer = Callable[[Json], Awaitable[Json]]


class _Child:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self.process, self._input, self._output = process, process.stdin, process.stdout
        self.last_used = 0.0

    def send(self, message: Json) -> None:
        self._input.write(encode(message) + b"\n")

    async def receive(self, seconds: float) -> Json:
        async with asyncio.timeout(seconds):
            message: Json = decode(await self._output.readuntil())
        return message

    async def kill(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()
        self._input.close()
        await self.process.wait()


class Sandbox:
    """Runs jobs, one at a time in each child. Children start on demand and are used again."""

    def __init__(self, module: str, max_children: int = 8) -> None:
        self._module = module
        self._idle: list[_Child] = []
        self._slots = asyncio.Semaphore(max_children)
        self._reaper: asyncio.Task[None] | None = None

    async def run(self, job: Json, seconds: float, answer: Answerer | None = None) -> Json:
        """`answer` serves the job's questions, and its time is not counted.

        Raises `SourceError` if the job had to be stopped.
        """
        async with self._slots:
            child = self._take_idle() or await self._start()
            try:
                outcome = await _converse(child, job, seconds, answer)
            except BaseException:
                await child.kill()
                raise
            child.last_used = time.monotonic()
            self._idle.append(child)
            if self._reaper is None or self._reaper.done():
                self._reaper = asyncio.create_task(self._reap())
            return outcome

    def _take_idle(self) -> _Child | None:
        self._idle = [child for child in self._idle if child.process.returncode is None]
        return self._idle.pop() if self._idle else None

    async def _start(self) -> _Child:
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        env |= {"PYTHONPATH": os.pathsep.join(sys.path), "TOKIO_WORKER_THREADS": "1"}
        pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", self._module),
            stdin=pipe,
            stdout=pipe,
            stderr=nowhere,
            env=env,
            limit=_MAX_MESSAGE_BYTES,
        )
        child = _Child(process)
        try:
            await child.receive(_START_SECONDS)
        except BaseException as error:
            await child.kill()
            if isinstance(error, Exception):
                raise RuntimeError(f"`python -m {self._module}` did not start.") from error
            raise
        return child

    async def _reap(self) -> None:
        """Ends idle children, and all of them when the event loop closes."""
        try:
            while self._idle:
                if (left := self._idle[0].last_used + IDLE_SECONDS - time.monotonic()) > 0:
                    await asyncio.sleep(left)
                else:
                    await self._idle.pop(0).kill()
        finally:
            while self._idle:
                await self._idle.pop().kill()


async def _converse(child: _Child, job: Json, seconds: float, answer: Answerer | None) -> Json:
    child.send({"job": job, "seconds": seconds})
    left = seconds
    while True:
        started = time.monotonic()
        try:
            message = await child.receive(left)
        except TimeoutError:
            raise SourceError(f"it was stopped at its time limit of {seconds:g} s.") from None
        except (EOFError, OSError, asyncio.LimitOverrunError):
            raise SourceError("it ran out of memory or crashed. Give it less to do.") from None
        left -= time.monotonic() - started
        if answer is None or "question" not in message:
            outcome: Json = message["outcome"]
            return outcome
        child.send(await answer(message["question"]))
