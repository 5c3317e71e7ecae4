"""The fault run: heavy load, while everything around the proxy and part of it keeps failing."""

import asyncio
import logging
import os
import signal
import time
from collections import Counter
from contextlib import AsyncExitStack

from benchmarks.client import Client
from benchmarks.crowd import Crowd
from benchmarks.processes import LAUNCHERS, ROOT, Server, free_port
from benchmarks.results import Check
from benchmarks.rig import Rig
from benchmarks.toolweave import Toolweave, source_for
from benchmarks.workloads import FAULTY, PLAIN

REQUESTS = 10_000
#: Long enough for idle connections to close.
QUIET_SECONDS = 9
#: How far each count may grow. Each worker may keep one spare session to list a source's tools on.
SLACK = {"tasks": 16, "sockets": 8, "processes": 2, "MiB": 60}

log = logging.getLogger(__name__)


async def run(rig: Rig) -> list[Check]:
    tools = Rig(rig.new_folder(), free_port())
    toolweave = Toolweave(
        workers=2,
        env={"PYTHONPATH": os.pathsep.join(map(str, [ROOT, LAUNCHERS / "counting"]))},
        sources={w.name: source_for(tools, w) | {"prefix": f"{w.source}_"} for w in FAULTY},
    )
    async with AsyncExitStack() as stack:
        tool_server = await stack.enter_async_context(tools.fakes())
        server = await stack.enter_async_context(toolweave.serve(rig, PLAIN))
        async with Client(server.url, PLAIN) as client:
            await Crowd(client).send(REQUESTS // 10)
        before = await _at_rest(server)

        async with Client(server.url, PLAIN) as client:
            crowd = Crowd(client)
            load = asyncio.create_task(crowd.send(REQUESTS))
            for fifths, victim in enumerate(["tools", "tools", "worker", "tools"], 1):
                while crowd.begun < REQUESTS * fifths / 5 and not load.done():
                    await asyncio.sleep(0.01)
                if victim == "worker":
                    max(server.tree()[1:], key=lambda child: sum(child.cpu_times())).kill()
                    killed = time.monotonic()
                    continue
                on_stdio = set(server.process.children(recursive=True)) - set(server.tree())
                for process in [tool_server.process, *on_stdio]:
                    process.kill()
                tool_server = await stack.enter_async_context(tools.fakes())
            await load
            lost = await crowd.count_lost()
        after = await _at_rest(server)

    runs = Counter(tools.journal.read_text().split())
    twice = [ticket for ticket, count in runs.items() if count > 1]
    for ticket in twice:
        log.error("Ran %d times: %s (%s)", runs[ticket], ticket, crowd.stories.get(ticket))
    return [
        _none("Tool calls that ran twice", len(twice), len(runs)),
        _none("Acknowledged turns that were lost", lost, len(crowd.acknowledged)),
        _endings(crowd, killed),
        Check(
            "At rest, before and after",
            "about the same",
            ", ".join(f"{name} {before[name]} → {after[name]}" for name in SLACK),
            all(0 < after[name] <= before[name] + slack for name, slack in SLACK.items()),
        ),
    ]


def _none(what: str, count: int, total: int) -> Check:
    return Check(what, "none", f"{count} of {total:,}", count == 0 and total > REQUESTS / 2)


def _endings(crowd: Crowd, killed: float) -> Check:
    endings = crowd.endings + Counter(
        "cut with the worker" if 0 <= moment - killed < 5 else "cut" for moment in crowd.breaks
    )
    return Check(
        "How attempts ended",
        "an answer or a well-formed error",
        ", ".join(f"{count:,} {ending}" for ending, count in endings.most_common()),
        not endings.keys() & {"malformed", "stalled", "cut"} and endings["answered"] > REQUESTS / 2,
    )


async def _at_rest(server: Server) -> dict[str, int]:
    await asyncio.sleep(QUIET_SECONDS)
    tree = server.tree()
    for process in tree:
        process.send_signal(signal.SIGWINCH)
    await asyncio.sleep(0.5)
    counts = [server.log.with_name(f"{process.pid}.tasks") for process in tree]
    return {
        "tasks": sum(int(file.read_text()) for file in counts if file.exists()),
        "sockets": sum(len(process.net_connections("all")) for process in tree),
        "processes": len(server.process.children(recursive=True)) + 1,
        "MiB": round(server.memory_mib()),
    }
