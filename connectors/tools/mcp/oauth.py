"""OAuth client credentials. The SDK finds the token endpoint and speaks to it."""

import asyncio

import httpx2
from mcp.client.oauth import (
    Discovery,
    OAuthError,
    OAuthSteps,
    RegisteredClient,
    ServerSettings,
    StepContext,
    Tokens,
)

from connectors.http import Endpoint, Http
from connectors.tools.mcp.bridge import Bridge
from connectors.tools.mcp.failure import Failure
from connectors.tools.settings import OAuthSettings


class ClientCredentials:
    """One token for all of a source's connections, fetched once however many are waiting."""

    def __init__(self, url: str, settings: OAuthSettings, http: Http) -> None:
        self._settings = settings
        self._context = StepContext(
            server_url=url,
            settings=ServerSettings(
                issuer=settings.issuer, allow_insecure_http=url.startswith("http:")
            ),
            http_client_factory=lambda: _AnyOrigin(http),
        )
        self._discovery: Discovery | None = None
        self._tokens: Tokens | None = None
        self._renewal: asyncio.Task[Tokens | Failure] | None = None

    async def authorization(self, rejected: str | None = None) -> str:
        tokens = self._tokens
        if tokens is None or tokens.expires_soon or rejected == _header(tokens):
            if self._renewal is None or self._renewal.done():
                self._renewal = asyncio.create_task(self._renew())
            renewed = await asyncio.shield(self._renewal)
            if isinstance(renewed, Tokens):
                tokens = renewed
            elif tokens is None or tokens.expired or rejected:
                raise Failure(str(renewed), sent=False)
        return _header(tokens)

    async def _renew(self) -> Tokens | Failure:
        steps, settings = OAuthSteps(), self._settings
        try:
            self._discovery = self._discovery or await steps.discover(self._context)
            client = RegisteredClient(
                issuer=self._discovery.authorization_server.issuer,
                client_id=settings.client_id,
                client_secret=settings.client_secret.get_secret_value(),
            )
            scopes = (settings.scope or "").split()
            self._tokens = await steps.request_tokens(
                self._context, self._discovery, client, scopes, grant_type="client_credentials"
            )
        except OAuthError as error:
            self._discovery = None
            return Failure(f"no OAuth token was issued for it ({error.error_code or error.reason})")
        return self._tokens


def _header(tokens: Tokens) -> str:
    return f"Bearer {tokens.access_token}"


class _AnyOrigin(Bridge):
    """Reaches the authorization server, which gets none of the source's headers."""

    def __init__(self, http: Http) -> None:
        super().__init__()
        self._http = http

    async def answer(self, request: httpx2.Request) -> httpx2.Response:
        endpoint = Endpoint(self._http, str(request.url), request.headers)
        with await endpoint.send(request.method, request.content or None) as reply:
            kept = [(k, v) for k, v in reply.headers.items() if k.lower() != "content-encoding"]
            body = b"" if reply.is_event_stream else await reply.read()
            return httpx2.Response(reply.status, headers=kept, content=body)
