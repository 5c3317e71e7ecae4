"""Reads server-sent events from bytes that arrive in any pieces."""

_LF = ord("\n")  # A byte is found faster by its number.


class EventReader:
    """Gives the `data` of each event. Comments, other fields and empty events are skipped."""

    __slots__ = ("_after_cr", "_pending")

    def __init__(self) -> None:
        self._pending = bytearray()
        self._after_cr = False

    @property
    def buffered(self) -> int:
        """The size of the event that has not ended yet."""
        return len(self._pending)

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if self._pending:
            searched = len(self._pending) - 1
            self._pending += chunk
            if self._pending.find(b"\n\n", searched) < 0:
                return []
            chunk = bytes(self._pending)
        *events, rest = chunk.split(b"\n\n")
        self._pending = bytearray(rest)
        return [data for event in events if (data := _data(event))]

    def end(self) -> list[bytes]:
        """The last event, if the stream stopped after its line but before the blank one."""
        is_whole = self._pending.endswith(b"\n") or self._pending.startswith(b"{")
        return self.feed(b"\n\n") if is_whole else []


def _data(event: bytes) -> bytes:
    if event[:6] == b"data: " and _LF not in event:
        return event[6:].strip()
    # Two ways in which servers break off with an error. Skipping it would make it a success.
    if event.startswith(b"error: {"):
        return b'{"error":%b}' % event[6:]
    if event.startswith(b"{"):
        return event
    lines = event.removeprefix(b"\xef\xbb\xbf").split(b"\n")
    return b"\n".join(line[5:].strip() for line in lines if line.startswith(b"data:")).strip()
