"""A provider that speaks the Responses API."""

from connectors.http import Http
from connectors.json import Json
from connectors.model import Prompt
from connectors.models.crossing import RESPONSES_STATE, native_for
from connectors.models.responses.forms import API
from connectors.models.responses.reply import ResponsesReply
from connectors.models.responses.request import responses_request
from connectors.models.settings import ProviderSettings
from connectors.models.translated import TranslatedProvider
from connectors.models.upstream import Upstream


class ResponsesProvider(TranslatedProvider):
    state = RESPONSES_STATE
    counted = frozenset(("model", "input", "tools", "tool_choice", "reasoning", "text"))

    def __init__(self, name: str, settings: ProviderSettings, http: Http) -> None:
        self._settings = settings
        self.upstream = Upstream(name, settings, http, "/responses")
        self.counter = Upstream(name, settings, http, "/responses/input_tokens")

    def request(self, model: str, prompt: Prompt) -> tuple[Json, dict[str, str]]:
        native = native_for(prompt, API, self._settings.resolved_profile)
        return responses_request(model, prompt, native, self._settings), {}

    def assembler(self, prompt: Prompt) -> ResponsesReply:
        return ResponsesReply(self.upstream)
