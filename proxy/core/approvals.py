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
from proxy.core.storage import Record, Records, StoredTurn
from proxy.core.tools import ServerTools

DECLINED = "The user declined this call, so it was not run."
UNKNOWN = "Error: The approved call was started and then cut off: outcome unknown."


@dataclass(frozen=True, slots=True)
class Approval:
    #: The minted id of the `request_approval` call.
    id: str
    #: As it was stored, whatever the client sent back.
    call: Call
    source: str
    #: The tool message with the client's answer. Settling puts the outcome in its place.
    message: Json
    #: The turn that asked. Its record must be forgotten with it and no sooner.
    turn: StoredTurn


def as_approval_request(call: Call, minted_id: str) -> Call:
    arguments = {"tool": call.name, "arguments": decode(call.arguments.strip() or "{}")}
    return Call(minted_id, APPROVAL_TOOL, dumps(arguments))


def refuse_if_expired(calls: list[Call], index: int) -> None:
    """For the last assistant message, if it matched no turn. Earlier ones are merely history."""
    if any(call.name == APPROVAL_TOOL and turn_id_in(call.id) for call in calls):
        message = "This approval has expired, and the call was not run. Ask the model again."
        raise invalid(f"messages[{index}].tool_calls", message, "approval_expired")


async def settle(approval: Approval, tools: ServerTools, records: Records, turn_ttl: float) -> None:
    turn, ttl = approval.turn, 2 * turn_ttl + 60
    place = Record(f"approval/{approval.id}", b"", ttl, turn.scope, turn.conversation)
    decide = partial(_decide, approval, tools)
    approval.message["content"] = await once(records, place, decide, UNKNOWN)


async def _decide(approval: Approval, tools: ServerTools) -> str:
    answer = text_of(approval.message.get("content")).strip()
    if answer.startswith("decline:"):
        return f"{DECLINED} Their reason:{answer.removeprefix('decline:')}"
    if answer != "approve":
        return DECLINED
    tool = tools.toolset.find(approval.call.name)
    if tool and tool.source != approval.source:
        tool = None
    result = await tools.calls.run(tool, approval.call, approved=True)
    return str(result.for_model(tools.calls.max_chars(tool)))
