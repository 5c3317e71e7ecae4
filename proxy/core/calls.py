"""The one path that every tool call takes, from any face, the shell or the command line."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from connectors.json import Json, decode, deeper_than
from connectors.result import Result
from connectors.source import Caller, InputRequired, SourceError
from connectors.toolset import Call, Tool
from proxy.core.deployment import Deployment
from proxy.core.errors import EXPECTED
from proxy.core.events import ServerCall
from proxy.core.gateway import Gateway
from proxy.core.observer import CallReport, Outcome
from proxy.core.policy import Key

log = logging.getLogger("toolweave.calls")


class Calls:
    """Applies access rules, validation and the timeout, and reports each call of one caller."""

    def __init__(self, deployment: Deployment, gateway: Gateway, key: Key, caller: Caller) -> None:
        #: The last event of each call so far.
        self.log: list[ServerCall] = []
        self.any_ran = False
        self.on_start: Callable[[], None] = lambda: None
        self.on_event: Callable[[ServerCall], None] = lambda _: None
        #: Awaited before a call that may have a side effect. It raises to stop the turn.
        self.before_effect: Callable[[], Awaitable[None]] | None = None
        self.needs_approval: Callable[[Tool], bool] = gateway.needs_approval
        self._observers = deployment.observers
        self._max_depth = deployment.config.limits.max_json_depth
        self._gateway = gateway
        self.key = key
        self._caller = caller

    async def run(
        self, tool: Tool | None, call: Call, *, approved: bool = False, refusal: str = ""
    ) -> Result:
        """`tool` is None for a name that nobody offered. With a `refusal`, it is only reported.

        The result is whole; see `max_chars`.
        """
        source = tool.source if tool else ""
        started, place = time.perf_counter(), len(self.log)
        report = CallReport(self._caller, source, call.name, call.id, call.arguments)
        for observer in self._observers:
            observer.started(report)
        self.log.append(ServerCall(call, source))
        self.on_start()
        self.on_event(self.log[place])
        try:
            report.outcome, result = await self._attempt(tool, call, approved, refusal)
        except InputRequired:
            report.outcome = "input_required"
            raise
        finally:
            report.seconds = time.perf_counter() - started
            for observer in self._observers:
                observer.ended(report)
        self.log[place] = ServerCall(call, source, result, self.max_chars(tool))
        self.on_event(self.log[place])
        return result

    def max_chars(self, tool: Tool | None) -> int:
        """How much of a result a model may read."""
        return (tool and tool.max_result_chars) or self._gateway.max_result_chars

    def arguments(self, tool: Tool, call: Call) -> Json:
        """Raises `ValueError`, with a message for the model."""
        try:
            arguments = decode(call.arguments) if call.arguments.strip() else {}
        except ValueError as error:
            raise ValueError(f"they are not valid JSON ({error})") from None
        if type(arguments) is not dict:
            raise ValueError("they must be one JSON object")
        if len(call.arguments) > self._max_depth and deeper_than(arguments, self._max_depth):
            raise ValueError(f"they are nested more than {self._max_depth} deep")
        if problem := tool.check(arguments):
            raise ValueError(problem)
        return arguments

    async def _attempt(
        self, tool: Tool | None, call: Call, approved: bool, refusal: str
    ) -> tuple[Outcome, Result]:
        if tool is None or not self.key.may_call(tool):
            message = f"There is no tool named `{call.name:.100}`. Use one of those offered."
            return "denied" if tool else "invalid", Result.error(message)
        if refusal:
            return "denied", Result.error(f"`{tool.name}` was not run: {refusal}")
        try:
            arguments = self.arguments(tool, call)
        except ValueError as problem:
            message = f"`{tool.name}` was not run. Fix its arguments and call it again: {problem}"
            return "invalid", Result.error(message)
        if not approved:
            if self.needs_approval(tool):
                return "denied", Result.error(f"`{tool.name}` was not run: it needs approval.")
            if self.before_effect and not tool.read_only:
                await self.before_effect()
        self.any_ran = True
        try:
            async with asyncio.timeout(tool.timeout):
                result = await tool.run(arguments, self._caller)
        except TimeoutError:
            message = f"`{tool.name}` timed out after {tool.timeout} s, so its outcome is unknown."
            return "timeout", Result.error(message)
        except SourceError as error:
            result = Result.error(f"`{tool.name}` failed: {error}")
        except (InputRequired, *EXPECTED):
            raise
        except Exception:
            log.exception("Tool `%s` of source `%s` failed.", tool.name, tool.source)
            result = Result.error(f"`{tool.name}` failed, and its outcome is unknown.")
        return "error" if result.is_error else "ok", result
