"""The SDK's low-level server, with the handlers that HTTP and stdio share."""

from typing import Any, cast

import mcp_types as types
from mcp import MCPError
from mcp.server.caching import CacheHint
from mcp.server.context import CallNext, HandlerResult
from mcp.server.lowlevel import Server
from mcp_types.methods import CACHEABLE_METHODS
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from connectors.json import Json
from proxy import __version__
from proxy.api.endpoint import explain
from proxy.api.mcp.errors import rpc_error
from proxy.api.mcp.library import Library
from proxy.api.mcp.listening import Lists
from proxy.api.mcp.questions import Questions
from proxy.api.mcp.shelves import SHELVES
from proxy.api.mcp.tools import Tools
from proxy.api.mcp.visit import Context, Visit
from proxy.core.errors import ProxyError, invalid


class Refusal(MCPError):
    """A `ProxyError` on its way through the SDK. Over HTTP it keeps its status."""

    def __init__(self, cause: ProxyError) -> None:
        super().__init__(**rpc_error(cause)["error"])
        self.cause = cause


def build_server(lists: Lists) -> Server[Visit]:
    """One serves every gateway and key, since each request brings its `Visit`."""
    # What a client is shown depends on its key, and that can change at any moment.
    hints: dict[Any, CacheHint] = dict.fromkeys(CACHEABLE_METHODS, CacheHint(0, "private"))
    server = Server[Visit]("toolweave", version=__version__, cache_hints=hints)
    server.middleware = [_around]  # In place of the SDK's tracing: the call path has its own.
    questions = Questions()
    tools, library, handle = Tools(questions), Library(questions), server.add_request_handler
    handle("server/discover", types.RequestParams, _discover)
    handle("logging/setLevel", types.SetLevelRequestParams, _set_log_level)
    handle("subscriptions/listen", types.SubscriptionsListenRequestParams, lists.listen)
    handle("tools/list", types.PaginatedRequestParams, tools.list_tools)
    handle("tools/call", types.CallToolRequestParams, tools.call_tool)
    for method in SHELVES:
        handle(method, types.PaginatedRequestParams, library.list_entries)
    handle("prompts/get", types.GetPromptRequestParams, library.get_prompt)
    handle("resources/read", types.ReadResourceRequestParams, library.read_resource)
    handle("completion/complete", types.CompleteRequestParams, library.complete)
    server.add_notification_handler(
        "notifications/initialized", types.NotificationParams, lists.tell_session
    )
    return server


async def _around(ctx: Context, call_next: CallNext) -> HandlerResult:
    if ctx.meta and "traceparent" in ctx.meta:  # Spans look for it among the headers.
        caller = ctx.lifespan_context.caller
        trace = {name: str(ctx.meta.get(name, "")) for name in ("traceparent", "tracestate")}
        caller.headers = {**caller.headers, **trace}
    try:
        result = await call_next(ctx)
    except MCPError:
        raise
    except ValidationError as mistake:
        first = mistake.errors()[0]
        place = ".".join(map(str, first["loc"]))
        message = f"Invalid `{place:.200}`: {first['msg']}."
        raise Refusal(invalid(None, message, "invalid_params")) from None
    except Exception as failure:
        raise Refusal(explain(failure)) from None
    if ctx.method == "initialize":  # The SDK answers this itself, alike for every client.
        return cast(Json, result) | _introduction(ctx, ctx.session.can_send_request)
    payload = ctx.lifespan_context.payload
    return cast(Json, result) | payload if payload else result


async def _discover(ctx: Context, _: types.RequestParams) -> Json:
    versions = list(MODERN_PROTOCOL_VERSIONS)
    return {"resultType": "complete", "supportedVersions": versions} | _introduction(ctx, True)


def _introduction(ctx: Context, tells_of_changes: bool) -> Json:
    """Every kind of list is announced, since a source that has it may be added later."""
    lists = {kind: {"listChanged": tells_of_changes} for kind in ("tools", "prompts", "resources")}
    introduction: Json = {"capabilities": lists | {"completions": {}, "logging": {}}}
    if instructions := ctx.lifespan_context.instructions:
        introduction["instructions"] = instructions
    return introduction


async def _set_log_level(ctx: Context, params: types.SetLevelRequestParams) -> None:
    ctx.lifespan_context.client.log_level = params.level
