"""The configuration of built-ins, on a gateway and in a request."""

from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, model_validator

from connectors.settings import Count, Secret, Settings, Url, Word

OFFLINE_FLAGS = ("DateTime", "Code", "Remember")
FLAGS = (*OFFLINE_FLAGS, "OpenUrl", "WebSearch")


def _known_flag(flag: str) -> str:
    if flag not in FLAGS:
        raise ValueError(f"there is no built-in `{flag:.100}`; use {', '.join(FLAGS)}")
    return flag


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        fix = "use a name such as `Europe/Paris`"
        raise ValueError(f"there is no time zone `{name:.100}`; {fix}") from None
    return name


Flag = Annotated[Word, AfterValidator(_known_flag)]
TimeZone = Annotated[Word, Field(max_length=64), AfterValidator(_known_zone)]


class WebSearchSettings(Settings):
    service: Literal["searxng", "brave"] = "searxng"
    url: Url | None = None
    api_key: Secret | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.service == "searxng" and not self.url:
            raise ValueError("SearXNG needs a `url`; for Brave, set `service: brave`")
        if self.service == "brave" and not self.api_key:
            raise ValueError("Brave needs an `api_key`")
        return self


class BuiltinOptions(Settings):
    time_zone: TimeZone | None = None
    web_search_max_results: Annotated[Count, Field(le=20)] = 5


class RequestedBuiltins(Settings):
    tools: Annotated[list[Flag], Field(max_length=100)] = []
    options: BuiltinOptions = Field(default_factory=BuiltinOptions)


class BuiltinFields(Settings):
    """The fields of a request that concern built-ins."""

    builtin_tools: RequestedBuiltins = Field(default_factory=RequestedBuiltins)
    time_zone: TimeZone | None = None
