"""Runs a configuration inside a command, with no server."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from connectors.source import Caller
from proxy.cli.terminal import err, plain
from proxy.config.errors import suggestion
from proxy.config.references import sources_of
from proxy.config.schema import Config
from proxy.core.deployment import Deployment
from proxy.core.errors import invalid
from proxy.core.feed import Feed
from proxy.core.tools import ServerTools, open_tools
from proxy.runtime import open_runtime


@asynccontextmanager
async def connected(
    config: Config, *, stored: bool, gateway: str | None = None
) -> AsyncIterator[Deployment]:
    """Without `stored`, the store is left alone. With a `gateway`, only its sources start."""
    if gateway in config.gateways:
        needed = sources_of(config.gateways[gateway], config.sources)
        config = config.model_copy(update={"sources": {n: config.sources[n] for n in needed}})
    # The commands say what went wrong themselves.
    logging.basicConfig(level=logging.CRITICAL)
    async with open_runtime(config, scratch=not stored) as runtime:
        await wait_for(runtime.deployment.feeds.values())
        yield runtime.deployment


async def wait_for(feeds: Iterable[Feed]) -> None:
    waits = {asyncio.create_task(feed.tried.wait()): feed.name for feed in feeds}
    pending = set(waits)
    with err.status("") as status:
        while pending:
            names = ", ".join(sorted(waits[task] for task in pending))
            done = f"{len(waits) - len(pending)} of {len(waits)}"
            status.update(plain(f"Connecting to sources ({done}): {names}"))
            _, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)


def choose_gateway(config: Config, name: str | None) -> str:
    names = list(config.gateways)
    if name is None and (len(names) == 1 or "default" in names):
        return "default" if "default" in names else names[0]
    if name is None or name not in names:
        problem = f"There is no gateway `{name}`." if name else "Name a gateway."
        raise invalid("gateway", f"{problem} {suggestion(name or '', names)}")
    return name


async def server_tools(
    deployment: Deployment, name: str, user: str | None = None, room: int | None = None
) -> ServerTools:
    key, gateway = deployment.local_key, deployment.gateways[name]
    caller = Caller(key.name, name, user, face="cli")
    return await open_tools(deployment, gateway, key, caller, gateway.defaults, room)
