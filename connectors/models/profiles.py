"""What sets one provider apart from the next, as data."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field

from connectors.json import Json
from connectors.settings import HeaderName, Settings, Word

Names = Annotated[frozenset[Word], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class Profile(Settings):
    """The defaults change nothing: what a client sends is what the provider gets."""

    #: The header that takes `api_key` as it is. Without one, the key is a bearer token.
    key_header: HeaderName | None = None
    tool_calling: bool = True
    #: Whether `tool_choice` can name a tool.
    named_tool_choice: bool = True
    #: Request fields that the provider lacks, and those that it knows by another name.
    drop_fields: Names = frozenset()
    rename_fields: dict[Word, Word] = Field(default_factory=dict)
    #: Fields that it takes only beside another.
    field_needs: dict[Word, Word] = Field(default_factory=dict)
    drop_schema_keywords: Names = frozenset()
    #: Whether schemas may have only one `type` each, and only enums of text.
    openapi_types: bool = False
    developer_role: bool = True
    #: The call ids that it takes. Others are replaced.
    call_id_pattern: re.Pattern[str] | None = None
    #: The optional message fields, call fields and content blocks that it takes. None is all.
    keep_in_history: Names | None = None
    #: Stand-ins for the state that it demands, which another model's steps lack.
    assistant_defaults: Json = Field(default_factory=dict)
    first_call_defaults: Json = Field(default_factory=dict)
    #: Whether state may follow the calls of a stream, too late to decide on storing them.
    late_state: bool = False
    #: The role of the message in which it takes a tool's images and audio.
    media_role: Literal["user", "tool"] = "user"


#: Self-hosted servers compile schemas to a grammar, which these break or make too large.
GRAMMAR_KEYWORDS = frozenset(
    {"pattern", "format", "minLength", "maxLength", "minItems", "maxItems", "multipleOf"}
    | {"uniqueItems", "contains", "minContains", "maxContains"}
    | {"patternProperties", "propertyNames", "minProperties", "maxProperties"}
)
_OLD_TOKEN_LIMIT = {"max_completion_tokens": "max_tokens"}
#: These ask OpenAI to keep or label a request, and change no answer.
_BOOKKEEPING = ["store", "safety_identifier", "prompt_cache_retention"]
_OPENAI: Json = {
    "call_id_pattern": ".{1,40}",
    "keep_in_history": ["name", "refusal", "audio", "function_call"],
    "rename_fields": {"max_tokens": "max_completion_tokens"},
    "field_needs": {"metadata": "store"},
}

PROFILES: dict[str, Json] = {
    "generic": {},
    "openai": _OPENAI,
    "azure": _OPENAI | {"key_header": "api-key"},
    "gemini": {
        "drop_fields": [*_BOOKKEEPING, "metadata", "prompt_cache_key"],
        "drop_schema_keywords": [
            *("$schema", "$id", "$comment", "$ref", "$defs", "definitions", "examples"),
            *("const", "oneOf", "allOf", "not", "if", "then", "else", "format"),
            *("additionalProperties", "patternProperties", "propertyNames", "dependencies"),
            *("unevaluatedProperties", "dependentRequired", "dependentSchemas"),
            *("prefixItems", "additionalItems", "uniqueItems", "contains"),
            *("exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
            *("contentEncoding", "contentMediaType", "deprecated", "readOnly", "writeOnly"),
        ],
        "openapi_types": True,
        "keep_in_history": ["name", "extra_content"],
        "first_call_defaults": {
            "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
        },
    },
    "mistral": {
        "drop_fields": [*_BOOKKEEPING, "user", "stream_options"],
        "rename_fields": _OLD_TOKEN_LIMIT | {"seed": "random_seed"},
        "developer_role": False,
        "call_id_pattern": "[A-Za-z0-9]{9}",
        "keep_in_history": ["thinking", "reference", "prefix"],
        "media_role": "tool",
    },
    "deepseek": {
        "rename_fields": _OLD_TOKEN_LIMIT,
        "developer_role": False,
        "keep_in_history": ["name", "reasoning_content", "prefix"],
        "assistant_defaults": {"reasoning_content": ""},
    },
    "groq": {
        "drop_fields": [*_BOOKKEEPING, "metadata", "prompt_cache_key"],
        "developer_role": False,
        "keep_in_history": ["reasoning", "function_call"],
    },
    "openrouter": {"late_state": True},
    "vllm": {
        "developer_role": False,
        "keep_in_history": ["name", "reasoning", "reasoning_content", "thinking"],
    },
    "ollama": {
        "drop_fields": ["tool_choice", "parallel_tool_calls"],
        "rename_fields": _OLD_TOKEN_LIMIT,
        "developer_role": False,
        "keep_in_history": ["name", "reasoning"],
    },
    "llama.cpp": {
        "named_tool_choice": False,
        "drop_schema_keywords": GRAMMAR_KEYWORDS,
        "developer_role": False,
        "keep_in_history": ["name", "reasoning_content"],
    },
}

#: The profiles of servers that give this name in their `Server` header.
SELF_NAMED = ("llama.cpp",)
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


def apply_profile(body: Json, profile: Profile) -> None:
    """Rename and drop the fields of a request."""
    for name, known_as in profile.rename_fields.items():
        if (value := body.pop(name, None)) is not None and body.get(known_as) is None:
            body[known_as] = value
    for name, needed in profile.field_needs.items():
        if not body.get(needed):
            body.pop(name, None)
    for name in profile.drop_fields:
        body.pop(name, None)
