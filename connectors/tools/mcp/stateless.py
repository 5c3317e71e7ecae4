"""The wire of 2026-07-28 over HTTP, where a request is one POST and hanging up cancels it."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing
from itertools import count
from typing import Any, cast

import anyio
from anyio.abc import TaskStatus
from mcp import MCPError
from mcp.shared.dispatcher import CallOptions, OnNotify, OnNotifyIntercept, OnRequest

from connectors.http import HttpError, Reply, TooLargeError
from connectors.json import Json, decode, encode
from connectors.tools.mcp.failure import Failure
from connectors.tools.mcp.remote import Remote, read_refusal

NOT_MCP = "its answer is not an MCP message"


class PostDispatcher:
    """The SDK's `Dispatcher`, without the tasks and queues that a lasting connection needs."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._ids = count(1)

    async def run(
        self,
        on_request: OnRequest,
        on_notify: OnNotify,
        on_notify_intercept: OnNotifyIntercept | None = None,
        *,
        task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED,
    ) -> None:
        self._on_notify = on_notify
        self._intercept = on_notify_intercept
        task_status.started()

    async def notify(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> None:
        """This wire has no notifications from the client."""

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> Json:
        assert params is not None and opts is not None  # The session stamps every request.
        if (seconds := opts.pop("timeout", None)) is not None:
            async with asyncio.timeout(seconds):
                return await self.send_raw_request(method, params, opts)
        id = opts.get("request_id") or next(self._ids)
        if "on_progress" in opts:
            params = {**params, "_meta": {**params["_meta"], "progressToken": id}}
        body = encode({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        reply = await self._remote.send("POST", body, opts["headers"])
        try:
            if reply.status >= 300:
                message = {"error": await read_refusal(reply, id, in_session=False)}
            elif reply.is_event_stream:
                message = await self._read_stream(reply, opts, method == "subscriptions/listen")
            else:
                with reply:
                    message = decode(await reply.read())
        except HttpError as error:
            raise Failure(str(error)) from error
        except ValueError:
            raise Failure(NOT_MCP) from None
        match message:
            case {"result": dict(result)}:
                return result
            case {"error": {"code": int(code), "message": str(text), **rest}}:
                raise MCPError(code, text, rest.get("data"))
        raise Failure(NOT_MCP)

    async def _read_stream(self, reply: Reply, opts: CallOptions, endless: bool) -> Any:
        size = 0
        try:
            async with aclosing(reply.events()) as batches:
                async for batch in batches:
                    size += sum(map(len, batch))
                    if size > self._remote.max_bytes and not endless:
                        raise TooLargeError(self._remote.max_bytes)
                    for data in batch:
                        match decode(data) if data.startswith(b"{") else None:
                            case {"method": str(method), **rest}:
                                await self._deliver(method, rest.get("params"), opts)
                            case {"result": _} | {"error": _} as answer:
                                self._remote.finish(reply)
                                return answer
            raise Failure("the connection was lost")
        except BaseException:
            with reply:
                raise

    async def _deliver(self, method: str, params: Any, opts: CallOptions) -> None:
        match method, params:
            case "notifications/progress", {"progress": int() | float() as progress}:
                if report := opts.get("on_progress"):
                    await report(progress, params.get("total"), params.get("message"))
            case _, dict() | None if not (self._intercept and self._intercept(method, params)):
                await self._on_notify(cast(Any, None), method, params)  # It reads no context.
