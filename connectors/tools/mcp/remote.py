"""HTTP requests to one MCP server: credentials, redirects, and what a status means."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

from mcp_types import INVALID_PARAMS
from yarl import URL

from connectors.http import Endpoint, Http, HttpError, Reply, same_origin
from connectors.json import Json, decode
from connectors.tools.mcp.failure import Failure, SessionLost

MAX_REDIRECTS = 5
_ABOUT_SESSION = re.compile(rb"session|not initiali[sz]ed|protocol version", re.IGNORECASE)


class Credentials(Protocol):
    async def authorization(self, rejected: str | None = None) -> str:
        """The header's value, renewed if it is about to expire or is the `rejected` one."""


class Remote:
    """Nothing is ever sent outside the origin of `url`."""

    def __init__(
        self,
        http: Http,
        url: str,
        headers: Mapping[str, str],
        credentials: Credentials | None = None,
    ) -> None:
        self.max_bytes = http.max_bytes
        self._http = http
        self._headers = {"Accept": "application/json, text/event-stream", **headers}
        self._credentials = credentials
        self._endpoint = Endpoint(http, url, self._headers)
        self._finishing: set[asyncio.Task[None]] = set()

    def at(self, location: str, base: Endpoint | None = None) -> Endpoint:
        with suppress(ValueError):
            url = (base or self._endpoint).url.join(URL(location))
            if same_origin(url, self._endpoint.url):
                return Endpoint(self._http, url, self._headers)
        reason = "it redirected to another origin (if that is right, set `url` to it)"
        raise Failure(reason, sent=False)

    async def send(
        self,
        method: str,
        body: bytes | None,
        headers: Mapping[str, str],
        endpoint: Endpoint | None = None,
    ) -> Reply:
        endpoint = endpoint or self._endpoint
        for _ in range(MAX_REDIRECTS):
            try:
                reply = await self._send_authorized(endpoint, method, body, headers)
            except HttpError as error:
                raise Failure(str(error), sent=error.sent) from error
            # After a POST, 302 and 303 can mean "done, see there", unless only a slash differs.
            if reply.status not in (301, 302, 307, 308) or "Location" not in reply.headers:
                return reply
            with reply:
                target = self.at(reply.headers["Location"], endpoint)
            if target.url.path.rstrip("/") == endpoint.url.path.rstrip("/"):
                if endpoint is self._endpoint and target.url.query == endpoint.url.query:
                    self._endpoint = target
            elif reply.status == 302 and method == "POST":
                raise status_failure(reply.status)
            endpoint = target
        raise Failure("it redirected too many times", sent=False)

    def finish(self, reply: Reply) -> None:
        """Free an answered stream. Its end comes a moment later, and saves the connection."""
        if reply.is_complete:
            with reply:
                return
        task = asyncio.create_task(_await_end(reply))
        self._finishing.add(task)
        task.add_done_callback(self._finishing.discard)

    async def _send_authorized(
        self, endpoint: Endpoint, method: str, body: bytes | None, headers: Mapping[str, str]
    ) -> Reply:
        if self._credentials is None:
            return await endpoint.send(method, body, headers)
        token = await self._credentials.authorization()
        reply = await endpoint.send(method, body, {**headers, "Authorization": token})
        if reply.status != 401:
            return reply
        self.finish(reply)
        token = await self._credentials.authorization(rejected=token)
        return await endpoint.send(method, body, {**headers, "Authorization": token})


async def _await_end(reply: Reply) -> None:
    with reply, suppress(HttpError, TimeoutError):
        async with asyncio.timeout(1):
            await reply.chunk()


async def read_refusal(reply: Reply, request_id: object, *, in_session: bool) -> Json:
    """The JSON-RPC error with which a status above 299 answers a request; else a `Failure`."""
    body, message = b"", None
    with reply, suppress(HttpError, ValueError):
        body = await reply.read()
        message = decode(body)
    error: Json = {}
    match message:
        case {"error": {"code": int(), "message": str()} as found, "id": id} if id == request_id:
            error = found
    about_session = _ABOUT_SESSION.search(body)
    # Outside a session, only a server of the older era complains about one.
    is_lost = (about_session or not error) if in_session else (about_session and not error)
    if is_lost and reply.status in (400, 404) and error.get("code") != INVALID_PARAMS:
        raise SessionLost
    if in_session and about_session and not error:
        raise Failure(f"it answered HTTP {reply.status} about our session", status=reply.status)
    if not error or reply.status in (401, 403):
        raise status_failure(reply.status)
    return error


def status_failure(status: int) -> Failure:
    hint = {
        401: " (check its credentials)",
        403: " (check its credentials)",
        404: " (check its `url`)",
        405: " (check its `url`)",
    }.get(status, "")
    refused = status in (401, 403, 404, 405, 413, 429)
    return Failure(f"it answered HTTP {status}{hint}", sent=not refused, status=status)
