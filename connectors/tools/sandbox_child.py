"""The child's end of a `Sandbox`: JSON lines on standard input and output."""

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from connectors.json import Json, decode, encode

MAX_MEMORY_BYTES = 768 * 1024 * 1024


def serve(work: Callable[[Json], Json]) -> None:
    """Do each job that arrives, until the parent goes away."""
    # A signal to the whole group is for the parent, which lets its requests finish.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _limit("RLIMIT_DATA", MAX_MEMORY_BYTES)
    _limit("RLIMIT_CORE", 0)
    if sys.platform != "win32":
        os.nice(5)
    message = _exchange({})
    while True:
        # The parent keeps the time. This ends a job whose parent was killed.
        _limit("RLIMIT_CPU", int(time.process_time() + message["seconds"]) + 3)
        message = _exchange({"outcome": work(message["job"])})


def ask(question: Json) -> Json:
    return _exchange({"question": question})


def _exchange(message: Json) -> Json:
    sys.stdout.buffer.write(encode(message) + b"\n")
    sys.stdout.buffer.flush()
    if not (line := sys.stdin.buffer.readline()):
        os._exit(0)  # An exception would be caught by the engine that asked.
    reply: Json = decode(line)
    return reply


def _limit(name: str, value: int) -> None:
    if sys.platform != "win32":
        import resource

        kind = getattr(resource, name)
        with suppress(ValueError, OSError):  # A stricter limit is already in force.
            resource.setrlimit(kind, (value, resource.getrlimit(kind)[1]))
