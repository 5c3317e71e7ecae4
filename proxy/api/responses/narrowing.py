"""A request's `mcp` entries choose among the gateway's sources. Their URLs are never used."""

from collections.abc import Callable
from typing import Any

from connectors.json import Json
from connectors.models.crossing import malformed
from connectors.models.definitions import tool_name
from connectors.toolset import Tool
from proxy.api.exchange import Exchange
from proxy.core.errors import invalid
from proxy.core.gateway import APPROVAL_TOOL
from proxy.core.request import required
from proxy.core.tools import Narrowing
from proxy.core.turn import Turn

Filter = Callable[[Tool], bool]

_CONNECTING = ("authorization", "headers", "connector_id", "tunnel_id")


def read(entries: dict[str, Json], exchange: Exchange, chat: Json) -> Narrowing:
    """`entries` are by their place in the request."""
    exchange.key.check_fields({f"{where} (mcp)": True for where in entries})
    gateway, _ = exchange.deployment.route(exchange.key, required(chat, "model"))
    labels = [feed.name for feed in gateway.feeds]
    kept, guarded = dict[str, Filter](), dict[str, Filter]()
    for where, entry in entries.items():
        if (label := entry.get("server_label")) not in labels or label in kept:
            known = ", ".join(labels) or "it has none"
            message = (
                f"`{where}.server_label` must name a source of gateway `{gateway.name}` ({known}), "
                "and each only once. Toolweave never connects to a server that a request names."
            )
            raise invalid(f"{where}.server_label", message, "unknown_source")
        for name in _CONNECTING:
            if entry.get(name):
                message = f"Remove `{where}.{name}`. A source's own settings say how it is reached."
                raise invalid(f"{where}.{name}", message, "unsupported_feature")
        kept[label] = _filter(entry.get("allowed_tools"), f"{where}.allowed_tools")
        if (rule := entry.get("require_approval")) not in (None, "never"):
            guarded[label] = _approval_filter(rule, f"{where}.require_approval")
    names = map(tool_name, chat.get("tools", ()))
    if guarded and APPROVAL_TOOL in names:
        message = f"Tool `{APPROVAL_TOOL}` is reserved while calls need approval. Rename it."
        raise invalid("tools", message, "reserved_tool_name")
    return Narrowing(
        keeps=lambda tool: tool.source in kept and kept[tool.source](tool),
        needs_approval=lambda tool: tool.source in guarded and guarded[tool.source](tool),
    )


def choose(turn: Turn, label: str) -> None:
    """Make the model call one of this source's tools."""
    offered = turn.loop.tools.toolset.offered()
    tools = [
        {"type": "function", "function": {"name": t.name}} for t in offered if t.source == label
    ]
    if not tools:
        message = f"`tool_choice` names the source `{label:.100}`, which offers no tools here."
        raise invalid("tool_choice", message)
    if len(tools) < len(offered) + len(turn.loop.client_tools.definitions):
        allowed = {"mode": "required", "tools": tools}
        turn.loop.options["tool_choice"] = {"type": "allowed_tools", "allowed_tools": allowed}


def _filter(rule: Any, where: str) -> Filter:
    rule = {"tool_names": rule} if rule is None or type(rule) is list else rule
    listed = rule.get("tool_names") if type(rule) is dict else False
    if listed is not None and not (type(listed) is list and all(type(n) is str for n in listed)):
        raise malformed(where, "an array of names, or an object with `tool_names` or `read_only`")
    names, read_only = set(listed or ()), rule.get("read_only")
    return lambda tool: (
        (listed is None or tool.name in names or tool.own_name in names)
        and read_only in (None, tool.read_only)
    )


def _approval_filter(rule: Any, where: str) -> Filter:
    """Given exceptions under `never`, every other tool needs approval, as it does at OpenAI."""
    if rule == "always":
        return lambda _: True
    if type(rule) is not dict:
        raise malformed(where, "`always`, `never`, or an object with those two filters")
    always, never = (
        _filter(rule[name], f"{where}.{name}") if rule.get(name) else None
        for name in ("always", "never")
    )
    return lambda tool: bool((always and always(tool)) or (never and not never(tool)))
