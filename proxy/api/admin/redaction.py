"""Hides secrets in replies, and puts them back when an edited reply is saved."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit, urlunsplit

from pydantic import SecretStr

from connectors.json import Json
from connectors.settings import Settings
from proxy.config.errors import ConfigError
from proxy.config.schema import KeySettings

MASK = "***"

_URLS = ("url", "functions_url", "callback_url")
_PLAIN_SEGMENT = re.compile(r"[a-z]{0,12}|v\d{1,2}")


def redacted(settings: Settings) -> Json:
    """What was set, in the file's shape."""
    body = settings.model_dump(exclude_unset=True)
    if isinstance(settings, KeySettings):
        body.pop("key_hash", None)
        return body | {"key": MASK}
    for _, _, part in _parts(body):
        part.update({field: _mask_url(part[field]) for field in _URLS if part.get(field)})
    for holder, name, _ in _secrets(body):
        holder[name] = MASK
    if "args" in body:  # A connection string is as often there as in `env`.
        body["args"] = [MASK for _ in body["args"]]
    return body


def restored(settings: Settings, before: Settings | None) -> Json:
    """Each mask gives way to the stored value, unless that would send it somewhere new."""
    body = settings.model_dump(exclude_unset=True)
    old = before.model_dump(exclude_unset=True) if before else {}
    old_parts = {identity: part for identity, _, part in _parts(old)}
    pairs = [(place, part, old_parts.get(identity, {})) for identity, place, part in _parts(body)]
    problems = []
    for place, part, old_part in pairs:
        for field in _URLS:
            url = part.get(field)
            if url and url == _mask_url(old_part.get(field) or ""):
                part[field] = old_part[field]
            elif url and MASK in url:
                problems.append((place + field, f"is new but holds `{MASK}`; write it in full"))
    # The innermost part goes first, and leaves plain text, which the outer one passes over.
    for place, part, old_part in reversed(pairs):
        stored = {path: holder[name] for holder, name, path in _secrets(old_part)}
        for holder, name, path in _secrets(part):
            holder[name] = holder[name].get_secret_value()
            if holder[name] != MASK:
                continue
            if path not in stored:
                problems.append((place + path, "has no stored value to keep; give the secret"))
            elif not _destinations(part) <= _destinations(old_part):
                problem = "a stored secret is never sent to a new URL; give the secret again"
                problems.append((place + path, problem))
            else:
                holder[name] = stored[path].get_secret_value()
    if problems:
        raise ConfigError(problems)
    return body


def _parts(body: Json) -> Iterator[tuple[object, str, Json]]:
    """Each mapping that can have a URL of its own: what identifies it, its place, and itself."""
    yield None, "", body
    if body.get("web_search"):
        yield "web_search", "web_search.", body["web_search"]
    for index, function in enumerate(body.get("functions", ())):
        yield ("function", function["name"]), f"functions.{index}.", function


def _destinations(part: Json) -> set[tuple[str | None, ...]]:
    """All that decides where a part's secrets go."""
    issuer = (part.get("oauth") or {}).get("issuer")
    senders = part.get("functions", [part])
    return {(issuer, *map(sender.get, (*_URLS, "service"))) for sender in senders}


def _secrets(part: Json, place: str = "") -> Iterator[tuple[Json, str, str]]:
    """The mapping that holds each secret, its name there, and its dotted place."""
    for name, value in part.items():
        if isinstance(value, SecretStr):
            yield part, name, place + name
        elif isinstance(value, dict | list):
            inner = value if isinstance(value, dict) else {str(i): v for i, v in enumerate(value)}
            yield from _secrets(inner, f"{place}{name}.")


def _mask_url(url: str) -> str:
    """Hosted MCP servers put tokens in the path too, so only short plain words show there."""
    scheme, authority, path, query, fragment = urlsplit(url)
    login, _, host = authority.rpartition("@")
    path = "/".join(each if _PLAIN_SEGMENT.fullmatch(each) else MASK for each in path.split("/"))
    query = re.sub(r"([^&=]*=(?=[^&=]))?[^&]+", rf"\1{MASK}", query)
    authority = f"{MASK}@{host}" if login else host
    return urlunsplit((scheme, authority, path, query, fragment and MASK))
