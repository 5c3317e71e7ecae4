"""`tools/list` and `tools/call`."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

import mcp_types as types
from mcp import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from connectors.json import Json, dumps
from connectors.result import Result, cut
from connectors.source import InputRequired
from connectors.toolset import Call, Tool
from proxy.api.mcp.peer import ClientPeer
from proxy.api.mcp.questions import Questions
from proxy.api.mcp.validity import as_sent, without_server_info
from proxy.api.mcp.visit import Context, Visit
from proxy.api.mcp.workspaces import Workspaces
from proxy.core.approvals import DECLINED

_PAYLOAD = ("content", "structuredContent")
_CANNOT_ASK = (
    "`{}` was not run: it needs the user's approval, and this client cannot be asked. Use one "
    "that supports elicitation, over protocol 2026-07-28 or through `toolweave stdio`."
)


class Tools:
    def __init__(self, questions: Questions) -> None:
        self._questions = questions
        self._workspaces = Workspaces()
        #: By protocol version.
        self._definitions = defaultdict[str, WeakKeyDictionary[Tool, Json]](WeakKeyDictionary)

    async def list_tools(self, ctx: Context, _: types.PaginatedRequestParams) -> Json:
        catalog, version = ctx.lifespan_context.tools.toolset.offered(), ctx.protocol_version
        known = self._definitions[version]
        known.update({tool: _definition(tool, version) for tool in catalog if tool not in known})
        ctx.lifespan_context.payload = {"tools": [known[tool] for tool in catalog]}
        return {"resultType": "complete", "tools": []}

    async def call_tool(self, ctx: Context, params: types.CallToolRequestParams) -> Json:
        visit, arguments = ctx.lifespan_context, params.arguments or {}
        call = Call(f"call_{os.urandom(12).hex()}", params.name, dumps(arguments))
        tool = visit.tools.toolset.find(call.name)
        if tool is None:
            refusal = await visit.tools.toolset.call(call)  # Audited, as denied or as invalid.
            down = "".join(f" Source `{name}` is unavailable." for name in visit.tools.unavailable)
            raise MCPError(types.INVALID_PARAMS, refusal.text + down)
        attempt = partial(self._attempt, ctx, tool, call)
        subject = (tool.source, tool.own_name, arguments)
        result = await self._questions.see_through(ctx, subject, attempt)
        visit.payload = {name: result.pop(name) for name in _PAYLOAD if name in result}
        return result | {"content": []} if visit.payload else result

    async def _attempt(self, ctx: Context, tool: Tool, call: Call, peer: ClientPeer) -> Json:
        visit, result = ctx.lifespan_context, None
        # Once asked, the user's answer counts, even if the rule has since been lifted.
        if peer.approval or visit.gateway.needs_approval(tool):
            result = await _approve(visit, tool, call, peer)
        if result is None:
            run = (visit, tool, call, peer.approval == "given")
            if tool.name == "shell" and visit.gateway.settings.shell:
                result = await self._workspaces.run(visit, partial(_run_shell, *run))
            else:
                result = await _run(*run)
        return _as_wire(result, ctx.protocol_version)


async def _approve(visit: Visit, tool: Tool, call: Call, peer: ClientPeer) -> Result | None:
    """The refusal, or None once the user has approved."""
    calls = visit.tools.calls
    if peer.approval == "given":
        return None
    answer = (peer.answers or {}).get("approval") or {}
    peer.answers = peer.state = None
    if peer.approval == "asked" and answer.get("action") == "accept":
        peer.approval = "given"
        return None
    if peer.approval == "asked":
        return await _refuse(visit, tool, call, DECLINED)
    try:
        calls.arguments(tool, call)
    except ValueError:
        return await calls.run(tool, call)
    form = {
        "mode": "form",
        "message": f"Run `{tool.name}` with these arguments?\n{call.arguments}",
        "requestedSchema": {"type": "object", "properties": {}},
    }
    question = {"method": "elicitation/create", "params": form}
    if not peer.can_answer(question):
        return await _refuse(visit, tool, call, _CANNOT_ASK.format(tool.name))
    peer.approval = "asked"
    raise InputRequired({"approval": question}, None)


async def _refuse(visit: Visit, tool: Tool, call: Call, reason: str) -> Result:
    if visit.gateway.needs_approval(tool):  # Then the call path denies it, and audits that.
        await visit.tools.calls.run(tool, call)
    return Result.error(reason)


async def _run(visit: Visit, tool: Tool, call: Call, approved: bool) -> Result:
    if approved:
        return await visit.tools.calls.run(tool, call, approved=True)
    return await visit.tools.toolset.call(call)


async def _run_shell(visit: Visit, tool: Tool, call: Call, approved: bool) -> Result:
    visit.caller.peer = None  # A script cannot be taken up again where one of its tools asked.
    result = await _run(visit, tool, call, approved)
    shown = Result.of(cut(result.text, visit.tools.calls.max_chars(tool)))
    return replace(result, content=shown.content)


def _definition(tool: Tool, version: str) -> Json:
    """The source's own, less what this client's era cannot hold. Tasks are not relayed."""
    own = tool.definition | {"name": tool.name, "execution": None}
    plain = {"name": tool.name, "description": tool.description, "inputSchema": tool.parameters}
    for definition in (own, own | {"outputSchema": None}, own | plain, plain):
        if listed := as_sent("tools/list", version, "tools", [definition]):
            return listed[0]
    return plain | {"inputSchema": {"type": "object"}}


def _as_wire(result: Result, version: str) -> Json:
    content = _blocks(result.content, version)
    wire = {"resultType": "complete", "content": content, "isError": result.is_error}
    if result.structured is not None:
        if type(result.structured) is dict or version in MODERN_PROTOCOL_VERSIONS:
            wire["structuredContent"] = result.structured
        elif not content:
            wire["content"] = Result.of(result.text).content
    if result.meta:
        wire["_meta"] = without_server_info(result.meta)
    return wire


def _blocks(content: Sequence[Json], version: str) -> Sequence[Json]:
    """A block that this client's era cannot hold becomes text."""
    if all(len(block) == 2 and block["type"] == "text" for block in content):
        return content
    if valid := as_sent("tools/call", version, "content", list(content)):
        return valid
    if len(content) == 1:
        return Result.of(Result(content).text).content
    return [each for block in content for each in _blocks([block], version)]
