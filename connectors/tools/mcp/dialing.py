"""The ways to reach a server, in the order that they are tried."""

import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Protocol

import anyio
from mcp.client._probe import negotiate_auto
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.dispatcher import Dispatcher
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher

from connectors.http import Http
from connectors.settings import revealed
from connectors.tools.mcp.bridge import SessionBridge
from connectors.tools.mcp.child import run_child
from connectors.tools.mcp.failure import Failure, SessionLost
from connectors.tools.mcp.remote import Credentials, Remote
from connectors.tools.mcp.session import Session
from connectors.tools.mcp.stateless import PostDispatcher
from connectors.tools.settings import McpHttpSettings, McpStdioSettings

# The SDK's client logs URLs, session ids and message bodies. Its failures reach us anyway.
for _logger in ("client", "mcp.client"):
    logging.getLogger(_logger).setLevel(logging.CRITICAL)


class Host(Protocol):
    """The connection that is being opened."""

    def new_session(self, dispatcher: Dispatcher[Any]) -> Session: ...

    def lose(self, reason: Failure) -> None: ...


#: Gives a session that has greeted the server, and whether the server keeps state for it.
Way = AbstractAsyncContextManager[tuple[Session, bool]]


class Dialer(Protocol):
    def secrets(self, forwarded: Mapping[str, str]) -> list[str]: ...

    def ways(
        self, host: Host, forwarded: Mapping[str, str], failures: list[Failure]
    ) -> Iterator[Way]:
        """Before each next way is asked for, the failure of the last is added to `failures`.

        The last one left there is what gets reported.
        """


def make_dialer(name: str, settings: McpHttpSettings | McpStdioSettings, http: Http) -> Dialer:
    if isinstance(settings, McpHttpSettings):
        return HttpDialer(settings, http)
    return StdioDialer(name, settings, http.max_bytes)


class HttpDialer:
    def __init__(self, settings: McpHttpSettings, http: Http) -> None:
        self._settings = settings
        self._http = http
        self._headers = revealed(settings.headers)
        self._oauth: Credentials | None = None
        if settings.oauth:
            from connectors.tools.mcp.oauth import ClientCredentials

            self._oauth = ClientCredentials(settings.url, settings.oauth, http)

    def secrets(self, forwarded: Mapping[str, str]) -> list[str]:
        query = self._settings.url.partition("?")[2].split("&")
        return [*self._headers.values(), *forwarded.values(), *query]

    def ways(
        self, host: Host, forwarded: Mapping[str, str], failures: list[Failure]
    ) -> Iterator[Way]:
        headers = {name.lower(): value for name, value in self._headers.items()} | dict(forwarded)
        oauth = None if "authorization" in forwarded else self._oauth
        remote = Remote(self._http, self._settings.url, headers, oauth)
        if self._settings.transport == "sse":
            yield self._legacy_sse(host, remote)
            return
        yield self._stateless(host, remote)
        probe = failures[-1]
        if not (probe.sent or probe.status or isinstance(probe, SessionLost)):
            return  # It was not reached, which says nothing about its era.
        yield self._handshake(host, remote)
        if failures[-1].status in (404, 405):
            yield self._legacy_sse(host, remote)
            failures.pop()

    @asynccontextmanager
    async def _stateless(self, host: Host, remote: Remote) -> AsyncIterator[tuple[Session, bool]]:
        async with host.new_session(PostDispatcher(remote)) as session:
            await session.discover()
            yield session, False

    @asynccontextmanager
    async def _handshake(self, host: Host, remote: Remote) -> AsyncIterator[tuple[Session, bool]]:
        bridge = SessionBridge(remote, self._settings.url, host.lose)
        transport = streamable_http_client(
            self._settings.url,
            http_client=bridge,
            max_sse_event_size=remote.max_bytes,
            keep_open_on_network_error=True,
        )
        async with transport as streams, host.new_session(_Duplex(streams, host.lose)) as session:
            await session.initialize()
            if bridge.has_session:
                with anyio.move_on_after(1):  # So that no change falls between list and stream.
                    await bridge.tried_listening.wait()
            yield session, bridge.has_session

    @asynccontextmanager
    async def _legacy_sse(self, host: Host, remote: Remote) -> AsyncIterator[tuple[Session, bool]]:
        bridge = SessionBridge(remote, self._settings.url, host.lose)
        transport = sse_client(
            self._settings.url,
            httpx_client_factory=lambda headers=None, timeout=None, auth=None: bridge,
            max_sse_event_size=remote.max_bytes,
        )
        async with transport as streams, host.new_session(_Duplex(streams, host.lose)) as session:
            await session.initialize()
            yield session, True


class StdioDialer:
    def __init__(self, name: str, settings: McpStdioSettings, max_bytes: int) -> None:
        self._name = name
        self._settings = settings
        self._max_bytes = max_bytes
        self._is_old = False

    def secrets(self, forwarded: Mapping[str, str]) -> list[str]:
        return list(revealed(self._settings.env).values())

    def ways(
        self, host: Host, forwarded: Mapping[str, str], failures: list[Failure]
    ) -> Iterator[Way]:
        if not self._is_old:
            yield self._child(host, probe=True)
            if not failures[-1].sent and not isinstance(failures[-1], SessionLost):
                return
        # Some old servers exit when they are sent a method that they do not know.
        yield self._child(host, probe=False)
        self._is_old = False

    @asynccontextmanager
    async def _child(self, host: Host, *, probe: bool) -> AsyncIterator[tuple[Session, bool]]:
        async with (
            run_child(self._name, self._settings, self._max_bytes, host.lose) as child,
            host.new_session(_Duplex((child, child), host.lose)) as session,
        ):
            await (negotiate_auto(session) if probe else session.initialize())
            self._is_old = not session.is_modern
            yield session, True


class _Duplex(JSONRPCDispatcher[Any]):
    """Says when the other side has gone, which the SDK tells only to requests in flight."""

    def __init__(self, streams: tuple[Any, Any], on_lost: Callable[[Failure], None]) -> None:
        super().__init__(*streams)
        self._on_lost = on_lost

    async def run(self, *args: Any, **options: Any) -> None:
        await super().run(*args, **options)
        self._on_lost(Failure("the connection was lost"))
