"""One HTTP request and its reply, straight on ASGI."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl

from starlette.types import Receive, Scope, Send

from connectors.json import Json, decode, deeper_than, encode
from proxy.core.deployment import Deployment
from proxy.core.errors import ProxyError, invalid
from proxy.core.policy import Key


class HungUp(Exception):
    """The client left, so there is nobody to answer."""


class Exchange:
    __slots__ = (
        *("body", "deployment", "headers", "key", "log", "receive", "reply_headers", "scope"),
        *("send", "status"),
    )

    def __init__(self, scope: Scope, receive: Receive, send: Send, deployment: Deployment) -> None:
        self.scope = scope
        self.receive = receive
        self.send = send
        self.deployment = deployment
        #: By lower-case name. The headers that carry the key are gone once it is checked.
        self.headers: dict[str, str] = {
            name.decode(): value.decode(errors="replace") for name, value in scope["headers"]
        }
        self.key: Key
        self.body = b""
        self.reply_headers: list[tuple[bytes, bytes]] = []
        #: None until the reply has begun.
        self.status: int | None = None
        #: Fields for this request's log line. Never secrets or message text.
        self.log: Json = {}

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.scope["query_string"].decode(errors="replace")))

    def path_param(self, name: str) -> str:
        return str(self.scope["path_params"][name])

    def add_header(self, name: bytes, value: str) -> None:
        self.reply_headers.append((name, value.strip().encode()))

    async def read(self) -> bytes:
        limit, chunks, size = self.key.max_body_bytes, [], 0
        more = int(self.headers.get("content-length", 0)) <= limit
        while more and size <= limit:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise HungUp
            chunks.append(message["body"])
            size += len(message["body"])
            more = message.get("more_body", False)
        if size > limit or not chunks:
            problem = f"The body is larger than {limit:,} bytes (`max_body_bytes`). Send less."
            raise ProxyError(413, "body_too_large", problem)
        self.body = b"".join(chunks)
        return self.body

    async def json(self) -> Json:
        try:
            body = decode((await self.read()).removeprefix(b"\xef\xbb\xbf"))
        except ValueError as error:
            raise invalid(None, f"The body is not valid JSON: {error}.", "invalid_json") from None
        if type(body) is not dict:
            raise invalid(None, "The body must be a JSON object.", "invalid_json")
        limit = self.deployment.config.limits.max_json_depth
        if len(self.body) > 2 * limit and deeper_than(body, limit):
            problem = f"The body is nested more than {limit} deep (`limits.max_json_depth`)."
            raise invalid(None, problem, "invalid_json")
        return body

    async def reply(self, value: Any, status: int = 200) -> None:
        await self.reply_bytes(encode(value), b"application/json", status)

    async def reply_bytes(self, body: bytes, content_type: bytes, status: int = 200) -> None:
        length = b"%d" % len(body)
        await self.begin(status, [(b"content-type", content_type), (b"content-length", length)])
        await self.write(body, last=True)

    async def begin(self, status: int, headers: Iterable[tuple[bytes, bytes]]) -> None:
        self.status = status
        headers = [*headers, *self.reply_headers]
        await self.send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, body: bytes, *, last: bool = False) -> None:
        await self.send({"type": "http.response.body", "body": body, "more_body": not last})
