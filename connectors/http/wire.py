"""One connection, which carries one request at a time and waits in its pool between them."""

import asyncio
import math
from typing import Protocol, cast

from aiohttp.connector import Connection
from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from connectors.http.errors import LOST, HttpError

# Node and uvicorn close idle connections after 5 s. Leaving first means that a POST, which can
# never be sent again, is not written to a connection that is being closed.
KEEP_ALIVE_SECONDS = 4
_MOST_UNREAD_BYTES = 256 * 1024

#: The idle connections to one origin, the last used last.
Pool = dict["Wire", None]


class Reader(Protocol):
    """The parser's callbacks go to it too."""

    is_complete: bool
    keeps_alive: bool

    def has_news(self) -> bool:
        """Whether the bytes so far gave it anything that has not been read."""

    def wake(self) -> None: ...

    def end(self, error: HttpError | None) -> None:
        """No more will come. Without an error, the other side closed the connection."""


class Wire(asyncio.Protocol):
    parser: HttpResponseParser

    def __init__(self, connection: Connection, pool: Pool) -> None:
        """Takes over a connection that aiohttp has made."""
        self.loop = asyncio.get_running_loop()
        self._connection = connection
        self._transport = cast(asyncio.Transport, connection.transport)
        self._maker = self._transport.get_protocol()
        self._transport.set_protocol(self)
        self._pool = pool
        self._reader: Reader | None = None
        self._unread = 0
        self._deadline = self._alarm_at = math.inf
        self._alarm: asyncio.Handle | None = None

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    def ask(self, request: bytes, reader: Reader) -> None:
        self._reader = reader
        self.parser = HttpResponseParser(reader)
        self.parser.set_dangerous_leniencies(  # As aiohttp's own client does.
            lenient_headers=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        self._transport.write(request)

    def expect(self, seconds: float) -> None:
        """All that came has been read. Unless more comes in that time, the connection closes."""
        if self._unread > _MOST_UNREAD_BYTES:
            self._transport.resume_reading()
        self._unread, self._deadline = 0, self.loop.time() + seconds
        # The deadline moves with every read, so the alarm follows it only when it must.
        if self._deadline < self._alarm_at:
            self._set_alarm()

    def close(self, error: HttpError | None = None) -> None:
        self._pool.pop(self, None)
        if self.is_open:
            self._transport.abort()
        if self._alarm:
            self._alarm.cancel()
        if reader := self._reader:
            self._reader = None
            reader.end(error)

    def data_received(self, data: bytes) -> None:
        reader = self._reader
        if reader is None:
            self.close()  # Nothing was asked, and this must not pass for the next answer.
            return
        try:
            self.parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            self.close(HttpError("its answer is not HTTP"))
            return
        self._unread += len(data)
        if reader.has_news():
            self._deadline = math.inf  # The server is not to blame for a slow reader.
            reader.wake()
            if reader.is_complete:
                self._rest(reader.keeps_alive)
            elif self._unread > _MOST_UNREAD_BYTES:
                self._transport.pause_reading()
        elif self._unread > _MOST_UNREAD_BYTES:
            self.close(HttpError("its headers are too long"))

    def eof_received(self) -> None:
        self.close()

    def connection_lost(self, error: Exception | None) -> None:
        self.close(HttpError(LOST) if error else None)
        self._maker.connection_lost(None)
        self._connection.close()

    def _rest(self, keeps_alive: bool) -> None:
        self._reader = None
        del self.parser
        # With bytes still unsent, it answered before it had read the whole request.
        if keeps_alive and not self._transport.get_write_buffer_size():
            self._pool[self] = None
            self.expect(KEEP_ALIVE_SECONDS)
        else:
            self.close()

    def _set_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm_at = self._deadline
        if self._deadline < math.inf:
            self._alarm = self.loop.call_at(self._deadline, self._ring)

    def _ring(self) -> None:
        if self._deadline > self._alarm_at:
            self._set_alarm()
        else:
            self.close(HttpError("it did not answer in time", timed_out=True))
