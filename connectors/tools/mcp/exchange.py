"""One caller's request to a server, and the questions that the server asks meanwhile."""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from connectors.json import Json
from connectors.source import Caller, InputRequired, SourceError

PARKED_PREFIX = "toolweave-parked-"
PARKED_SECONDS = 600
MAX_PARKED = 1000
LOG_LEVELS = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]

#: HTTP transports keep this while they read a request's own stream.
current: ContextVar["Exchange | None"] = ContextVar("exchange", default=None)


@dataclass(slots=True, eq=False)
class Exchange:
    method: str
    params: Json
    caller: Caller | None = None
    #: What the server asked while there was nobody to answer.
    unanswered: str | None = None
    #: For a request that can be parked: each question, with where its answer goes.
    questions: "asyncio.Queue[tuple[Json, asyncio.Future[Json]]] | None" = None
    #: Set when the caller has gone. Many servers never end the stream of a cancelled request.
    is_abandoned: bool = False
    hang_up: Callable[[], object] = lambda: None

    @property
    def owner(self) -> tuple[str, str | None] | None:
        return (self.caller.key, self.caller.user) if self.caller else None

    @property
    def modes(self) -> Json:
        """The ways in which the caller can be asked. Declaring no mode means forms."""
        declared = self.caller.peer.elicitation if self.caller and self.caller.peer else None
        return {} if declared is None else declared or {"form": {}}

    def can_ask(self, question: Json) -> bool:
        return str(question.get("mode", "form")) in self.modes

    async def ask(self, question: Json) -> Json | None:
        if self.questions is None or not self.can_ask(question):
            self.unanswered = question["message"]
            return None
        answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self.questions.put_nowait((question, answer))
        return await answer

    async def progress(self, progress: float, total: float | None, message: str | None) -> None:
        if self.caller and self.caller.peer:
            fields = {"progress": progress, "total": total, "message": message}
            params = {name: value for name, value in fields.items() if value is not None}
            await self.caller.peer.notify("notifications/progress", params)

    async def log(self, params: Json) -> None:
        peer = self.caller.peer if self.caller else None
        wanted = LOG_LEVELS[LOG_LEVELS.index(peer.log_level) :] if peer and peer.log_level else ()
        if peer and params["level"] in wanted:
            await peer.notify("notifications/message", params)


@dataclass(slots=True)
class _Parked:
    exchange: Exchange
    task: asyncio.Task[Json]
    answer: asyncio.Future[Json]
    expiry: asyncio.TimerHandle


class Parking:
    """Makes a handshake-era server's questions look like those of 2026-07-28.

    The older server asks in the middle of a request and waits. That request is parked here, the
    caller gets `InputRequired`, and the caller's next request takes it up again.
    """

    def __init__(self) -> None:
        self._parked: dict[str, _Parked] = {}

    async def run(self, exchange: Exchange, request: Coroutine[Any, Any, Json]) -> Json:
        exchange.questions = asyncio.Queue()
        task = asyncio.create_task(request)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await self._watch(exchange, task)

    async def resume(self, state: str, answers: Json | None, again: Exchange) -> Json:
        parked = self._parked.get(state)
        if parked is None or _identity(parked.exchange) != _identity(again):
            raise SourceError("it is no longer waiting for this answer. The call was not repeated")
        del self._parked[state]
        parked.expiry.cancel()
        parked.exchange.caller = again.caller
        if not parked.answer.done():
            parked.answer.set_result((answers or {}).get("input") or {"action": "cancel"})
        return await self._watch(parked.exchange, parked.task)

    def close(self) -> None:
        for state in list(self._parked):
            self._abandon(state)

    async def _watch(self, exchange: Exchange, task: asyncio.Task[Json]) -> Json:
        assert exchange.questions is not None
        asked = asyncio.create_task(exchange.questions.get())
        try:
            await asyncio.wait((task, asked), return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            task.cancel()
            raise
        finally:
            asked.cancel()
        if task.done():
            return task.result()
        if len(self._parked) >= MAX_PARKED:
            self._abandon(next(iter(self._parked)))
        question, answer = asked.result()
        state = PARKED_PREFIX + secrets.token_urlsafe()
        expiry = asyncio.get_running_loop().call_later(PARKED_SECONDS, self._abandon, state)
        self._parked[state] = _Parked(exchange, task, answer, expiry)
        raise InputRequired({"input": {"method": "elicitation/create", "params": question}}, state)

    def _abandon(self, state: str) -> None:
        parked = self._parked.pop(state)
        parked.expiry.cancel()
        if not parked.answer.done():
            parked.answer.set_result({"action": "cancel"})
        parked.task.cancel()


def _identity(exchange: Exchange) -> object:
    params = exchange.params
    return exchange.owner, exchange.method, params.get("name"), params.get("uri")
