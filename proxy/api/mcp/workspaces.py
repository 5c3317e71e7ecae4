"""Keeps the shell's files from one call to the next, as a chat's stored turns do."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from hashlib import sha256
from weakref import WeakValueDictionary

from connectors.json import decode, encode
from connectors.result import Result
from proxy.api.mcp.visit import Visit

_NOT_KEPT = Result.of(
    "[Files do not last beyond this command, since the client sends no `X-Conversation-Token`.]"
)


class Workspaces:
    def __init__(self) -> None:
        self._in_order = WeakValueDictionary[str, asyncio.Lock]()

    async def run(self, visit: Visit, command: Callable[[], Awaitable[Result]]) -> Result:
        caller, toolset, records = visit.caller, visit.tools.toolset, visit.deployment.records
        if visit.client.conversation is None:
            result = await command()
            note = _NOT_KEPT.content if toolset.state() else ()
            return replace(result, content=(*result.content, *note))
        owner = encode((caller.key, caller.gateway, caller.user, caller.conversation))
        name = f"mcp/workspace/{sha256(owner).hexdigest()}"
        lock = self._in_order.setdefault(name, asyncio.Lock())
        async with lock:
            if stored := await records.get(name):
                toolset.restore(decode(stored))
            result = await command()
            if (state := toolset.state()) or stored:
                await records.put(visit.record(name, encode(state)))
        return result
