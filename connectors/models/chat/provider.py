"""A provider that speaks Chat Completions."""

import logging
import re
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from functools import partial

from connectors.http import Http
from connectors.model import Model, ModelEvent, Prompt, ProviderError
from connectors.models.chat.late_state import with_late_state
from connectors.models.chat.reply import ChatReply
from connectors.models.chat.request import chat_request
from connectors.models.profiles import GRAMMAR_KEYWORDS, PROFILES, SELF_NAMED, Profile
from connectors.models.settings import ProviderSettings
from connectors.models.upstream import Upstream

log = logging.getLogger("toolweave.providers")

#: How llama.cpp, vLLM and their kin refuse a schema that they cannot compile.
_NO_GRAMMAR = re.compile(r"grammar|JSON schema conversion|Pattern must start with", re.IGNORECASE)


class ChatProvider:
    def __init__(self, name: str, settings: ProviderSettings, http: Http) -> None:
        self._name = name
        self._media = settings.media
        self._profile = settings.resolved_profile
        self._upstream = Upstream(name, settings, http, "/chat/completions")
        # A self-hosted server has no address that gives it away, but its answers do.
        self._is_unknown = settings.profile is None and self._profile == Profile()

    def model(self, name: str) -> Model:
        return _Model(self, name)

    def step(self, model: str, prompt: Prompt) -> AsyncGenerator[ModelEvent]:
        upstream = self._upstream
        if self._is_unknown and upstream.server in SELF_NAMED:
            log.info("Provider `%s` says that it is %s.", self._name, upstream.server)
            self._profile = Profile.model_validate(PROFILES[upstream.server])
            self._is_unknown = False
        profile, several = self._profile, prompt.options.get("n", 1) > 1
        body = chat_request(model, prompt, profile, media=self._media)
        answer = ChatReply(
            upstream.failures, upstream.max_bytes, late_state=profile.late_state, several=several
        )
        if not (prompt.server_tools or prompt.client_tools):
            return upstream.step(body, answer, prompt.stream)
        events = upstream.step(body, answer, prompt.stream, on_error=partial(self._adapt, profile))
        return with_late_state(events) if prompt.stream and not prompt.server_tools else events

    def _adapt(self, asked_with: Profile, error: ProviderError) -> None:
        """Once schemas have been refused, they go without the keywords that break grammars."""
        dropped = asked_with.drop_schema_keywords
        if not dropped >= GRAMMAR_KEYWORDS and _NO_GRAMMAR.search(str(error)):
            log.info("Provider `%s` refused a tool's schema, and gets plainer ones.", self._name)
            plainer = {"drop_schema_keywords": dropped | GRAMMAR_KEYWORDS}
            self._profile = self._profile.model_copy(update=plainer)
            error.retryable = True


@dataclass(slots=True)
class _Model:
    provider: ChatProvider
    name: str

    def step(self, prompt: Prompt) -> AsyncGenerator[ModelEvent]:
        return self.provider.step(self.name, prompt)
