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
from connectors.verbatim import Verbatim
from proxy.core.client_tools import ClientTools
from proxy.core.events import ServerCall
from proxy.core.gateway import Gateway
from proxy.core.history import History
from proxy.core.tool_choice import once_met, rules_out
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
    #: What a face adds to its request's chat form. See `Prompt`.
    native: Native | None = None
    verbatim: Verbatim | None = None

    def prompt(self, options: Json) -> Prompt:
        offered, theirs = self.tools.toolset.offered(), self.client_tools.definitions
        messages = self.history.messages
        return Prompt(messages, offered, theirs, options, self.stream, self.native, self.verbatim)

    async def run(self) -> AsyncGenerator[Delta | CallDelta | ServerCall | StepEnded]:
        steps_left = self.gateway.settings.max_steps
        while True:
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
            if choice := self.options.get("tool_choice"):
                choice = once_met(choice, {call.name for call in ours})
                self.options = self.options | {"tool_choice": choice}
            # A model that has ignored `none` gets one more chance, not `max_steps` of them.
            steps_left = 0 if choice == "none" else steps_left - 1

    async def watch(self, work: Coroutine[Any, Any, None]) -> AsyncGenerator[ServerCall]:
        """Do the work. A stream gets the events of its calls meanwhile."""
        if not self.stream:
            await work
            return
        events: asyncio.Queue[ServerCall | asyncio.Task[None]] = asyncio.Queue()
        self.tools.calls.on_event = events.put_nowait
        task = asyncio.create_task(work)
        task.add_done_callback(events.put_nowait)
        try:
            while isinstance(event := await events.get(), ServerCall):
                yield event
            task.result()
        finally:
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
        if tool is None or not self.tools.calls.needs_approval(tool) or self._is_ruled_out(call):
            return False
        try:
            self.tools.calls.arguments(tool, call)
        except ValueError:
            return False
        return True

    def _is_ruled_out(self, call: Call) -> bool:
        return rules_out(self.options.get("tool_choice"), call.name)

    def _run(self, call: Call) -> Coroutine[Any, Any, Result]:
        toolset = self.tools.toolset
        if self._is_ruled_out(call):
            refusal = "`tool_choice` rules it out. Answer without it."
            return self.tools.calls.run(toolset.find(call.name), call, refusal=refusal)
        return toolset.call(call)

    async def _run_calls(self, calls: Sequence[Call], messages: list[Json]) -> None:
        toolset, allowed = self.tools.toolset, calls[: self.max_calls]
        if len(allowed) == 1 or self.options.get("parallel_tool_calls") is False:
            results = [await self._run(call) for call in allowed]
        else:
            tasks = [asyncio.create_task(self._run(call)) for call in allowed]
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
