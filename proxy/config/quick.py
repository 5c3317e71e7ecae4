"""A configuration from command-line options, for starting without a file."""

import os
from pathlib import Path

from connectors.json import Json
from proxy.config.errors import ConfigError
from proxy.config.loading import build_config
from proxy.config.mcp_json import read_mcp_json
from proxy.config.schema import Config


def quick_config(
    base_url: str | None, api_key: str | None, mcp_urls: list[str], mcp_json: Path | None
) -> Config:
    """One gateway, `default`, which takes any model of the provider and offers every source."""
    sources = read_mcp_json(mcp_json) if mcp_json else {}
    for number, url in enumerate(mcp_urls, 1):
        transport = "sse" if url.partition("?")[0].rstrip("/").endswith("/sse") else "http"
        name = f"mcp{number}"
        while name in sources:
            name += "_"
        sources[name] = {"url": url, "transport": transport}
    data: Json = {"sources": sources, "gateways": {"default": {"sources": ["*"]}}}
    if base_url:
        data["providers"] = {"default": provider_settings(base_url, api_key)}
        data["gateways"]["default"]["model"] = "@default/*"
    try:
        return build_config(data)
    except ConfigError as error:
        raise ConfigError(error.problems, str(mcp_json or "the options")) from None


def provider_settings(base_url: str, api_key: str | None) -> Json:
    # OpenAI's key is picked up for OpenAI alone: any other host would be handed a secret.
    if not api_key and base_url.startswith("https://api.openai.com/"):
        api_key = os.environ.get("OPENAI_API_KEY")
    return {"base_url": base_url, "api_key": api_key}
