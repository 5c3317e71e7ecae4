"""A response, as it arrives."""

import asyncio
import zlib
from collections.abc import AsyncGenerator

from aiohttp.helpers import parse_mimetype
from multidict import CIMultiDict

from connectors.http.errors import LOST, HttpError, TooLargeError
from connectors.http.wire import Wire
from connectors.sse import EventReader

_INFLATED_AT_ONCE = 256 * 1024
_ANY_HEADER = zlib.MAX_WBITS | 32


class Reply:
    """Use it in `with`, which closes the connection unless the whole body has arrived."""

    def __init__(self, wire: Wire, timeout: float, max_bytes: int) -> None:
        self.status = 0
        self.headers: CIMultiDict[str] = CIMultiDict()
        #: Whether the whole body has arrived.
        self.is_complete = False
        self.keeps_alive = False
        self._wire = wire
        self._timeout = timeout
        self._max_bytes = max_bytes
        self._chunks: list[bytes] = []
        self._error: HttpError | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._gzip: _Gunzip | None = None
        self.on_body = self._chunks.append

    def __enter__(self) -> "Reply":
        return self

    def __exit__(self, *_: object) -> None:
        if not self.is_complete:
            self._wire.close(HttpError(LOST))

    @property
    def is_event_stream(self) -> bool:
        return self.headers.get("Content-Type", "").lower().startswith("text/event-stream")

    async def begun(self) -> None:
        try:
            while not self.status:
                await self._more()
        except BaseException:
            with self:
                raise

    async def text(self) -> str:
        charset = parse_mimetype(self.headers.get("Content-Type", "")).parameters.get("charset")
        return (await self.read()).decode(charset or "utf-8-sig", "replace")

    async def read(self) -> bytes:
        chunks, size = [], 0
        while chunk := await self.chunk():
            size += len(chunk)
            if size > self._max_bytes:
                raise TooLargeError(self._max_bytes)
            chunks.append(chunk)
        return b"".join(chunks)

    async def events(self) -> AsyncGenerator[list[bytes]]:
        """The data of server-sent events, in batches of those that arrived together."""
        reader = EventReader()
        while chunk := await self.chunk():
            may_be_over = reader.buffered + len(chunk) > self._max_bytes
            batch = reader.feed(chunk)
            if may_be_over and max([reader.buffered, *map(len, batch)]) > self._max_bytes:
                raise TooLargeError(self._max_bytes)
            if batch:
                yield batch
        if batch := reader.end():
            yield batch

    async def chunk(self) -> bytes:
        """The next bytes that arrive, or none at the end. The caller caps their sum."""
        while True:
            data = b"".join(self._chunks)
            self._chunks.clear()
            if self._gzip:
                data = self._gzip.inflate(data)
            if data or self.is_complete:
                return data
            await self._more()

    def _more(self) -> asyncio.Future[None]:
        if self._error:
            raise self._error
        self._wire.expect(self._timeout)
        self._waiter = self._wire.loop.create_future()
        return self._waiter

    # What the wire and its parser call.

    def on_message_begin(self) -> None:
        if self.is_complete:
            raise HttpError("it answered twice")

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.add(name.decode(), value.decode(errors="replace").rstrip())

    def on_headers_complete(self) -> None:
        parser = self._wire.parser
        if (status := parser.get_status_code()) < 200:
            self.headers.clear()
            return
        self.status, self.keeps_alive = status, parser.should_keep_alive()
        self._chunks.append(b"")  # The headers are news too.
        if self.headers.get("Content-Encoding", "").lower() in ("gzip", "deflate"):
            self._gzip = _Gunzip()

    def on_message_complete(self) -> None:
        self.is_complete = bool(self.status)

    def has_news(self) -> bool:
        return self.is_complete or bool(self._chunks)

    def wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def end(self, error: HttpError | None) -> None:
        is_framed = "Content-Length" in self.headers or "Transfer-Encoding" in self.headers
        self.is_complete |= bool(self.status) and not (error or is_framed)
        self._error = error or HttpError(LOST)
        self.wake()


class _Gunzip:
    """Inflates a bounded piece at a time, so that the reader's cap holds."""

    def __init__(self) -> None:
        self._member = zlib.decompressobj(_ANY_HEADER)

    def inflate(self, data: bytes) -> bytes:
        try:
            inflated = b""
            while not inflated:
                if self._member.eof:
                    data = self._member.unused_data + data
                    self._member = zlib.decompressobj(_ANY_HEADER)
                data = self._member.unconsumed_tail + data
                inflated, data = self._member.decompress(data, _INFLATED_AT_ONCE), b""
                if not self._member.eof:
                    break
            return inflated
        except zlib.error:
            raise HttpError("its answer is not valid gzip") from None
