"""Calls that wait for the client's word. Each is decided once, on whichever node hears first."""

from dataclasses import dataclass
from functools import partial

from connectors.json import Json, decode, dumps
from connectors.model import text_of
from connectors.toolset import Call
from proxy.core.errors import invalid
from proxy.core.gateway import APPROVAL_TOOL
from proxy.core.ids import turn_id_in
from proxy.core.once import once
from proxy.core.storage import Record, Records, Scope
from proxy.core.tools import ServerTools

DECLINED = "The user declined this call, so it was not run."
UNKNOWN = "Error: The call was approved and started, but its outcome is unknown."


@dataclass(frozen=True, slots=True)
class Approval:
    #: The minted id of the `request_approval` call.
    id: str
    #: As it was stored, whatever the client sent back.
    call: Call
    source: str
    #: The tool message with the client's answer. Settling puts the outcome in its place.
    message: Json


def as_approval_request(call: Call, minted_id: str) -> Call:
    arguments = {"tool": call.name, "arguments": decode(call.arguments.strip() or "{}")}
    return Call(minted_id, APPROVAL_TOOL, dumps(arguments))


def refuse_if_expired(calls: list[Call], index: int) -> None:
    """For the last assistant message, if it matched no turn. Earlier ones are merely history."""
    if any(call.name == APPROVAL_TOOL and turn_id_in(call.id) for call in calls):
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
        name, ttl = f"approval/{approval.id}", 2 * self.turn_ttl + 60
        place = Record(name, b"", ttl, self.scope, self.conversation)
        decide = partial(self._decide, approval)
        approval.message["content"] = await once(self.records, place, decide, UNKNOWN)

    async def _decide(self, approval: Approval) -> str:
        answer = text_of(approval.message.get("content")).strip()
        if answer.startswith("decline:"):
            return f"{DECLINED} Their reason:{answer.removeprefix('decline:')}"
        if answer != "approve":
            return DECLINED
        tool = self.tools.toolset.find(approval.call.name)
        if tool and tool.source != approval.source:
            tool = None
        result = await self.tools.calls.run(tool, approval.call, approved=True)
        return str(result.for_model(self.tools.calls.max_chars(tool)))
