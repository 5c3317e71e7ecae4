"""The configuration of a provider."""

from functools import cached_property
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, model_validator

from connectors.models.profiles import PROFILES, Profile, profile_name_for
from connectors.settings import Count, Headers, Seconds, Secret, Settings, Url, Word


def _known_profile(name: str) -> str:
    if name.lower() not in PROFILES:
        raise ValueError(f"not a known profile; use one of {', '.join(PROFILES)}")
    return name.lower()


def _name_as_mapping(value: object) -> object:
    return {"extends": value} if isinstance(value, str) else value


class ProfileOverrides(Profile):
    #: The profile to start from. By default, the one that `base_url` suggests.
    extends: Annotated[Word, AfterValidator(_known_profile)] | None = None


class ProviderSettings(Settings):
    base_url: Url
    api_key: Secret | None = None
    headers: Headers = {}
    query: dict[Word, Secret] = {}
    api: Literal["chat", "responses", "anthropic"] = "chat"
    profile: Annotated[ProfileOverrides | None, BeforeValidator(_name_as_mapping)] = None
    timeout: Seconds = 600
    media: bool = False
    max_tools: Count = 128

    @model_validator(mode="after")
    def _one_authorization(self) -> Self:
        bearer = self.api_key and not self.resolved_profile.key_header
        has_header = bearer or "authorization" in map(str.lower, self.headers)
        if has_header and "@" in urlsplit(self.base_url).netloc:
            raise ValueError("`base_url` holds a user name, and a key is given too; keep one")
        return self

    @cached_property
    def resolved_profile(self) -> Profile:
        overrides = self.profile.model_dump(exclude_unset=True) if self.profile else {}
        name = overrides.pop("extends", None) or profile_name_for(self.base_url)
        return Profile.model_validate(PROFILES[name] | overrides)
