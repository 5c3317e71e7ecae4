"""`toolweave stdio`."""

import asyncio
import logging
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from mcp import stdio_server
from mcp.server.context import CallNext, HandlerResult
from mcp.server.lowlevel import Server
from mcp.server.runner import serve_dual_era_loop

from connectors.json import deeper_than, encode, without_lone_surrogates
from proxy.api.mcp.listening import Lists
from proxy.api.mcp.server import Refusal, build_server
from proxy.api.mcp.visit import Client, Context, Visit, counted, open_visit
from proxy.cli.local import choose_gateway
from proxy.config.schema import Config, Limits
from proxy.core.errors import ProxyError, invalid
from proxy.core.ids import new_token
from proxy.live import open_live
from proxy.logs import log_to_stderr
from proxy.runtime import Runtime, open_runtime


async def run_stdio(config: Config, gateway: str) -> None:
    log_to_stderr(logging.WARNING)
    # Desktop clients start commands in any folder, so without a file no store is left there.
    async with (
        open_runtime(config, scratch=config.path is None) as runtime,
        open_live(config, runtime),
    ):
        session = _Session(runtime, choose_gateway(runtime.deployment.config, gateway))
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(session.stop))
        await session.serve()


class _Session:
    """One client, with the rights of whoever can read the configuration, in one conversation."""

    def __init__(self, runtime: Runtime, gateway: str) -> None:
        self._stopping = asyncio.Event()
        self._runtime = runtime
        self._client = Client(runtime.deployment.local_key, gateway, conversation=new_token())
        self._lines = asyncio.Queue[bytes]()
        self._in_flight = 0

    async def serve(self) -> None:
        runtime = self._runtime
        lists = Lists(lambda: runtime.deployment, runtime.changes, self._stopping)
        server: Server[Any] = build_server(lists)
        server.middleware.insert(0, self._visit)
        stopper = asyncio.create_task(self._finish_requests())
        async with stdio_server(stdin=cast(Any, self._input())) as streams:
            await serve_dual_era_loop(server, *streams, lifespan_state=None)
        stopper.cancel()

    def stop(self) -> None:
        """For a signal, or the end of input. The first lets requests finish; a second does not."""
        if self._stopping.is_set():
            self._lines.put_nowait(b"")
        self._stopping.set()

    async def _visit(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        deployment = self._runtime.deployment
        self._in_flight += 1
        try:
            with counted(deployment):
                _check_limits(ctx.params, deployment.config.limits)
                visit: Visit = await open_visit(deployment, self._client)
                return await call_next(replace(ctx, lifespan_context=visit))
        except ProxyError as error:
            raise Refusal(error) from None
        finally:
            self._in_flight -= 1

    async def _finish_requests(self) -> None:
        await self._stopping.wait()
        self._runtime.changes.announce()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._runtime.deployment.config.limits.shutdown_seconds):
                # A request is counted a moment after it is read, and answered a moment later.
                await asyncio.sleep(0.1)
                while self._in_flight:
                    await asyncio.sleep(0.1)
                await asyncio.sleep(0.1)
        self.stop()

    async def _input(self) -> AsyncIterator[str]:
        """The SDK's own reader cannot be stopped while the client keeps its end open."""
        loop = asyncio.get_running_loop()

        def read() -> None:
            # Not `sys.stdin`, whose lock the interpreter needs in order to exit.
            with suppress(RuntimeError), open(0, "rb", closefd=False) as stdin:
                for line in stdin:
                    loop.call_soon_threadsafe(self._lines.put_nowait, line)
                loop.call_soon_threadsafe(self.stop)

        threading.Thread(target=read, daemon=True).start()
        while line := await self._lines.get():
            yield without_lone_surrogates(line).decode("utf-8-sig", "replace")


def _check_limits(params: object, limits: Limits) -> None:
    if len(encode(params)) > limits.max_body_bytes:
        problem = f"The request is larger than {limits.max_body_bytes:,} bytes (`max_body_bytes`)."
        raise ProxyError(413, "body_too_large", f"{problem} Send less.")
    if deeper_than(params, limits.max_json_depth - 1):
        problem = (
            f"The request is nested more than {limits.max_json_depth} deep (`max_json_depth`)."
        )
        raise invalid(None, problem, "invalid_json")
