"""The configuration of each kind of source."""

from typing import Any, Literal

from connectors.settings import (
    Count,
    HeaderName,
    Headers,
    Seconds,
    Secret,
    SecretText,
    Settings,
    Text,
    Url,
    Word,
)


class SourceSettings(Settings):
    prefix: Word | Literal[""] = ""
    rename: dict[Word, Word] = {}
    include: list[Word] = ["*"]
    exclude: list[Word] = []
    timeout: Seconds = 60
    cache_duration: Seconds = 600
    required: bool = False
    max_concurrency: Count | None = None
    max_result_chars: Count | None = None


class McpSettings(SourceSettings):
    isolation: Literal["key", "user", "conversation", "shared"] = "key"
    send_context: bool = False
    max_sessions: Count = 1000
    idle_timeout: Seconds = 1800


class OAuthSettings(Settings):
    client_id: Word
    client_secret: Secret
    scope: Word | None = None
    issuer: Url | None = None


class McpHttpSettings(McpSettings):
    url: Url
    transport: Literal["http", "sse"] = "http"
    headers: Headers = {}
    oauth: OAuthSettings | None = None
    forward_headers: dict[HeaderName, HeaderName] = {}


class McpStdioSettings(McpSettings):
    command: Word
    args: list[Text] = []
    env: dict[Word, SecretText] = {}
    cwd: Word | None = None
    max_sessions: Count = 32


class FunctionSettings(Settings):
    name: Word
    description: str = ""
    callback_url: Url
    content_format: dict[str, Any] | None = None
    headers: Headers = {}


class FunctionsSettings(SourceSettings):
    functions: list[FunctionSettings]
    headers: Headers = {}


class RemoteFunctionsSettings(SourceSettings):
    functions_url: Url
    headers: Headers = {}


class DocumentsSettings(SourceSettings):
    documents: Word


#: The key that tells each kind of source from the others.
KINDS: dict[str, type[SourceSettings]] = {
    "url": McpHttpSettings,
    "command": McpStdioSettings,
    "functions": FunctionsSettings,
    "functions_url": RemoteFunctionsSettings,
    "documents": DocumentsSettings,
}
