"""Sources, gateways and keys that came through the admin API, and how they join the file's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, cast

import msgspec
from pydantic import SecretStr

from connectors.json import Json
from connectors.settings import Settings
from connectors.tools.settings import KINDS
from proxy.config.errors import ConfigError
from proxy.config.hosted_references import broken_hosted_references
from proxy.config.loading import validate
from proxy.config.references import broken_references
from proxy.config.schema import Config, KeySettings, Name

Kind = Literal["sources", "gateways", "keys"]

#: The kinds of source that reach nothing on this host. A new kind is refused until it is listed.
REMOTE_KINDS = ("url", "functions", "functions_url")


class _Named(Settings):
    name: Name


class Ref(NamedTuple):
    kind: Kind
    name: str

    def __str__(self) -> str:
        return f"{self.kind[:-1]} `{self.name}`"

    def find(self, config: Config) -> Settings | None:
        return cast(Settings | None, getattr(config, self.kind).get(self.name))


@dataclass(frozen=True, slots=True)
class Entry:
    #: The store's revision that last wrote it.
    revision: int
    #: None if it cannot be read.
    settings: Settings | None
    #: Why it stays out of force, whatever the file says.
    obstacle: str | None = None


@dataclass(frozen=True, slots=True)
class Composition:
    """The file and the stored entries, as one configuration."""

    file: Config
    entries: Mapping[Ref, Entry]
    config: Config
    #: Stored entries that are kept but not in force, and why.
    inactive: Mapping[Ref, str]
    #: For each entry, its fields that lead nowhere, and what to do about them.
    broken: Mapping[Ref, list[tuple[str, str]]]

    def notices(self) -> list[str]:
        inactive = self.inactive.items()
        return [f"The stored {ref} is not in force: {reason}" for ref, reason in inactive] + [
            f"The stored {ref} works without part of its `{field}`: {problem}"
            for ref, problems in self.broken.items()
            if ref not in self.inactive
            for field, problem in problems
        ]


def read_entry(ref: Ref, body: Json) -> Settings:
    """Nothing is expanded. Raises `ConfigError`, with places that start inside the body."""
    if ref.kind == "sources":
        for field in body.keys() & (KINDS.keys() - REMOTE_KINDS):
            raise ConfigError([(field, "reaches this host, so only the file can set it")])
    if validate(_Named, {"name": ref.name}).name != ref.name:
        raise ConfigError([("name", "must not start or end with a space")])
    try:
        return cast(Settings, ref.find(validate(Config, {ref.kind: {ref.name: body}})))
    except ConfigError as error:
        prefix = f"{ref.kind}.{ref.name}"
        inside = ((place.removeprefix(prefix)[1:], text) for place, text in error.problems)
        raise ConfigError(inside) from None


def as_stored(settings: Settings) -> bytes:
    """JSON that holds secrets in the clear, and of a key only the hash."""
    body = settings.model_dump(exclude_unset=True)
    if isinstance(settings, KeySettings):
        body.pop("key", None)
        body["key_hash"] = settings.digest
    return msgspec.json.encode(body, enc_hook=_as_text)


def compose(file: Config, entries: Mapping[Ref, Entry]) -> Composition:
    """The file always wins, and always works: an entry that cannot join it is left out."""
    inactive = {ref: entry.obstacle for ref, entry in entries.items() if entry.obstacle}
    inactive |= overridden(file, entries)
    broken: dict[Ref, list[tuple[str, str]]] = {}
    while True:
        joining = {ref: entry for ref, entry in sorted(entries.items()) if ref not in inactive}
        sections: Json = {ref.kind: dict(getattr(file, ref.kind)) for ref in joining}
        for ref, entry in joining.items():
            sections[ref.kind][ref.name] = entry.settings
            broken.pop(ref, None)
        config = file.model_copy(update=sections)
        for place, problem in (*broken_references(config), *broken_hosted_references(config)):
            ref, field = _locate(place, config)
            if ref not in joining:
                continue
            broken.setdefault(ref, []).append((field, problem))
            # A list that names something missing merely offers, or allows, less.
            if field not in ("sources", "gateways", "skills"):
                inactive.setdefault(ref, f"`{field}`: {problem}")
        if joining.keys().isdisjoint(inactive):
            return Composition(file, entries, config, inactive, broken)


def overridden(file: Config, entries: Mapping[Ref, Entry]) -> dict[Ref, str]:
    """The entries whose name, or whose secret, the file has taken."""
    holders = {key.digest: name for name, key in file.keys.items()}
    reasons = {}
    for ref, entry in entries.items():
        if ref.find(file):
            reasons[ref] = "the file defines that name too. Delete the stored one."
        elif isinstance(key := entry.settings, KeySettings) and key.digest in holders:
            reasons[ref] = f"the file's key `{holders[key.digest]}` has the same secret."
    return reasons


def _locate(place: str, config: Config) -> tuple[Ref, str]:
    """Both a name and a field can hold dots."""
    kind, _, rest = place.partition(".")
    name = rest.rpartition(".")[0]
    while name and name not in getattr(config, kind):
        name = name.rpartition(".")[0]
    return Ref(cast(Kind, kind), name), rest[len(name) + 1 :]


def _as_text(value: object) -> str:
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)
