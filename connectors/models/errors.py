"""Turns each way in which a provider fails into a `ProviderError` that holds no secret."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote

from yarl import URL

from connectors.http import HttpError, TooLargeError
from connectors.json import Json, decode
from connectors.model import ProviderError
from connectors.models.settings import ProviderSettings

_MAX_MESSAGE_CHARS = 2000
_CONTEXT_LENGTH = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum (context|prompt|model) length"
    r"|exceed\w* (\w+ |model's ){0,4}(context (length|window|size|limit)|token limit)"
    r"|context (length|window|size) (\w+ ){0,2}exceeded|(prompt|input) (is )?too long"
    r"|input token count.{0,40}exceeds|reduce the length of the messages"
    r"|longer than the model's context|input tokens exceed",
    re.IGNORECASE,
)
#: For errors inside a 200 reply, which often carry a type but no status.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 503,
}


class Failures:
    """The errors of one provider."""

    def __init__(self, name: str, settings: ProviderSettings) -> None:
        self._name = name
        self._secrets = _secrets_pattern(settings)

    def lost(self, error: HttpError) -> ProviderError:
        """No whole reply arrived."""
        fix = "" if error.sent else " Check its `base_url`, and that it is running."
        message = f"Provider `{self._name}` failed: {error}.{fix}"
        retryable = not isinstance(error, TooLargeError)
        return ProviderError(504 if error.timed_out else 502, message, retryable=retryable)

    def broken(self, what: str) -> ProviderError:
        """A reply arrived that is not an answer."""
        return ProviderError(502, f"Provider `{self._name}` failed: {what}.", retryable=True)

    def refused(self, status: int, body: bytes, headers: Mapping[str, str]) -> ProviderError:
        """The reply's status is not 2xx."""
        try:
            error = decode(body)
        except ValueError:
            text = body.decode(errors="replace").strip()
            error = "" if text.startswith("<") else text  # A load balancer's page says nothing.
        return self._translate(status, _details(error), _retry_after(headers))

    def reported(self, error: object) -> ProviderError:
        """A 200 reply, or one of its events, holds an error."""
        details = _details(error)
        for name in ("code", "status", "status_code", "type"):
            value = str(details.get(name))
            status = int(value) if re.fullmatch(r"[45]\d\d", value) else _STATUS_OF_TYPE.get(value)
            if status:
                return self._translate(status, details, None)
        return self._translate(502, details, None)

    def _translate(self, status: int, details: Json, retry_after: float | None) -> ProviderError:
        answered = f"Provider `{self._name}` answered {status}"
        if status in (401, 403):
            # These are about our key, not the client's, and often quote a part of it.
            return ProviderError(502, f"{answered}. Check its `api_key`, and what that may use.")
        if status < 400:
            return ProviderError(502, f"{answered}, a redirect. Check its `base_url`.")
        message, code, param, kind = (
            self._scrubbed(details.get(name)) for name in ("message", "code", "param", "type")
        )
        if status != 429 and _CONTEXT_LENGTH.search(f"{code} {kind} {message}"):
            status, code = status if status < 500 else 400, "context_length_exceeded"
        if status >= 500:
            message = f"{answered}: {message}" if message else None
            status = {503: 503, 504: 504, 529: 503}.get(status, 502)
        return ProviderError(
            status,
            message or f"{answered}.",
            code=code,
            param=param,
            retryable=status in (408, 429) or status >= 500,
            retry_after=retry_after,
        )

    def _scrubbed(self, text: object) -> str | None:
        if not isinstance(text, str):
            return None
        # Cut twice: first to bound the work, then where no half of a secret can be left.
        return self._secrets.sub("[secret]", text[: 10 * _MAX_MESSAGE_CHARS])[:_MAX_MESSAGE_CHARS]


def _details(error: Any) -> Json:
    """The object with the `message`, out of the many shapes that errors have."""
    match error:
        case str():
            return {"message": error}
        case [{"loc": list(), "msg": _}, *_]:
            # A validation report. Its `input` would repeat the request, hidden steps included.
            faults = (fault for fault in error if isinstance(fault, dict))
            lines = (f"{_place(fault.get('loc'))}: {fault.get('msg')}" for fault in faults)
            return {"message": "; ".join(lines)}
        case {"metadata": {"raw": str(raw)}, "message": str(message)}:
            return {**error, "message": f"{message}: {raw}"}  # A router quotes its own provider.
        case {"error": dict(inner)} | [inner, *_]:
            return _details(inner)
        case {"message": str()}:
            return dict(error)
        case {"error": inner} | {"message": inner} | {"detail": inner}:
            return {**error, **_details(inner)}
    return error if isinstance(error, dict) else {}


def _place(path: object) -> str:
    return ".".join(map(str, path)) if isinstance(path, list) else str(path)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("Retry-After-Ms", 1000), ("Retry-After", 1)):
        if re.fullmatch(r"\d{1,9}(\.\d+)?", value := headers.get(name, "")):
            return float(value) / per_second
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return None


def _secrets_pattern(settings: ProviderSettings) -> re.Pattern[str]:
    url = URL(settings.base_url)
    held = (settings.api_key, *settings.headers.values(), *settings.query.values())
    values = [secret.get_secret_value() for secret in held if secret]
    values += [url.password or "", *url.query.values()]
    forms = {form for v in values for form in (v, v.rpartition(" ")[2], quote(v, safe=""))}
    patterns = [
        # A short one, such as `none`, would otherwise be found inside ordinary words.
        re.escape(form) if len(form) >= 8 else rf"(?<!\w){re.escape(form)}(?!\w)"
        for form in sorted(forms, key=len, reverse=True)
        if len(form) >= 4
    ]
    masked = r"(?<![\w-])[\w-]++\*{4,}[\w-]*"
    return re.compile("|".join([*patterns, masked]))
