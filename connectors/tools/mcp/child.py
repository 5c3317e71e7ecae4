"""A server as a child process.

The SDK's own stdio transport reads lines of any length, and leaves a wrapper's children running
when the wrapper itself exits.
"""

import asyncio
import logging
import shutil
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Self, cast

import anyio
from mcp.client.stdio import get_default_environment
from mcp.os.posix.utilities import terminate_posix_process_tree
from mcp.shared.message import SessionMessage
from mcp_types import PARSE_ERROR, ErrorData, JSONRPCError, JSONRPCMessage, jsonrpc_message_adapter

from connectors.http import TooLargeError
from connectors.json import decode, without_lone_surrogates
from connectors.settings import revealed
from connectors.tools.mcp.failure import Failure, SessionLost, redact
from connectors.tools.settings import McpStdioSettings

log = logging.getLogger(__name__)

GRACE_SECONDS = 1


@asynccontextmanager
async def run_child(
    name: str, settings: McpStdioSettings, max_bytes: int, on_lost: Callable[[Failure], None]
) -> AsyncIterator["Child"]:
    env = revealed(settings.env)
    with anyio.CancelScope(shield=True):
        process = await _spawn(settings, get_default_environment() | env, max_bytes)
    child = Child(name, process, max_bytes, [*env.values(), *settings.args], on_lost)
    try:
        yield child
    finally:
        with anyio.CancelScope(shield=True):
            await child.stop()


async def _spawn(
    settings: McpStdioSettings, env: dict[str, str], max_bytes: int
) -> asyncio.subprocess.Process:
    if settings.cwd and not Path(settings.cwd).is_dir():
        raise Failure("its `cwd` is not a folder", sent=False)
    try:
        return await asyncio.create_subprocess_exec(
            shutil.which(settings.command, path=env.get("PATH")) or settings.command
            if sys.platform == "win32"  # Where `npx` is `npx.cmd`.
            else settings.command,
            *settings.args,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=env,
            cwd=settings.cwd,
            limit=max_bytes,
            start_new_session=True,
        )
    except FileNotFoundError:
        program, *words = settings.command.split()
        fix = "put its arguments in `args`" if words else "install it, or give its full path"
        raise Failure(f"its command `{program}` was not found ({fix})", sent=False) from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or "check `args` and `env`"
        raise Failure(f"its command could not be started ({reason})", sent=False) from None


class Child:
    """Both of the message streams that the SDK's dispatcher takes."""

    def __init__(
        self,
        name: str,
        process: asyncio.subprocess.Process,
        max_bytes: int,
        secrets: list[str],
        on_lost: Callable[[Failure], None],
    ) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._name = name
        self._process = process
        self._stdin, self._stdout = process.stdin, process.stdout
        self._max_bytes = max_bytes
        self._secrets = secrets
        self._on_lost = on_lost
        self._last_words: deque[str] = deque(maxlen=10)
        self._stderr_reader = asyncio.create_task(self._read_stderr(process.stderr))

    async def send(self, item: SessionMessage, /) -> None:
        if self._stdin.is_closing():
            if hasattr(item.message, "method") and hasattr(item.message, "id"):
                raise SessionLost("its process ended")
            return
        line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
        self._stdin.write(f"{line}\n".encode())

    async def receive(self) -> SessionMessage:
        skipped = 0
        with suppress(ValueError):  # A line over the limit.
            while skipped <= self._max_bytes:
                if not (line := await self._stdout.readline()):
                    self._on_lost(await self._explain_exit())
                    raise anyio.ClosedResourceError
                if message := _read_message(line):
                    return SessionMessage(message)
                skipped += max(len(line), 256)  # Short lines cost more than their size.
        self._on_lost(Failure(str(TooLargeError(self._max_bytes))))
        raise anyio.ClosedResourceError

    __anext__ = receive

    def __aiter__(self) -> Self:
        return self

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        self._stdin.close()

    async def stop(self) -> None:
        self._stdin.close()
        await self._await_exit()
        if sys.platform != "win32":
            await terminate_posix_process_tree(cast(Any, self._process), GRACE_SECONDS)
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._await_exit()
        self._stderr_reader.cancel()
        # Unread output, or a process that left the group, would keep the pipes open.
        cast(Any, self._process)._transport.close()

    async def _await_exit(self) -> None:
        # `wait()` would also wait for the process's own children to close the pipes.
        with anyio.move_on_after(GRACE_SECONDS):
            while self._process.returncode is None:
                await asyncio.sleep(0.01)

    async def _explain_exit(self) -> Failure:
        await self._await_exit()
        await asyncio.wait([self._stderr_reader], timeout=0.1)
        status = self._process.returncode
        reason = "its process " + ("closed stdout" if status is None else f"exited with {status}")
        said = redact("\n".join(self._last_words), self._secrets)[-2000:]
        log.warning("Source %r: %s. The end of its stderr: %r", self._name, reason, said)
        return Failure(reason)

    async def _read_stderr(self, stderr: asyncio.StreamReader) -> None:
        while chunk := await stderr.read(2**16):
            text = chunk.decode(errors="replace").rstrip()
            self._last_words.append(text[-8000:])
            if log.isEnabledFor(logging.DEBUG):
                log.debug("Source %r wrote: %r", self._name, redact(text, self._secrets))


def _read_message(line: bytes) -> JSONRPCMessage | None:
    """Banners and stray prints are skipped, also when one lacks its line break."""
    text = without_lone_surrogates(line[line.find(b"{") :]).decode(errors="replace")
    with suppress(ValueError):
        return jsonrpc_message_adapter.validate_json(text, by_name=False)
    with suppress(ValueError):
        match decode(text):
            case {"jsonrpc": _, "id": int(id), **rest} if "method" not in rest:
                # Or its request would wait for the timeout.
                error = ErrorData(code=PARSE_ERROR, message="Malformed answer")
                return JSONRPCError(jsonrpc="2.0", id=id, error=error)
    return None
