"""The settings of hosted tools."""

from collections.abc import Iterator
from typing import Any

from pydantic import IPvAnyNetwork, SerializerFunctionWrapHandler, field_serializer, field_validator

from connectors.settings import Settings, Word
from connectors.tools.builtins.settings import OFFLINE_FLAGS, Flag, TimeZone, WebSearchSettings
from connectors.tools.shell.settings import ShellSettings


class _Services(Settings):
    """Set at the top level for every gateway, or on a gateway for itself."""

    web_search: WebSearchSettings | None = None
    embedding_model: Word | None = None

    @field_validator("embedding_model")
    @classmethod
    def _names_one_model(cls, model: str | None) -> str | None:
        provider, _, name = (model or "").partition("/")
        if model and not (provider.startswith("@") and name not in ("", "*")):
            raise ValueError('expected "@provider/model", in quotes')
        return model

    def models(self) -> Iterator[tuple[str, str]]:
        if self.embedding_model:
            yield "embedding_model", self.embedding_model


class HostedGatewaySettings(_Services):
    """The part of a gateway that turns on hosted tools."""

    skills: list[Word] = []
    shell: ShellSettings | None = None
    builtin_tools: list[Flag] = []
    allow_builtin_tools: list[Flag] = list(OFFLINE_FLAGS)
    time_zone: TimeZone = "UTC"
    allow_networks: list[IPvAnyNetwork] = []
    tool_search: bool = False
    always_load: list[Word] = []

    @field_validator("shell", mode="before")
    @classmethod
    def _is_on_or_off(cls, shell: object) -> object:
        if shell is None:
            raise ValueError("is empty; write `{}` to turn the shell on, or `false`")
        return {} if shell is True else None if shell is False else shell

    @field_serializer("shell", mode="wrap")
    def _off_is_false(
        self, shell: ShellSettings | None, dump: SerializerFunctionWrapHandler
    ) -> Any:
        return False if shell is None else dump(shell)


class HostedSettings(_Services):
    """The top-level keys that hosted tools share."""

    skills_dir: Word | None = None
