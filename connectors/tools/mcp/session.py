"""The SDK's session, for a proxy: what a server says is passed on, not parsed into models."""

from collections.abc import Iterable
from typing import cast

from mcp import ClientSession
from mcp.shared.dispatcher import CallOptions
from mcp.shared.inbound import find_invalid_x_mcp_header, x_mcp_header_map
from mcp_types import CLIENT_CAPABILITIES_META_KEY, LOG_LEVEL_META_KEY

from connectors.json import Json
from connectors.tools.mcp.exchange import Exchange


class Session(ClientSession):
    """`send_request` refuses a whole list for one odd tool, and a result for one odd block.

    This is the only code that reaches into the SDK's session, whose minor version is pinned.
    """

    #: Whether tool calls carry their `Mcp-Param-*` headers yet.
    knows_tools = False

    @property
    def is_modern(self) -> bool:
        return self.discover_result is not None

    async def relay(self, exchange: Exchange) -> Json:
        params = {**exchange.params}
        if "_meta" in params:
            params["_meta"] = {**params["_meta"]}
        request, options = {"method": exchange.method, "params": params}, CallOptions()
        self._stamp(request, options)
        options["headers"] |= self._headers_for_params(request, params, None)
        peer = exchange.caller.peer if exchange.caller else None
        if peer and peer.wants_progress:
            options["on_progress"] = exchange.progress
        if self.is_modern:
            # A server that knows that nobody can answer may do without asking.
            modes = exchange.modes
            params["_meta"][CLIENT_CAPABILITIES_META_KEY] = {"elicitation": modes} if modes else {}
            if peer and peer.log_level:
                params["_meta"][LOG_LEVEL_META_KEY] = peer.log_level
        return await self._dispatcher.send_raw_request(exchange.method, params, options)

    def admit(self, entries: Iterable[object]) -> tuple[tuple[Json, ...], tuple[str, ...]]:
        """The listed tools that can be called, and a warning for each of the others."""
        tools: dict[str, Json] = {}
        warnings, headers = [], {}
        for position, entry in enumerate(entries, 1):
            name = entry.get("name") if isinstance(entry, dict) else None
            if not name or not isinstance(name, str):
                warnings.append(f"Tool {position} of its list is left out: it has no name.")
                continue
            tool = cast(Json, entry)
            schema = tool.get("inputSchema")
            if name in tools:
                if tools[name] != tool:
                    warnings.append(f"It lists `{name}` twice; the first is used.")
            elif not self.is_modern or not isinstance(schema, dict):
                tools[name] = tool
            elif fault := find_invalid_x_mcp_header(schema):
                warnings.append(f"Tool `{name}` is left out: {fault}.")
            else:
                tools[name], headers[name] = tool, x_mcp_header_map(schema)
        self._x_mcp_header_maps, self.knows_tools = headers, True
        return tuple(tools.values()), tuple(warnings)
