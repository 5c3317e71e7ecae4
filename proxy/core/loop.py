"""The loop: ask the model, run the server-side calls, and go on until it needs the client."""

import asyncio
from collections.abc import AsyncGenerator, Coroutine, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any

from connectors.json import Json
from connectors.model import CallDelta, Delta, Model, Native, Prompt, ProviderError, Step
from connectors.result import Result
from connectors.toolset import Call
from proxy.core.client_tools import ClientTools
from proxy.core.events import ServerCall
from proxy.core.gateway import Gateway
from proxy.core.history import History
from proxy.core.tools import ServerTools


@dataclass(slots=True)
class StepEnded:
    step: Step
    #: The tool messages of its server-side calls.
    results: list[Json]
    #: The calls that go to the client.
    theirs: Sequence[Call]


@dataclass(slots=True)
class Loop:
    gateway: Gateway
    model: Model
    tools: ServerTools
    client_tools: ClientTools
    history: History
    options: Json
    stream: bool
    media: bool
    max_calls: int
    native: Native | None = None

    def prompt(self, options: Json) -> Prompt:
        offered, theirs = self.tools.toolset.offered(), self.client_tools.definitions
        return Prompt(self.history.messages, offered, theirs, options, self.stream, self.native)

    async def run(self) -> AsyncGenerator[Delta | CallDelta | ServerCall | StepEnded]:
        for steps_left in range(self.gateway.settings.max_steps, -1, -1):
            options = self.options if steps_left else self.options | {"tool_choice": "none"}
            prompt = self.prompt(options)
            try:
                async with aclosing(self.model.step(prompt)) as events:
                    async for event in events:
                        if isinstance(event, Step):
                            step = event
                        else:
                            yield event
            except ProviderError:
                if steps_left:
                    raise
                step = Step({"role": "assistant", "content": ""}, "", (), "length")
            if step.calls and not steps_left:
                step = replace(step, calls=(), finish_reason="length")

            ours, theirs = self._split(step.calls) if prompt.server_tools else ((), step.calls)
            results: list[Json] = []
            if ours:
                async with aclosing(self.watch(self._run_calls(ours, results))) as calls:
                    async for call in calls:
                        yield call
            yield StepEnded(step, results, theirs)
            if theirs or not ours:
                return
            self.history.add_step(step.message, results)
            self.options = _once_met(self.options, ours)

    async def watch(self, *work: Coroutine[Any, Any, None]) -> AsyncGenerator[ServerCall]:
        """Do the work side by side, yielding the events of the calls that it makes."""
        events: asyncio.Queue[ServerCall | asyncio.Task[None]] = asyncio.Queue()
        self.tools.calls.on_event = events.put_nowait
        running = set(map(asyncio.create_task, work))
        for task in running:
            task.add_done_callback(events.put_nowait)
        try:
            while running:
                event = await events.get()
                if isinstance(event, ServerCall):
                    yield event
                else:
                    running.remove(event)
                    event.result()
        finally:
            for task in running:
                task.cancel()

    def _split(self, calls: Sequence[Call]) -> tuple[list[Call], list[Call]]:
        ours, theirs = list[Call](), list[Call]()
        for call in calls:
            hand_over = call.name in self.client_tools.names or self._awaits_approval(call)
            (theirs if hand_over else ours).append(call)
        return ours, theirs

    def _awaits_approval(self, call: Call) -> bool:
        """Nobody is asked about a call that could not run anyway."""
        tool = self.tools.toolset.find(call.name)
        if tool is None or not self.tools.calls.needs_approval(tool):
            return False
        try:
            self.tools.calls.arguments(tool, call)
        except ValueError:
            return False
        return True

    async def _run_calls(self, calls: Sequence[Call], messages: list[Json]) -> None:
        toolset, allowed = self.tools.toolset, calls[: self.max_calls]
        if len(allowed) == 1 or self.options.get("parallel_tool_calls") is False:
            results = [await toolset.call(call) for call in allowed]
        else:
            tasks = [asyncio.create_task(toolset.call(call)) for call in allowed]
            try:
                results = await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()
        if excess := len(calls) - len(allowed):
            refusal = f"Not run: one step may make {self.max_calls} calls. Ask for it again."
            results += [Result.error(refusal)] * excess
        for call, result in zip(calls, results, strict=True):
            max_chars = self.tools.calls.max_chars(toolset.find(call.name))
            content = result.for_model(max_chars, media=self.media)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": content})


def _once_met(options: Json, calls: Sequence[Call]) -> Json:
    """A forced `tool_choice` that stayed would never let the model answer."""
    match options.get("tool_choice"):
        case {"type": kind, "allowed_tools": dict(allowed)}:
            relaxed = {"type": kind, "allowed_tools": allowed | {"mode": "auto"}}
            return options | {"tool_choice": relaxed}
        case {"function": {"name": name}} | {"custom": {"name": name}}:
            met = any(call.name == name for call in calls)
        case choice:
            met = choice not in (None, "auto", "none")
    return options | {"tool_choice": "auto"} if met else options
