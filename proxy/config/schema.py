"""The shape of the configuration."""

import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    SerializeAsAny,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_snake

from connectors.json import Json, decode
from connectors.models.settings import ProviderSettings
from connectors.settings import Count, Seconds, Secret, Settings, Word
from connectors.tools.settings import KINDS, SourceSettings
from proxy.config.hosted import HostedGatewaySettings, HostedSettings
from proxy.observe.settings import AuditSettings

MIB = 1024 * 1024
_NOT_TEXT = frozenset(
    {"temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty", "seed", "n"}
    | {"max_tokens", "max_completion_tokens", "logprobs", "top_logprobs"}
    | {"parallel_tool_calls", "store"}
)


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"expected {expected}")
        return value

    return AfterValidator(check)


def _source_of_its_kind(data: Any) -> SourceSettings:
    if isinstance(data, SourceSettings):
        return data
    keys = map(to_snake, map(str, data)) if isinstance(data, dict) else ()
    kinds = [KINDS[key] for key in keys if key in KINDS]
    if len(kinds) != 1:
        raise ValueError(f"a source needs exactly one of: {', '.join(KINDS)}")
    return kinds[0].model_validate(data)


Name = Annotated[Word, _matching(r"\w[\w.-]{0,63}", "a name of up to 64 letters, digits, `_.-`")]
ModelName = Annotated[Word, _matching(r"@[^/\s]+/\S.*", '"@provider/model", in quotes')]
Rate = Annotated[
    Word, _matching(r"[1-9][0-9]{0,11}/(second|minute|hour|day)", "a rate such as `100/minute`")
]
Digest = Annotated[Word, _matching("[0-9a-f]{64}", "a SHA-256 in lower-case hex")]
AnySource = Annotated[SerializeAsAny[SourceSettings], BeforeValidator(_source_of_its_kind)]


class Parameters(Settings):
    """Defaults for request fields, which keep the spelling they were given."""

    model_config = ConfigDict(extra="allow")

    tools: list[Json] = []
    known_tool_handler_name: Word | None = None

    @field_validator("tools")
    @classmethod
    def _tools_are_named(cls, tools: list[Json]) -> list[Json]:
        for index, tool in enumerate(tools):
            match tool:
                case {"type": "function", "function": {"name": str(name)}} if name:
                    pass
                case {"type": "custom", "custom": {"name": str(name)}} if name:
                    pass
                case _:
                    raise ValueError(f"tool {index} needs `type: function` and a `function.name`")
        return tools

    @model_validator(mode="after")
    def _holds_only_defaults(self) -> Self:
        fields = self.model_extra or {}
        for name, value in fields.items():
            if name in ("model", "messages", "stream", "conversation_token"):
                raise ValueError(f"`{name}` cannot have a default; remove it")
            if name in _NOT_TEXT and isinstance(value, str):  # As a `${VAR}` always is.
                with suppress(ValueError):
                    fields[name] = decode(value)
        return self


class GatewaySettings(HostedGatewaySettings):
    model: ModelName | None = None
    fallback_models: list[ModelName] = []
    instructions: str = ""
    sources: list[Word] = []
    max_steps: Count = 20
    parameters: Parameters = Field(default_factory=Parameters)
    reserved_names: Literal["always", "when_used"] = "always"
    require_approval: list[Word] = []
    max_result_chars: Count | None = None
    max_restored_chars: Count | None = None

    def models(self) -> Iterator[tuple[str, str]]:
        """Each model that this gateway names, with the field that names it."""
        yield from super().models()
        if self.model:
            yield "model", self.model
        yield from (("fallback_models", model) for model in self.fallback_models)


class KeySettings(Settings):
    key: Secret | None = None
    key_hash: Digest | None = None
    type: Literal["private", "public", "admin"] = "private"
    gateways: list[Word] | None = None
    allow_tools: list[Word] | None = None
    deny_tools: list[Word] = []
    rate_limit: Rate | None = None
    max_body_bytes: Count | None = None
    max_output_tokens: Count | None = None

    @field_validator("gateways", "allow_tools", mode="before")
    @classmethod
    def _an_empty_restriction_is_ambiguous(cls, value: object) -> object:
        if value is None:
            raise ValueError("is empty; write `[]` to allow none, or remove it to allow all")
        return value

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if bool(self.key) == bool(self.key_hash):
            raise ValueError("needs a `key` that is not empty (`toolweave key` prints a new one)")
        if self.key and not self.key.get_secret_value().isascii():
            raise ValueError("`key` travels in a header, so it must be ASCII")
        if self.type == "public" and self.gateways is None:
            raise ValueError("a public key must list its `gateways`")
        return self

    @property
    def digest(self) -> str:
        return hash_key(self.key.get_secret_value()) if self.key else str(self.key_hash)


def new_key() -> str:
    return f"tw-{secrets.token_urlsafe(32)}"


def hash_key(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()


class Limits(Settings):
    max_body_bytes: Count = 32 * MIB
    max_json_depth: Annotated[Count, Field(le=500)] = 200
    max_upstream_bytes: Count = 16 * MIB
    max_calls_per_step: Count = 128
    max_result_chars: Count = 50_000
    max_restored_chars: Count = 200_000
    shutdown_seconds: Count = 30


class Config(HostedSettings):
    providers: dict[Name, ProviderSettings] = {}
    sources: dict[Name, AnySource] = {}
    gateways: dict[Name, GatewaySettings] = {}
    keys: dict[Name, KeySettings] = {}
    hook_key: Secret | None = None
    secret_key: Secret | None = None
    store: Secret = Field(default="sqlite:///toolweave.db", validate_default=True)
    rate_limit_store: Secret | None = None
    conversation_ttl: Seconds = 86400
    trusted_proxies: list[IPvAnyNetwork] = []
    audit: AuditSettings = Field(default_factory=AuditSettings)
    limits: Limits = Field(default_factory=Limits)

    #: The file that this came from, if any. Loading sets it; it is not a key.
    _path: Path | None = None

    @property
    def path(self) -> Path | None:
        return self._path

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self._path.parent if self._path else Path.cwd()

    def resolve(self, path: str) -> Path:
        return self.folder / Path(path).expanduser()

    @property
    def store_url(self) -> str:
        url = self.store.get_secret_value()
        file = url.removeprefix("sqlite:///")
        return url if file == url else f"sqlite:///{self.resolve(file)}"

    @field_validator("hook_key")
    @classmethod
    def _fits_bcrypt(cls, key: Secret | None) -> Secret | None:
        if key is not None and not 0 < len(key.get_secret_value().encode()) <= 72:
            raise ValueError("must be 1 to 72 bytes long, the most that bcrypt reads")
        return key

    @field_validator("store")
    @classmethod
    def _is_a_known_database(cls, url: Secret) -> Secret:
        if not re.match(r"sqlite:///(?!:memory:).|postgres(ql)?://", url.get_secret_value()):
            raise ValueError("expected `sqlite:///FILE` or `postgresql://…`")
        return url

    @model_validator(mode="after")
    def _nodes_share_a_secret_key(self) -> Self:
        if not (self.secret_key or self.store.get_secret_value().startswith("sqlite")):
            raise ValueError(
                "`secret_key` is required with a PostgreSQL `store`; "
                "give every node the same one (`toolweave key` prints one)"
            )
        return self
