"""Takes a request through the questions that its approval and its source put to the client.

A handshake-era client is asked on the spot. From 2026-07-28 on, the reply holds the questions and
a `requestState`, and the client sends the request again. That state is a random token. With the
request and its caller it names a record in the store, so it holds on every node, for nothing else.
"""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256

import mcp_types as types
import msgspec
from mcp import MCPError

from connectors.json import Json, decode, dumps, encode
from connectors.source import InputRequired
from proxy.api.mcp.handover import Handover
from proxy.api.mcp.peer import CANCEL, Approval, ClientPeer
from proxy.api.mcp.visit import Context, Visit, counted
from proxy.core.errors import invalid
from proxy.core.once import once

MAX_ROUNDS = 100
#: Gives the result, or raises `InputRequired` to be called again with the peer's answers.
Attempt = Callable[[ClientPeer], Awaitable[Json]]

_UNKNOWN = "The request was answered and started, but its outcome is unknown. It was not repeated."


class _Asked(msgspec.Struct):
    approval: Approval
    #: The source's own.
    state: str | None
    conversation: str | None
    worker: str


@dataclass(slots=True)
class Questions:
    _handover: Handover = field(default_factory=Handover)

    async def see_through(self, ctx: Context, subject: object, attempt: Attempt) -> Json:
        """`subject` is the source and what is asked of it. Answers hold for that alone."""
        visit, peer, params = ctx.lifespan_context, ClientPeer(ctx), ctx.params or {}
        visit.caller.peer = peer
        request = _Request(visit, peer, (ctx.method, subject), attempt, self._handover)
        if peer.is_modern:
            peer.answers = params.get("inputResponses")
            if (token := params.get("requestState")) is not None:
                return await request.resume(token)
        return await request.advance()


@dataclass(slots=True)
class _Request:
    visit: Visit
    peer: ClientPeer
    subject: object
    attempt: Attempt
    handover: Handover

    async def advance(self) -> Json:
        peer = self.peer
        for _ in range(MAX_ROUNDS):
            try:
                return await self.attempt(peer)
            except InputRequired as need:
                questions, peer.state = need.questions, need.state
            if not all(map(peer.can_answer, questions.values())):
                peer.answers = dict.fromkeys(questions, CANCEL)
            elif peer.is_modern:
                return await self._suspend(questions)
            else:
                peer.answers = {name: await peer.ask(each) for name, each in questions.items()}
        raise MCPError(types.INTERNAL_ERROR, f"The source asked more than {MAX_ROUNDS} times.")

    async def resume(self, token: str) -> Json:
        name, records = self._name(token), self.visit.deployment.records
        if (stored := await records.get(name)) is None:
            message = (
                "This `requestState` has expired, or belongs to another request or caller. "
                "Nothing was run: send the request again without it."
            )
            raise invalid("requestState", message, "invalid_request_state")
        asked = msgspec.json.decode(stored, type=_Asked)
        self.peer.approval, self.peer.state = asked.approval, asked.state
        self.visit.caller.conversation = asked.conversation
        if asked.state is not None:
            await self.handover.pass_back(self.visit, asked.worker, name, self.peer.answers)
        outcome = decode(await self._settle(name, self.peer.answers))
        if "error" in outcome:
            raise MCPError(**outcome["error"])
        return dict(outcome["result"])

    async def _suspend(self, questions: Json) -> Json:
        visit, peer, token = self.visit, self.peer, secrets.token_urlsafe()
        name, records = self._name(token), visit.deployment.records
        asked = _Asked(peer.approval, peer.state, visit.caller.conversation, self.handover.worker)
        await records.put(visit.record(name, encode(asked)))
        if peer.state is not None:
            self.handover.expect(records, name, partial(self._settle, name))
        return {"resultType": "input_required", "inputRequests": questions, "requestState": token}

    async def _settle(self, name: str, answers: Json | None) -> str:
        """The first answer counts. Whoever sends the same state again gets its outcome."""

        async def work() -> str:
            self.peer.answers = answers
            try:
                return dumps({"result": await self.advance()})
            except MCPError as failure:
                return dumps({"error": failure.error.model_dump()})

        deployment = self.visit.deployment
        place = self.visit.record(f"{name}/outcome", ttl=deployment.config.conversation_ttl + 60)
        unknown = dumps({"error": {"code": types.INTERNAL_ERROR, "message": _UNKNOWN}})
        with counted(deployment):
            return await once(deployment.records, place, work, unknown)

    def _name(self, token: str) -> str:
        caller = self.visit.caller
        identity = (token, caller.key, caller.gateway, caller.user, self.subject)
        return f"mcp/asked/{sha256(encode(identity, order='sorted')).hexdigest()}"
