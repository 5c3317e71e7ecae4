"""Starts servers, reads what they cost, and stops them."""

import asyncio
import os
import signal
import socket
import subprocess
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import psutil

ROOT = Path(__file__).resolve().parent.parent
LAUNCHERS = ROOT / "benchmarks" / "launchers"
_CORES = sorted(os.sched_getaffinity(0))
#: What is measured has one core to itself. The client and the fakes share the others.
MEASURED_CORES = _CORES[-1:]
OTHER_CORES = _CORES[:-1] or _CORES


class BenchmarkError(Exception):
    """Something did not start, or gave a wrong answer, so its figures would mean nothing."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
        return port


@dataclass
class Server:
    process: psutil.Popen
    url: str
    log: Path
    #: By `time.perf_counter`.
    launched: float

    def tree(self) -> list[psutil.Process]:
        """The server and its descendants, less any fake that it runs as a stdio source."""
        found: list[psutil.Process] = [self.process]
        for child in self.process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if "benchmarks.fakes" not in child.cmdline():
                    found.append(child)
        return found

    def cpu_seconds(self) -> float:
        """User and system time, that of children that have ended included."""
        return sum(sum(process.cpu_times()[:4]) for process in self.tree())

    def memory_mib(self) -> float:
        return sum(process.memory_info().rss for process in self.tree()) / 2**20

    def peak_memory_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024

    def last_words(self) -> str:
        status = self.process.poll()
        state = "is running" if status is None else f"ended with status {status}"
        return f"It {state}. Its log ends:\n{self.log.read_text(errors='replace')[-1500:]}"


@asynccontextmanager
async def serving(
    command: Sequence[object],
    port: int,
    folder: Path,
    *,
    env: Mapping[str, str] | None = None,
    ready: str = "/health",
    cores: Sequence[int] = MEASURED_CORES,
) -> AsyncIterator[Server]:
    """Runs a command in `folder` until the block ends. It sees none of the caller's variables."""
    log = folder / f"{port}.log"
    base = {"PATH": os.environ["PATH"], "HOME": str(folder), "PYTHONPATH": str(ROOT)}
    launched = time.perf_counter()
    with log.open("ab") as output:
        process = psutil.Popen(
            [str(word) for word in command],
            cwd=folder,
            env=base | dict(env or {}),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )
    server = Server(process, f"http://127.0.0.1:{port}", log, launched)
    try:
        await _until_ready(server, ready)
        yield server
    finally:
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            process.terminate()
            await asyncio.to_thread(process.wait, 3)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


async def _until_ready(server: Server, path: str) -> None:
    deadline = time.monotonic() + 300
    async with aiohttp.ClientSession() as session:
        while server.process.poll() is None and time.monotonic() < deadline:
            with suppress(aiohttp.ClientError):
                async with session.get(server.url + path) as response:
                    if response.status < 500:
                        return
            await asyncio.sleep(0.02)
    raise BenchmarkError(f"it did not start:\n{server.last_words()}")
