"""The configuration of a provider."""

from typing import Literal

from connectors.settings import Count, Headers, Seconds, Secret, Settings, Url, Word


class ProviderSettings(Settings):
    base_url: Url
    api_key: Secret | None = None
    headers: Headers = {}
    query: dict[Word, Secret] = {}
    api: Literal["chat", "responses", "anthropic"] = "chat"
    timeout: Seconds = 600
    media: bool = False
    max_tools: Count = 128
