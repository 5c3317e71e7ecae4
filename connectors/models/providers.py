"""Opens a provider by the API that it speaks."""

from connectors.http import Http
from connectors.model import Provider
from connectors.models.chat import ChatProvider
from connectors.models.settings import ProviderSettings


def open_provider(name: str, settings: ProviderSettings, http: Http) -> Provider:
    return ChatProvider(name, settings, http)
