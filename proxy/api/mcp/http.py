"""Streamable HTTP, without sessions, in both eras.

The SDK classifies, validates and dispatches each request. Its own HTTP transport is not used: it
would read the body again under other limits, and its task groups cost more than a call does.
"""

from collections.abc import Mapping
from typing import Any

import anyio
import mcp_types as types
from mcp import MCPError
from mcp.server.connection import Connection
from mcp.server.lowlevel import Server
from mcp.server.runner import ServerRunner
from mcp.shared import inbound
from mcp.shared.dispatcher import CallOptions, as_request_id
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.jsonrpc_dispatcher import progress_token_from_params
from mcp.shared.transport_context import TransportContext
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.datastructures import Headers

from connectors.json import Json, encode
from proxy.api.delivery import Stream, Watch
from proxy.api.exchange import Exchange
from proxy.api.mcp.errors import rpc_error
from proxy.api.mcp.server import Refusal
from proxy.api.mcp.visit import Client, Visit, open_visit
from proxy.core.errors import ProxyError, invalid
from proxy.core.request import read_token, read_user

_ONE_MESSAGE = "The body must be one JSON-RPC 2.0 request or notification."


async def serve(server: Server[Visit], exchange: Exchange) -> None:
    message = await exchange.json()
    reply = _Reply(exchange, message)
    try:
        if "id" not in message and _is_well_formed(message):
            # None has an effect: over HTTP, a client cancels a request by hanging up.
            return await exchange.reply_bytes(b"", b"application/json", 202)
        result = await _answer(server, exchange, message, reply)
    except (ProxyError, Refusal) as refusal:
        error = refusal.cause if isinstance(refusal, Refusal) else refusal
        exchange.log["error"] = error.code
        return await reply.finish(rpc_error(error, reply.request_id), error.status)
    except _Rejection as rejection:
        return await reply.fail(rejection, 400)
    except MCPError as failure:
        is_unknown = failure.code == types.METHOD_NOT_FOUND and _is_modern(exchange, message)
        return await reply.fail(failure, 404 if is_unknown else 200)
    return await reply.finish({"jsonrpc": "2.0", "id": reply.request_id, "result": result})


async def _answer(
    server: Server[Visit], exchange: Exchange, message: Json, reply: "_Reply"
) -> Json:
    if reply.request_id is None or not _is_well_formed(message):
        raise invalid(None, _ONE_MESSAGE)
    method, params, headers = message["method"], message.get("params"), exchange.headers
    is_modern = _is_modern(exchange, message)
    connection = _modern_connection(exchange, message) if is_modern else _handshake(headers)
    name = exchange.scope["path_params"].get("gateway", "").removesuffix("/") or "default"
    client = Client(exchange.key, name, read_user({}, headers), read_token({}, headers), headers)
    visit = await open_visit(exchange.deployment, client)
    exchange.log |= {"gateway": name, "rpc": method[:64]}
    if unavailable := visit.tools.unavailable:
        exchange.add_header(b"toolweave-unavailable-sources", ", ".join(unavailable))
    if is_modern and method == "tools/call":
        _check_argument_headers(exchange, visit, message["params"])
    if method == "subscriptions/listen" and reply.stream is None:
        raise ProxyError(406, "not_acceptable", "To listen, send `Accept: text/event-stream`.")
    runner = ServerRunner(server, connection, visit)
    dispatch = runner.on_request
    del runner.on_request  # Cached, it makes a cycle that keeps the result in memory.
    with Watch(exchange, reply.stream):
        return await dispatch(reply, method, params)


def _is_well_formed(message: Json) -> bool:
    has_params = type(message.get("params")) in (dict, type(None))
    return message.get("jsonrpc") == "2.0" and type(message.get("method")) is str and has_params


def _is_modern(exchange: Exchange, message: Json) -> bool:
    """An unknown version counts, since that era's refusal lists the known ones."""
    match message:
        case {"params": {"_meta": {types.PROTOCOL_VERSION_META_KEY: _}}}:
            if message["method"] != "initialize":
                return True
    version = exchange.headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER)
    return version is not None and version not in HANDSHAKE_PROTOCOL_VERSIONS


def _handshake(headers: Mapping[str, str]) -> Connection:
    version = headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER, types.DEFAULT_NEGOTIATED_VERSION)
    return Connection.from_envelope(version, None, None)


def _modern_connection(exchange: Exchange, message: Json) -> Connection:
    if twice := inbound.find_duplicated_routing_header(Headers(scope=exchange.scope).items()):
        raise _Rejection(types.HEADER_MISMATCH, f"The `{twice}` header appears more than once.")
    route = inbound.classify_inbound_request(message, headers=exchange.headers)
    if isinstance(route, inbound.InboundLadderRejection):
        raise _Rejection(route.code, route.message, route.data)
    # Nothing reads the client's name, and the SDK checks it again when it dispatches.
    return Connection.from_envelope(route.protocol_version, None, route.client_capabilities)


def _check_argument_headers(exchange: Exchange, visit: Visit, params: Json) -> None:
    name, arguments = params.get("name"), params.get("arguments") or {}
    tool = visit.tools.toolset.find(name) if type(name) is str else None
    schema = tool and tool.definition.get("inputSchema")
    # Few schemas mirror arguments in headers, and a search is quicker than the SDK's walk.
    if type(arguments) is dict and inbound.X_MCP_HEADER_KEY.encode() in encode(schema):
        headers = Headers(scope=exchange.scope)
        if problem := inbound.validate_mcp_param_headers(schema, arguments, headers):
            raise _Rejection(problem.code, problem.message, problem.data)


class _Rejection(MCPError):
    """A request whose headers or envelope are wrong."""


class _Reply:
    """The SDK's `DispatchContext` for one POST: JSON, unless something is sent before the end."""

    transport = TransportContext(kind="streamable-http", can_send_request=False)
    can_send_request = False
    message_metadata = None

    def __init__(self, exchange: Exchange, message: Json) -> None:
        self.request_id = as_request_id(message.get("id"))
        self.progress_token = progress_token_from_params(message.get("params"))
        accepted = exchange.headers.get("accept", "*/*").lower()
        can_stream = "text/event-stream" in accepted or "*/*" in accepted or "text/*" in accepted
        self.stream = Stream(exchange, b"", lambda: b": ping\n\n") if can_stream else None
        self._exchange = exchange

    @property
    def cancel_requested(self) -> anyio.Event:
        """Never set: a hang-up cancels the request's task."""
        return anyio.Event()

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> Json:
        raise NoBackChannelError(method)

    async def notify(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> None:
        if self.stream:
            await self.stream.write(_event({"jsonrpc": "2.0", "method": method, "params": params}))

    async def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        fields = {"progressToken": self.progress_token, "progress": progress}
        optional = {"total": total, "message": message}
        fields |= {name: value for name, value in optional.items() if value is not None}
        await self.notify("notifications/progress", fields)

    async def fail(self, failure: MCPError, status: int) -> None:
        self._exchange.log["error"] = str(failure.code)
        error = failure.error.model_dump(exclude_none=True)
        await self.finish({"jsonrpc": "2.0", "id": self.request_id, "error": error}, status)

    async def finish(self, message: Json, status: int = 200) -> None:
        # A source may still report after this, such as one that waits for an answer.
        stream, self.stream = self.stream, None
        if stream and self._exchange.status is not None:
            await stream.write(_event(message), last=True)
        else:
            await self._exchange.reply(message, status)


def _event(message: Json) -> bytes:
    return b"event: message\ndata: %b\n\n" % encode(message)
