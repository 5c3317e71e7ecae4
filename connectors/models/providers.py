"""Opens a provider by the API that it speaks."""

from collections.abc import Callable

from connectors.http import Http
from connectors.model import Provider
from connectors.models.anthropic.provider import AnthropicProvider
from connectors.models.chat.provider import ChatProvider
from connectors.models.responses.provider import ResponsesProvider
from connectors.models.settings import ProviderSettings

_BY_API: dict[str, Callable[[str, ProviderSettings, Http], Provider]] = {
    "chat": ChatProvider,
    "responses": ResponsesProvider,
    "anthropic": AnthropicProvider,
}


def open_provider(name: str, settings: ProviderSettings, http: Http) -> Provider:
    return _BY_API[settings.api](name, settings, http)
