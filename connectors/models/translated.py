"""Asks a provider whose API is not chat form."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import cache

from connectors.http import HttpError
from connectors.json import Json, decode, encode
from connectors.model import (
    Model,
    ModelEvent,
    Native,
    Prompt,
    ProviderError,
)
from connectors.models.definitions import encoded_tools, renderer, tool_name
from connectors.models.profiles import Profile
from connectors.models.upstream import Assembly, Upstream

log = logging.getLogger("toolweave.providers")

#: How providers refuse reasoning that another provider, account or model signed.
_FOREIGN_STATE = re.compile(r"signature|thinking|encrypted|reasoning|\brs_|\]\.content", re.I)


Render = Callable[[Json], Json]


class _AsGiven(Json):
    """A chat definition that stands for one in the provider's own API. JSON cannot make one."""

    given: Json


def translated_tools(
    model: str, prompt: Prompt, native: Native, profile: Profile, translate: Render
) -> bytes:
    """Comma-separated definitions. Those that came in the provider's own API go as they came."""
    if native.tools:
        tools = list(prompt.client_tools)
        for index, tool in enumerate(tools):
            if given := native.tools.get(tool_name(tool) or ""):
                tools[index] = stand_in = _AsGiven(tool)
                stand_in.given = given
        prompt = replace(prompt, client_tools=tools)
    return encoded_tools(model, prompt, profile, _rendering(renderer(profile), translate))


@cache
def _rendering(adapt: Render, translate: Render) -> Render:
    """One function for each pair, since a catalog keeps its JSON by function."""
    return lambda tool: tool.given if isinstance(tool, _AsGiven) else translate(adapt(tool))


class TranslatedProvider(ABC):
    #: The message field that holds this API's state.
    state: str
    #: The fields that its route for counting tokens takes.
    counted: frozenset[str]
    upstream: Upstream
    counter: Upstream

    @abstractmethod
    def request(self, model: str, prompt: Prompt) -> tuple[Json, dict[str, str]]:
        """A body, and the headers that go with it."""

    @abstractmethod
    def assembler(self, prompt: Prompt) -> Assembly: ...

    def model(self, name: str) -> Model:
        return _Model(self, name)

    async def count_tokens(self, model: str, prompt: Prompt) -> int | None:
        """None from a provider that has no route for it."""
        body, headers = self.request(model, prompt)
        body = {name: value for name, value in body.items() if name in self.counted}
        try:
            with await self.counter.post(encode(body), headers) as reply:
                return int(decode(await reply.read())["input_tokens"])
        except HttpError as error:
            raise self.counter.failures.lost(error) from error
        except ProviderError as error:
            if error.status not in (404, 405):
                raise
        except (ValueError, TypeError, LookupError):
            raise self.counter.failures.broken("its reply holds no count of tokens") from None
        return None


@dataclass(slots=True)
class _Model:
    provider: TranslatedProvider
    name: str

    async def step(self, prompt: Prompt) -> AsyncGenerator[ModelEvent]:
        """Only a provider can tell whose a signature is, so state goes until it is refused."""
        provider, has_yielded = self.provider, False
        while True:
            body, headers = provider.request(self.name, prompt)
            answer = provider.assembler(prompt)
            events = provider.upstream.step(encode(body), answer, prompt.stream, headers)
            try:
                async with aclosing(events):
                    async for event in events:
                        has_yielded = True
                        yield event
                return
            except ProviderError as error:
                refused = error.status in (400, 404) and _FOREIGN_STATE.search(str(error))
                held = any(provider.state in message for message in prompt.messages)
                if has_yielded or not (refused and held):
                    raise
            log.warning("Model `%s` refused earlier reasoning, so it is asked without.", self.name)
            stateless = [{k: m[k] for k in m if k != provider.state} for m in prompt.messages]
            prompt = replace(prompt, messages=stateless)
