"""What of a source's answer can be passed on. The SDK refuses a whole result for one odd part."""

from mcp_types import SERVER_INFO_META_KEY
from mcp_types.methods import parse_server_result, serialize_server_result

from connectors.json import Json

_REQUIRED = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}


def is_valid(method: str, version: str, result: Json) -> bool:
    try:
        parse_server_result(method, version, _REQUIRED | result)
    except ValueError:
        return False
    return True


def as_sent(method: str, version: str, field: str, entries: list[Json]) -> list[Json] | None:
    """The entries of a result's field as the SDK would send them, or None if it refuses any."""
    try:
        sent = serialize_server_result(method, version, _REQUIRED | {field: entries})
    except ValueError:
        return None
    return sent.get(field)  # With a bad field, it may still pass for another kind of result.


def without_server_info(meta: object) -> Json | None:
    """The client's server is the proxy, whose name the SDK puts in."""
    entries = meta.items() if isinstance(meta, dict) else ()
    return {name: value for name, value in entries if name != SERVER_INFO_META_KEY} or None
