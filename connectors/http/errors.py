"""How a request fails."""

LOST = "the connection was lost"


class HttpError(Exception):
    """A request got no whole answer. The message holds no URL, since those can carry secrets."""

    def __init__(self, message: str, *, sent: bool = True, timed_out: bool = False) -> None:
        super().__init__(message)
        self.sent = sent
        self.timed_out = timed_out


class TooLargeError(HttpError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"it sent more than {limit:,} bytes (`limits.max_upstream_bytes`)")
