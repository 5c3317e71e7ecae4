"""What every section of the configuration has in common."""

import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    model_validator,
)
from pydantic.alias_generators import to_camel

_INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"


class Settings(BaseModel):
    """Keys in snake_case or camelCase; unknown ones are refused."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        loc_by_alias=False,
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_sections_take_their_default(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {} if data is None else data
        for name, field in cls.model_fields.items():
            if name != field.alias and name in data and field.alias in data:
                raise ValueError(f"`{name}` is given twice, once as `{field.alias}`; keep one")
        defaults = {
            spelling: field.default
            for name, field in cls.model_fields.items()
            for spelling in (name, field.alias)
        }
        return {k: v for k, v in data.items() if not _is_left_empty(v, defaults.get(k))}


def _is_left_empty(value: object, default: object) -> bool:
    return default is not None if value is None else value == [] and default == {}


def _as_text(value: object) -> object:
    """YAML reads `8080` and `true` as a number and a boolean where text was meant."""
    return str(value).lower() if isinstance(value, int) else value


def _trimmed(value: object) -> object:
    """Mends, or refuses, what pasting does to a name or a secret."""
    if not isinstance(value := _as_text(value), str):
        return value
    text = value.strip().strip(_INVISIBLE).strip()
    if re.fullmatch("[\u2018\u201c\u201e].*[\u2019\u201c\u201d]", text):
        raise ValueError("is in curly quotes; type straight ones")
    if re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError(
            "holds a line break or control character; remove it, or write each backslash twice"
        )
    return text


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):  # It would be read as 1 or 0.
        raise ValueError("expected a number")
    return value


def _http_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", url):
        raise ValueError("expected a URL that starts with http:// or https://, without spaces")
    return url


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError("not a valid header name; use letters, digits and `-`")
    return name


Text = Annotated[str, BeforeValidator(_as_text)]
Word = Annotated[str, BeforeValidator(_trimmed), Field(min_length=1)]
Url = Annotated[Word, AfterValidator(_http_url)]
SecretText = Annotated[SecretStr, BeforeValidator(_as_text)]
Secret = Annotated[SecretStr, BeforeValidator(_trimmed)]
HeaderName = Annotated[Word, AfterValidator(_header_name)]
Headers = dict[HeaderName, Secret]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_not_a_switch)]
Count = Annotated[int, Field(gt=0), BeforeValidator(_not_a_switch)]


def revealed(secrets: dict[str, SecretStr]) -> dict[str, str]:
    return {name: value.get_secret_value() for name, value in secrets.items()}
