"""A provider that speaks Chat Completions."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass

from connectors.http import Http
from connectors.model import Model, ModelEvent, Prompt
from connectors.models.chat_reply import ChatReply
from connectors.models.chat_request import chat_request
from connectors.models.settings import ProviderSettings
from connectors.models.upstream import Upstream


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

    def step(self, prompt: Prompt) -> AsyncGenerator[ModelEvent]:
        body = chat_request(self.name, prompt, self.settings)
        late_state = self.settings.resolved_profile.late_state
        answer = ChatReply(self.upstream.failures, self.upstream.max_bytes, late_state=late_state)
        return self.upstream.step(body, answer, prompt.stream)
