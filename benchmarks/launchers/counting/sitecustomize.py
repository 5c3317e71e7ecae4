"""On `PYTHONPATH`, this makes every worker write its number of tasks to a file at SIGWINCH."""

import asyncio
import os
import signal
from contextlib import suppress
from pathlib import Path


def count_tasks(*_: object) -> None:
    with suppress(RuntimeError):  # Only workers run an event loop.
        Path(f"{os.getpid()}.tasks").write_text(str(len(asyncio.all_tasks())))


signal.signal(signal.SIGWINCH, count_tasks)
