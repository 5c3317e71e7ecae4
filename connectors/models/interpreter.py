"""`react.v1.selfcall`: tool calls for a model that has none, by asking it which tool it wants."""

from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing
from dataclasses import dataclass, replace

from connectors.json import Json, dumps
from connectors.model import Delta, Model, ModelEvent, Prompt, ProviderError, Step, add_usage
from connectors.models import interpreter_prompt as wording
from connectors.models.definitions import named_choice, tool_name
from connectors.models.ids import new_call_id
from connectors.models.interpreter_choice import Choice, read_choice
from connectors.toolset import Call, Catalog

_NO_TOOLS = Catalog()
_TOOL_OPTIONS = frozenset({"tool_choice", "parallel_tool_calls"})
# These shape the answer that the client asked for, and would spoil a choice.
_ANSWER_OPTIONS = frozenset(
    {"response_format", "stop", "n", "logprobs", "top_logprobs", "logit_bias", "prediction"}
    | {"modalities", "audio", "web_search_options"}
)


@dataclass(slots=True)
class Interpreter:
    """For one step. A retry after a failed answer does not ask for the choice again."""

    model: Model
    _usage: Json | None = None
    _has_chosen: bool = False

    async def step(self, prompt: Prompt) -> AsyncGenerator[ModelEvent]:
        options = {k: v for k, v in prompt.options.items() if k not in _TOOL_OPTIONS}
        if not self._has_chosen and (call := await self._choose(prompt, options)):
            message = {"role": "assistant", "content": None, "tool_calls": [call.as_chat()]}
            yield Step(message, "", [call], "tool_calls", self._usage)
            return
        self._has_chosen = True
        answering = Prompt(
            wording.for_answer(prompt.messages), _NO_TOOLS, (), options, prompt.stream
        )
        async with aclosing(self.model.step(answering)) as events:
            async for event in events:
                if isinstance(event, Delta):
                    yield event
                elif isinstance(event, Step):
                    # It was offered no tools, so whatever its server took for a call is none.
                    message = {k: v for k, v in event.message.items() if k != "tool_calls"}
                    usage = add_usage(self._usage, event.usage)
                    yield replace(event, message=message, calls=(), usage=usage)

    async def _choose(self, prompt: Prompt, options: Json) -> Call | None:
        """A bad choice gets one correction."""
        mode, named = named_choice(prompt) or (prompt.options.get("tool_choice"), None)
        if mode == "none" or not (tools := _choosable(prompt, named)):
            return None
        forced = mode == "required"
        custom = [tool_name(tool) for tool in prompt.client_tools if tool["type"] == "custom"]
        request = wording.request(prompt.messages, forced)
        messages = wording.for_choice(prompt.messages, tools, request)
        options = {k: v for k, v in options.items() if k not in _ANSWER_OPTIONS}
        for _ in range(2):
            events = self.model.step(Prompt(messages, _NO_TOOLS, (), options, stream=False))
            (step,) = [event async for event in events if isinstance(event, Step)]
            self._usage = add_usage(self._usage, step.usage)
            # Some servers turn text that looks like a call into one, even with no tools sent.
            text = next((wording.as_choice(c.name, c.arguments) for c in step.calls), step.text)
            try:
                return _as_call(read_choice(text), tools, custom, forced)
            except ValueError as fault:
                messages = [*messages, *wording.correction(text, str(fault), request)]
        return None


def _choosable(prompt: Prompt, named: set[str | None] | None) -> dict[str, str]:
    """Each tool's description by name: those that `tool_choice` names, or else all."""
    tools = dict(wording.describe_all(prompt.server_tools))
    for tool in prompt.client_tools:
        if tool["type"] not in ("function", "custom"):
            message = f"`react.v1.selfcall` cannot offer a `{tool['type']:.100}` tool. Remove it."
            raise ProviderError(400, message, code="tools_not_supported", param="tools")
        tools[tool[tool["type"]]["name"]] = wording.describe(tool)
    return {name: tool for name, tool in tools.items() if named is None or name in named}


def _as_call(
    choice: Choice | None, tools: Collection[str], custom: Collection[object], forced: bool
) -> Call | None:
    """Raises `ValueError`, with a message for the model."""
    if choice is None:
        if forced:
            raise ValueError("You must choose a tool.")
        return None
    if choice.tool not in tools:
        raise ValueError(f"There is no tool `{choice.tool:.100}`. The tools: {', '.join(tools)}.")
    if choice.tool in custom:
        if not isinstance(text := choice.arguments.get("input"), str):
            raise ValueError(f"`{choice.tool}` takes its text as the argument `input`.")
        return Call(new_call_id(), choice.tool, text, "custom")
    return Call(new_call_id(), choice.tool, dumps(choice.arguments))
