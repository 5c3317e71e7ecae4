"""One route of a provider: its address, its credentials, and the exchange of one step."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from typing import Protocol

from multidict import CIMultiDict
from yarl import URL

from connectors.http import Endpoint, Http, HttpError, Reply, TooLargeError
from connectors.model import ModelEvent, ProviderError, Step
from connectors.models.errors import Failures
from connectors.models.settings import ProviderSettings
from connectors.settings import revealed
from connectors.sse import EventReader

_CLOSING_SECONDS = 0.1


class Assembly(Protocol):
    """Builds a step from one API's events. A whole reply is fed as a single event."""

    #: Whether nothing more is coming.
    done: bool

    @property
    def complete(self) -> bool:
        """Whether what has come is an answer, even if the connection now breaks."""

    def feed(self, batch: list[bytes]) -> None:
        """Take the events that arrived together."""

    def flush(self) -> list[ModelEvent]:
        """The deltas since the last flush."""

    def finish(self) -> tuple[list[ModelEvent], Step]:
        """The last deltas, and the step."""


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
        route = base.raw_path.rstrip("/").removesuffix(path) + path
        url = base.with_path(route, encoded=True, keep_query=True)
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
        #: What the provider called itself in its latest reply.
        self.server = ""

    async def step(
        self,
        body: bytes,
        answer: Assembly,
        stream: bool,
        headers: Mapping[str, str] | None = None,
        on_error: Callable[[ProviderError], None] = lambda _: None,
    ) -> AsyncGenerator[ModelEvent]:
        """Yields deltas only if `stream`, whichever way the provider answers."""
        try:
            with await self.post(body, headers) as reply:
                if not reply.is_event_stream:
                    _feed_whole(answer, await reply.read())
                else:
                    async with aclosing(reply.events()) as batches:
                        async for batch in batches:
                            answer.feed(batch)
                            for event in answer.flush() if stream else ():
                                yield event
                            if answer.done:
                                if not reply.is_complete:
                                    await _let_end(batches)
                                break
        except ProviderError as error:
            on_error(error)
            # What came before the error counts, whether or not it came in the same read.
            for event in answer.flush() if stream else ():
                yield event
            raise
        except HttpError as error:
            if isinstance(error, TooLargeError) or not answer.complete:
                raise self.failures.lost(error) from error
        last_events, step = answer.finish()
        for event in last_events if stream else ():
            yield event
        yield step

    async def post(self, body: bytes, headers: Mapping[str, str] | None = None) -> Reply:
        """A 2xx reply. Raises `ProviderError` for any other, and `HttpError` for none."""
        reply = await self._endpoint.send("POST", body, headers)
        self.server = reply.headers.get("Server", "")
        if reply.status < 300:
            return reply
        with reply:
            try:
                text = await reply.read()
            except HttpError:
                text = b""  # The status says enough.
        raise self.failures.refused(reply.status, text, reply.headers)


def _feed_whole(answer: Assembly, body: bytes) -> None:
    if body.startswith((b"data:", b"event:")):  # A stream under the wrong label.
        answer.feed(EventReader().feed(body + b"\n\n"))
    else:
        answer.feed([body])
        answer.done = True


async def _let_end(events: AsyncGenerator[list[bytes]]) -> None:
    """Give a finished stream a moment to close, so that its connection can be used again."""
    with suppress(TimeoutError, HttpError):
        async with asyncio.timeout(_CLOSING_SECONDS):
            await anext(events, None)
