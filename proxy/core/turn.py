"""One request, from its checks to its stored steps. Every face that has a model comes here."""

import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import dataclass

from connectors.json import Json, encode
from connectors.source import Caller
from proxy.config.references import provider_of
from proxy.core import ids
from proxy.core.approvals import settle
from proxy.core.client_tools import ClientTools
from proxy.core.deployment import Deployment
from proxy.core.errors import EXPECTED, as_proxy_error, invalid
from proxy.core.events import Answer, Event, ServerCall
from proxy.core.failover import Failover
from proxy.core.gateway import Gateway
from proxy.core.loop import Loop, StepEnded
from proxy.core.marks import calls_mark, extend_trail, message_mark, text_mark, trails
from proxy.core.matching import Match, StoredStep, TurnBody, match_turns
from proxy.core.observer import TurnReport
from proxy.core.policy import Key
from proxy.core.repeats import RepeatGuard
from proxy.core.reply import Reply
from proxy.core.request import Request, read_request, required
from proxy.core.restore import Restored, restore
from proxy.core.storage import Scope, StoredTurn
from proxy.core.tools import Narrowing, open_tools


@dataclass(slots=True)
class Arrival:
    """A request as a face hands it over."""

    key: Key
    face: str
    #: In chat form, whatever API it came in.
    body: Json
    #: As it was sent, to recognise a retry by.
    raw: bytes
    headers: Mapping[str, str]
    narrowing: Narrowing | None = None


@dataclass(slots=True)
class Turn:
    id: str
    deployment: Deployment
    key: Key
    caller: Caller
    scope: Scope
    #: The conversation's token: the request's, an inherited one or a new one.
    token: str
    request: Request
    matches: list[Match]
    restored: Restored
    loop: Loop

    @property
    def gateway(self) -> Gateway:
        return self.loop.gateway

    @property
    def restored_turns(self) -> int:
        return sum(1 for match in self.matches if match.body.steps)

    async def run(self) -> AsyncGenerator[Event]:
        """Yields events up to `Finished`, or raises `ProxyError`."""
        loop, report, started = self.loop, TurnReport(self.caller), time.perf_counter()
        reply = Reply(
            self.id,
            loop.tools.toolset,
            loop.client_tools,
            wants_json=self.request.wants_json,
            mints_ids=not (self.request.token or self.key.is_public),
        )
        for observer in self.deployment.observers:
            observer.started(report)
        try:
            if self.restored.approvals:
                async with aclosing(loop.watch(self._settle_approvals())) as calls:
                    async for call in calls:
                        yield call
            loop.history.cap(self.gateway.max_restored_chars)
            async with aclosing(loop.run()) as events:
                async for event in events:
                    if isinstance(event, StepEnded):
                        reply.add(event)
                    elif isinstance(event, ServerCall):
                        yield event
                    elif shown := reply.show(event):
                        yield shown
            finished = reply.finish(loop.tools.calls.log)
            answer = finished.answers[0]
            await self._store(reply, answer)
            if loop.stream:
                for piece in reply.held_back(answer):
                    yield piece
            report.outcome = answer.finish_reason
        except EXPECTED as failure:
            error = as_proxy_error(failure)
            error.retry_may_help &= not loop.tools.calls.any_ran
            report.outcome = error.code
            raise error from None
        finally:
            report.usage, report.seconds = reply.usage, time.perf_counter() - started
            for observer in self.deployment.observers:
                observer.ended(report)
        yield finished

    async def _settle_approvals(self) -> None:
        ttl = self.deployment.config.conversation_ttl
        for approval in self.restored.approvals:
            await settle(approval, self.loop.tools, self.deployment.records, ttl)

    async def _store(self, reply: Reply, answer: Answer) -> None:
        request, toolset, hides = self.request, self.loop.tools.toolset, reply.hides_anything
        # Under a token, a plain answer is noted too, or it could pass for an equal, hidden one.
        noted = request.token and (self.matches or toolset.offered())
        if self.key.is_public or not (hides or noted or self.loop.tools.calls.any_ran):
            return
        parent = self.matches[-1].turn.id if self.matches else None
        body = TurnBody(message_mark(request.messages[-1]), parent, state=toolset.state())
        text = text_mark(answer.text)
        if hides:
            body.steps = [StoredStep(ended.step.message, ended.results) for ended in reply.steps]
            body.text, body.handed = text, reply.handed
        mark, trail = calls_mark(answer.calls) if answer.calls else text, None
        if request.token:
            *_, body.history = trails(request.messages)
        elif request.user:
            *_, before = trails(request.messages)
            trail = extend_trail(before, mark)
        turn = StoredTurn(
            self.id, self.scope, self.token, time.time_ns(), mark, trail, encode(body)
        )
        await self.deployment.turns.save(turn, self.deployment.config.conversation_ttl)


async def begin_turn(deployment: Deployment, arrival: Arrival) -> Turn:
    """Everything that can be refused is refused here, before any model call."""
    key, config = arrival.key, deployment.config
    key.check_fields(arrival.body)
    gateway, models = deployment.route(key, required(arrival.body, "model"))
    gateway.check_tool_handler()
    request = read_request(arrival.body, gateway.defaults, arrival.headers)
    options, provider = request.options, config.providers[provider_of(models[0])]
    key.cap_output(options)
    client_tools = ClientTools(gateway, key, request.fields.get("tools", []))

    scope, matches = Scope(key.name, gateway.name, request.user or ""), dict[int, Match]()
    if not key.is_public:
        matches = await match_turns(deployment.turns, scope, request.messages, request.token)
    matched = list(matches.values())
    token = request.token or (matched[-1].turn.conversation if matched else ids.new_token())
    metadata = request.fields.get("metadata", {})
    caller = Caller(
        key.name, gateway.name, request.user, token, metadata, arrival.headers, arrival.face
    )

    room = provider.max_tools - len(client_tools.definitions)
    tools = await open_tools(
        deployment, gateway, key, caller, request.fields, room, arrival.narrowing
    )
    toolset = tools.toolset
    if matched:
        toolset.restore(matched[-1].body.state)
        deployment.turns.touch([match.turn.id for match in matched], config.conversation_ttl)
    client_tools.check_against(toolset)
    if "tool_choice" in options:
        options["tool_choice"] = client_tools.checked_choice(options["tool_choice"], toolset)
    restored = restore(request.messages, matches)
    history = restored.history
    history.add_instructions([gateway.settings.instructions, *toolset.instructions])

    if toolset.offered():
        if options.get("n", 1) > 1:
            fix = 'Set `n` to 1, or leave them out with `"exclude_tools": ["*"]`.'
            raise invalid("n", f"Server-side tools would run once for each choice. {fix}")
        if guard := RepeatGuard.of(deployment.records, key.name, arrival.headers, arrival.raw):
            await guard.admit()
            tools.calls.before_effect = guard.record

    loop = Loop(
        gateway,
        Failover(deployment, gateway, caller, models, history),
        tools,
        client_tools,
        history,
        options,
        stream=request.fields.get("stream", False),
        media=provider.media,
        max_calls=config.limits.max_calls_per_step,
    )
    turn_id = ids.new_turn_id()
    return Turn(turn_id, deployment, key, caller, scope, token, request, matched, restored, loop)
