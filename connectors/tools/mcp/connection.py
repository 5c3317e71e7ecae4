"""One session with a server, from its greeting to its end."""

import asyncio
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import Context
from typing import Any

import anyio
import mcp_types as types
from mcp import MCPError
from mcp.client import ClientRequestContext, IncomingMessage
from mcp.client.subscriptions import listen
from mcp.shared.dispatcher import Dispatcher
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError

from connectors.http import HttpError
from connectors.json import Json
from connectors.result import cut
from connectors.source import RefusedError
from connectors.tools.mcp.dialing import Dialer
from connectors.tools.mcp.exchange import Exchange, current
from connectors.tools.mcp.failure import Failure, SessionLost, redact
from connectors.tools.mcp.session import Session
from connectors.tools.mcp.stateless import NOT_MCP

#: How long a server may take to greet us or answer a ping, unless its `timeout` is longer.
PATIENCE_SECONDS = 60
NO_COMMON_VERSION = "it speaks no protocol version that Toolweave does"
CLIENT = types.Implementation(name="toolweave", version="1")
CHANGES = {f"notifications/{kind}/list_changed": kind for kind in ("tools", "prompts", "resources")}


class Connection:
    """The SDK's contexts must be entered and left by one task, so each connection has its own."""

    session: Session

    def __init__(
        self,
        dialer: Dialer,
        forwarded: Mapping[str, str],
        timeout: float,
        on_change: Callable[[str], None],
        on_lost: Callable[[], None],
    ) -> None:
        self.is_open = self.was_open = False
        self.is_stateful = True
        self.exchanges: dict[Exchange, None] = {}
        self._dialer = dialer
        self._forwarded = forwarded
        self._patience = max(timeout, PATIENCE_SECONDS)
        self._on_change = on_change
        self._on_lost = on_lost
        self._failure: Failure | None = None
        self._settled = asyncio.Event()
        self._doubted = asyncio.Event()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + self._patience)
        self.task = asyncio.create_task(self._run(), context=Context())

    @property
    def is_one_post_each(self) -> bool:
        return self.session.is_modern and not self.is_stateful

    async def opened(self) -> None:
        await self._settled.wait()
        if not self.is_open:
            raise Failure(str(self._failure), sent=False)

    async def send(self, exchange: Exchange) -> Json:
        if not self.is_open:
            raise SessionLost(str(self._failure))
        self.exchanges[exchange] = None
        previous = current.set(exchange)
        try:
            return await self.session.relay(exchange)
        except asyncio.CancelledError:
            exchange.is_abandoned = True
            asyncio.get_running_loop().call_later(1, lambda: exchange.hang_up())
            self._doubted.set()
            raise
        except Exception as error:
            explained = self._explain(error)
            if isinstance(explained, Failure) and explained.status in (400, 404, 405):
                self.lose(SessionLost())  # Another kind of server has taken its place.
            elif isinstance(explained, SessionLost):
                self.lose(explained)
            elif _blames_session(explained):
                self._doubted.set()
            raise explained from None
        finally:
            current.reset(previous)
            del self.exchanges[exchange]
            if not self.is_open and not self.exchanges:
                self._scope.cancel()

    def lose(self, reason: Failure) -> None:
        """Take no more requests. After a lost session, those in flight get their own refusals."""
        self._failure = self._failure or reason
        if not self._settled.is_set():
            return  # Only this way of reaching the server has failed.
        self.is_open = False
        self._on_lost()
        if not (isinstance(reason, SessionLost) and self.exchanges):
            self._scope.cancel()

    def close(self) -> None:
        self.is_open = False
        self._failure = self._failure or Failure("its connection was closed")
        self._scope.cancel()

    def new_session(self, dispatcher: Dispatcher[Any]) -> Session:
        return Session(
            dispatcher=dispatcher,
            client_info=CLIENT,
            elicitation_callback=self._on_question,
            message_handler=self._on_notification,
        )

    async def _run(self) -> None:
        failures: list[Failure] = []
        try:
            with self._scope:
                for way in self._dialer.ways(self, self._forwarded, failures):
                    try:
                        async with way as (self.session, self.is_stateful):
                            await self._serve()
                    except Exception as error:
                        explained = self._explain(error)
                        if isinstance(explained, RefusedError):
                            explained = Failure(f"it refused to connect ({explained})")
                        failures.append(explained)
                    if self._settled.is_set():
                        break
                    self._failure = None
        finally:
            timed_out = self._scope.cancel_called or not failures
            self._settled.set()
            self.lose(Failure("it did not answer in time") if timed_out else failures[-1])

    async def _serve(self) -> None:
        async with anyio.create_task_group() as tasks:
            if self.session.is_modern:
                listening = asyncio.Event()
                tasks.start_soon(self._listen, listening)
                with anyio.move_on_after(1):  # So that no change falls between list and stream.
                    await listening.wait()
            if self._failure:
                raise self._failure
            self._scope.deadline = math.inf
            self.is_open = self.was_open = True
            self._settled.set()
            await (anyio.sleep_forever() if self.is_one_post_each else self._watch_health())

    async def _watch_health(self) -> None:
        """Tell a wedged server from a slow one, and a lost session from a tool's own error."""
        probe = Exchange("server/discover" if self.session.is_modern else "ping", {})
        while await self._doubted.wait():
            try:
                async with asyncio.timeout(self._patience):
                    await self.session.relay(probe)
            except TimeoutError:
                self.lose(Failure("it stopped answering"))
            except Exception as error:
                if _blames_session(self._explain(error)):
                    self.lose(SessionLost())
            self._doubted.clear()

    async def _listen(self, listening: asyncio.Event) -> None:
        """From 2026-07-28 on, change notices come only to a client that subscribes."""
        offered = self.session.server_capabilities
        kinds = [
            kind
            for kind in CHANGES.values()
            if getattr(getattr(offered, kind), "list_changed", False)
        ]
        wanted: Json = {f"{kind}_list_changed": True for kind in kinds}
        pause = 0.5
        while kinds:
            started = anyio.current_time()
            with suppress(Exception):
                async with listen(self.session, **wanted) as notices:
                    for kind in kinds if listening.is_set() else ():
                        self._on_change(kind)  # Whatever changed while nobody listened.
                    listening.set()
                    async for _ in notices:
                        pass  # Each also reaches `_on_notification`.
            listening.set()
            pause = 0.5 if anyio.current_time() - started > 30 else min(pause * 2, 30)
            await asyncio.sleep(pause)
        listening.set()

    async def _on_notification(self, message: IncomingMessage) -> None:
        if isinstance(message, types.LoggingMessageNotification):
            if exchange := self._concerned():
                await exchange.log(_as_json(message.params))
        elif not isinstance(message, Exception) and message.method in CHANGES:
            self._on_change(CHANGES[message.method])

    async def _on_question(
        self, context: ClientRequestContext, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        exchange = self._concerned()
        if exchange and (answer := await exchange.ask(_as_json(params))):
            return types.ElicitResult.model_validate(answer)
        return types.ErrorData(code=types.INVALID_REQUEST, message="No user can be asked here.")

    def _concerned(self) -> Exchange | None:
        """Outside a request's own stream nothing names the request, so never guess across users."""
        if exchange := current.get():
            return exchange if exchange in self.exchanges else None
        calls = [exchange for exchange in self.exchanges if exchange.caller]
        if len({call.owner for call in calls}) != 1:
            return None
        return calls[-1] if len(calls) == 1 or all(call.questions for call in calls) else None

    def _explain(self, error: BaseException) -> Failure | RefusedError:
        """The SDK's exceptions become ours here. Their own texts can quote URLs and messages."""
        match error:
            case Failure():
                return error
            case HttpError():
                return Failure(str(error), sent=error.sent)
            case BaseExceptionGroup():
                return self._explain(error.exceptions[0])
            case TimeoutError() | RequestTimeoutError():
                return Failure("it did not answer in time")
            case _ if error.__cause__:
                return self._explain(error.__cause__)
            case ConnectionClosedError():
                return Failure(str(self._failure or "the connection was lost"))
            case MCPError(code=types.UNSUPPORTED_PROTOCOL_VERSION):
                return SessionLost(NO_COMMON_VERSION)
            case MCPError() if error.code != types.PARSE_ERROR:
                text = redact(error.message, self._dialer.secrets(self._forwarded))
                return RefusedError(cut(text, 2000), error.code, error.data)
            case RuntimeError() if "protocol version" in str(error):
                return Failure(NO_COMMON_VERSION)
        return Failure(NOT_MCP)


def _as_json(params: types.ElicitRequestParams | types.LoggingMessageNotificationParams) -> Json:
    return params.model_dump(by_alias=True, mode="json", exclude_none=True)


def _blames_session(error: Exception) -> bool:
    return "session" in str(error).lower()
