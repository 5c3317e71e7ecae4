"""One route of a provider: its address, its credentials, and the sending of a request."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress

from multidict import CIMultiDict
from yarl import URL

from connectors.http import Endpoint, Http, HttpError, Reply
from connectors.models.errors import Failures
from connectors.models.settings import ProviderSettings
from connectors.settings import revealed

_CLOSING_SECONDS = 0.1


class Upstream:
    def __init__(
        self,
        name: str,
        settings: ProviderSettings,
        http: Http,
        path: str,
        *,
        key_header: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """`key_header` and `headers` are the API's own. The settings win over both."""
        base = URL(settings.base_url)
        # People paste the whole URL of the route as often as its base.
        url = base.with_path(base.path.rstrip("/").removesuffix(path) + path, keep_query=True)
        sent = CIMultiDict(headers or {})
        if settings.api_key:
            key = settings.api_key.get_secret_value()
            header = settings.resolved_profile.key_header or key_header
            sent[header or "Authorization"] = key if header else f"Bearer {key}"
        sent.update(revealed(settings.headers))
        url = url.update_query(revealed(settings.query))
        self._endpoint = Endpoint(http, url, sent, settings.timeout)
        self.failures = Failures(name, settings)
        self.max_bytes = http.max_bytes

    async def post(self, body: bytes, headers: Mapping[str, str] | None = None) -> Reply:
        """A 2xx reply. Raises `ProviderError` for any other, and `HttpError` for none."""
        reply = await self._endpoint.send("POST", body, headers)
        if reply.status < 300:
            return reply
        with reply:
            try:
                text = await reply.read()
            except HttpError:
                text = b""  # The status says enough.
        raise self.failures.refused(reply.status, text, reply.headers)


async def let_end(events: AsyncGenerator[list[bytes]]) -> None:
    """Give a finished stream a moment to close, so that its connection can be used again."""
    with suppress(TimeoutError, HttpError):
        async with asyncio.timeout(_CLOSING_SECONDS):
            await anext(events, None)
