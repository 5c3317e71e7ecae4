"""What sets one provider apart from the next, as data."""

import re
from fnmatch import fnmatchcase
from typing import Literal
from urllib.parse import urlsplit

from connectors.json import Json
from connectors.settings import HeaderName, Settings, Word


class Profile(Settings):
    """The defaults change nothing: what a client sends is what the provider gets."""

    #: The header that takes `api_key` as it is. Without one, the key is a bearer token.
    key_header: HeaderName | None = None
    tool_calling: bool = True
    #: Whether `tool_choice` can name a tool.
    named_tool_choice: bool = True
    #: Request fields that the provider lacks, and those that it knows by another name.
    drop_fields: frozenset[Word] = frozenset()
    rename_fields: dict[Word, Word] = {}
    drop_schema_keywords: frozenset[Word] = frozenset()
    developer_role: bool = True
    #: The call ids that it takes. Others are replaced.
    call_id_pattern: re.Pattern[str] | None = None
    #: The non-standard fields and content blocks that it takes back. None stands for all.
    keep_state: frozenset[Word] | None = None
    #: Stand-ins for state that it demands beside calls, which another model's calls lack.
    message_defaults: Json = {}
    call_defaults: Json = {}
    #: The role of the message in which it takes a tool's images and audio.
    media_role: Literal["user", "tool"] = "user"


_OLD_TOKEN_LIMIT = {"max_completion_tokens": "max_tokens"}
_OPENAI: Json = {"call_id_pattern": ".{1,40}", "keep_state": []}

PROFILES: dict[str, Json] = {
    "generic": {},
    "openai": _OPENAI,
    "azure": _OPENAI | {"key_header": "api-key"},
    "gemini": {"keep_state": ["extra_content"]},
    "mistral": {"call_id_pattern": "[A-Za-z0-9]{9}", "keep_state": ["thinking"]},
    "deepseek": {"keep_state": ["reasoning_content"]},
    "groq": {"keep_state": ["reasoning"]},
    "openrouter": {},
    "vllm": {},
    "ollama": {},
    "llama.cpp": {},
}

_ADDRESSES = {
    "api.openai.com:*": "openai",
    "*.api.openai.com:*": "openai",
    "*.openai.azure.com:*": "azure",
    "*.cognitiveservices.azure.com:*": "azure",
    "*.services.ai.azure.com:*": "azure",
    "generativelanguage.googleapis.com:*": "gemini",
    "*.mistral.ai:*": "mistral",
    "api.deepseek.com:*": "deepseek",
    "api.groq.com:*": "groq",
    "openrouter.ai:*": "openrouter",
    "*.openrouter.ai:*": "openrouter",
    "ollama.com:*": "ollama",
    "*:11434": "ollama",
}


def profile_name_for(base_url: str) -> str:
    url = urlsplit(base_url)
    address = f"{url.hostname}:{url.port}"
    return next(
        (name for glob, name in _ADDRESSES.items() if fnmatchcase(address, glob)), "generic"
    )
