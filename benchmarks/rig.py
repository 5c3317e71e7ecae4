"""What surrounds a contender: a scratch folder, the fakes, and what they have seen."""

import sys
import tempfile
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from benchmarks.processes import OTHER_CORES, Server, free_port, serving
from benchmarks.workloads import Workload


@dataclass(frozen=True)
class Rig:
    folder: Path
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def journal(self) -> Path:
        """The ticket of each tool call that ran, one a line."""
        return self.folder / "journal"

    @property
    def fakes_command(self) -> list[str]:
        return [sys.executable, "-m", "benchmarks.fakes", str(self.journal)]

    def fakes(self) -> AbstractAsyncContextManager[Server]:
        return serving([*self.fakes_command, self.port], self.port, self.folder, cores=OTHER_CORES)

    def source_url(self, workload: Workload) -> str:
        return f"{self.url}/{workload.source}/{workload.name}"

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    async def seen(self) -> Counter[str]:
        async with aiohttp.request("GET", f"{self.url}/seen") as response:
            counts: dict[str, int] = await response.json()
        return Counter(counts | {"tool_calls": self.journal.read_bytes().count(b"\n")})


@asynccontextmanager
async def rigged() -> AsyncIterator[Rig]:
    # Stores belong on a disk, and /tmp is often held in memory.
    with tempfile.TemporaryDirectory(prefix="toolweave-benchmark-", dir="/var/tmp") as folder:
        rig = Rig(Path(folder), free_port())
        async with rig.fakes():
            yield rig
