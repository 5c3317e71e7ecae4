"""Calls that wait for the client's word. Each is decided once, on whichever node hears first."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import msgspec

from connectors.json import Json, decode, dumps, encode
from connectors.model import text_of
from connectors.toolset import Call
from proxy.core.errors import invalid
from proxy.core.gateway import APPROVAL_TOOL
from proxy.core.ids import turn_id_in
from proxy.core.storage import Record, Records, Scope, StoreError
from proxy.core.tools import ServerTools

DECLINED = "The user declined this call, so it was not run."
UNKNOWN = "Error: The call was approved and started, but its outcome is unknown."
LEASE_SECONDS = 6


@dataclass(frozen=True, slots=True)
class Approval:
    #: The minted id of the `request_approval` call.
    id: str
    #: As it was stored, whatever the client sent back.
    call: Call
    source: str
    #: The tool message with the client's answer. Settling puts the outcome in its place.
    message: Json


class _Decision(msgspec.Struct):
    outcome: str | None = None
    #: Until then, the node that runs the call is known to be alive.
    lease: float = 0


def as_approval_request(call: Call, minted_id: str) -> Call:
    arguments = {"tool": call.name, "arguments": decode(call.arguments.strip() or "{}")}
    return Call(minted_id, APPROVAL_TOOL, dumps(arguments))


def refuse_if_expired(calls: list[Call], messages: list[Json], index: int) -> None:
    """For a message that matched no turn. One that was answered long ago is merely history."""
    asks = any(call.name == APPROVAL_TOOL and turn_id_in(call.id) for call in calls)
    if asks and all(m["role"] != "assistant" for m in islice(messages, index + 1, None)):
        message = "This approval has expired, and the call was not run. Ask the model again."
        raise invalid(f"messages[{index}].tool_calls", message, "approval_expired")


@dataclass(slots=True)
class Approvals:
    records: Records
    tools: ServerTools
    scope: Scope
    conversation: str
    turn_ttl: float

    async def settle(self, approval: Approval) -> None:
        approved = text_of(approval.message.get("content")).strip() == "approve"
        claim = _Decision(lease=time.time() + LEASE_SECONDS) if approved else _Decision(DECLINED)
        if await self.records.add(self._record(approval, claim)):
            outcome = claim.outcome or await self._run(approval)
        else:
            outcome = await self._wait(approval)
        # Stored again on each use, so that the decision always outlives the turn that asked.
        await self.records.put(self._record(approval, _Decision(outcome)))
        approval.message["content"] = outcome

    async def _run(self, approval: Approval) -> str:
        tool = self.tools.toolset.find(approval.call.name)
        if tool and tool.source != approval.source:
            tool = None
        lease = asyncio.create_task(self._renew_lease(approval))
        try:
            result = await self.tools.calls.run(tool, approval.call, approved=True)
        finally:
            lease.cancel()
        return str(result.for_model(self.tools.calls.max_chars(tool)))

    async def _renew_lease(self, approval: Approval) -> None:
        while True:
            await asyncio.sleep(LEASE_SECONDS / 3)
            with suppress(StoreError):
                alive = _Decision(lease=time.time() + LEASE_SECONDS)
                await self.records.put(self._record(approval, alive))

    async def _wait(self, approval: Approval) -> str:
        while stored := await self.records.get(f"approval/{approval.id}"):
            decision = msgspec.json.decode(stored, type=_Decision)
            if decision.outcome is not None:
                return decision.outcome
            if decision.lease < time.time():
                break
            await asyncio.sleep(0.1)
        return UNKNOWN

    def _record(self, approval: Approval, decision: _Decision) -> Record:
        name, ttl = f"approval/{approval.id}", 2 * self.turn_ttl + 60
        return Record(name, encode(decision), ttl, self.scope, self.conversation)
