"""A provider that speaks the Messages API."""

from yarl import URL

from connectors.http import Http
from connectors.json import Json
from connectors.model import Prompt
from connectors.models.anthropic.forms import API, BETA_HEADER
from connectors.models.anthropic.reply import MessagesReply
from connectors.models.anthropic.request import messages_request
from connectors.models.crossing import ANTHROPIC_STATE, native_for
from connectors.models.settings import ProviderSettings
from connectors.models.translated import TranslatedProvider
from connectors.models.upstream import Upstream
from connectors.settings import revealed


class AnthropicProvider(TranslatedProvider):
    state = ANTHROPIC_STATE
    counted = frozenset(
        ("model", "system", "messages", "tools", "tool_choice", "thinking", "output_config")
    )

    def __init__(self, name: str, settings: ProviderSettings, http: Http) -> None:
        # Anthropic's SDKs take a base without `/v1`, and OpenAI's one with it. Both work here.
        url = URL(settings.base_url)
        base = url.path.rstrip("/").removesuffix("/messages").removesuffix("/v1")
        settings = settings.model_copy(
            update={"base_url": str(url.with_path(base, keep_query=True))}
        )
        # Later versions refuse `temperature` and `top_p`, which many clients always send.
        version = {"anthropic-version": "2023-06-01"}
        self.upstream, self.counter = (
            Upstream(name, settings, http, path, key_header="x-api-key", headers=version)
            for path in ("/v1/messages", "/v1/messages/count_tokens")
        )
        self._settings = settings
        self._betas = [v for k, v in revealed(settings.headers).items() if k.lower() == BETA_HEADER]

    def request(self, model: str, prompt: Prompt) -> tuple[Json, dict[str, str]]:
        native = native_for(prompt, API, self._settings.resolved_profile)
        asked = native.headers.get(BETA_HEADER)
        headers = {BETA_HEADER: ",".join([*self._betas, asked])} if asked else {}
        return messages_request(model, prompt, native, self._settings), headers

    def assembler(self, prompt: Prompt) -> MessagesReply:
        native = prompt.native
        return MessagesReply(self.upstream, bool(native and native.api == API and native.needs))
