"""A provider that speaks Chat Completions."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from connectors.http import Http, HttpError, TooLargeError
from connectors.model import Model, ModelEvent, Prompt, ProviderError
from connectors.models.chat_reply import ChatReply
from connectors.models.chat_request import chat_request
from connectors.models.settings import ProviderSettings
from connectors.models.upstream import Upstream, let_end


class ChatProvider:
    def __init__(self, name: str, settings: ProviderSettings, http: Http) -> None:
        self._settings = settings
        self._upstream = Upstream(name, settings, http, "/chat/completions")

    def model(self, name: str) -> Model:
        return ChatModel(name, self._settings, self._upstream)


@dataclass(slots=True)
class ChatModel:
    name: str
    settings: ProviderSettings
    upstream: Upstream

    async def step(self, prompt: Prompt) -> AsyncGenerator[ModelEvent]:
        upstream = self.upstream
        answer = ChatReply(upstream.failures, upstream.max_bytes)
        try:
            with await upstream.post(chat_request(self.name, prompt, self.settings)) as reply:
                if not reply.is_event_stream:
                    answer.feed_body(await reply.read())
                else:
                    async with aclosing(reply.events()) as batches:
                        async for batch in batches:
                            answer.feed(batch)
                            if prompt.stream:
                                for event in answer.flush():
                                    yield event
                            if answer.done:
                                await let_end(batches)
                                break
        except ProviderError:
            # What came before the error counts, whether or not it came in the same read.
            for event in answer.flush() if prompt.stream else ():
                yield event
            raise
        except HttpError as error:
            if isinstance(error, TooLargeError) or not answer.complete:
                raise upstream.failures.lost(error) from error
        last_events, step = answer.finish()
        if prompt.stream:
            for event in last_events:
                yield event
        yield step
