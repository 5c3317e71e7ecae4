"""Protocol functions: HTTP endpoints as tools, in AIVAX's wire format."""

import asyncio
import logging
import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime

from aiohttp.helpers import parse_mimetype
from pydantic import ValidationError
from yarl import URL

from connectors.http import Endpoint, Http, HttpError, Reply, same_origin
from connectors.json import Json, decode, encode
from connectors.result import Result
from connectors.settings import revealed
from connectors.source import Caller, Listing, Source, SourceError, trace_context
from connectors.tools.settings import FunctionSettings, FunctionsSettings, RemoteFunctionsSettings

log = logging.getLogger(__name__)


def open_functions(
    name: str,
    settings: FunctionsSettings | RemoteFunctionsSettings,
    http: Http,
    hook_key: str | None,
) -> Source:
    signer = Signer(hook_key) if hook_key else None
    if isinstance(settings, RemoteFunctionsSettings):
        return RemoteFunctions(name, settings, http, signer)
    functions = Functions(name, http, revealed(settings.headers), signer)
    functions.offer(settings.functions)
    return functions


class Signer:
    """Proves to an endpoint that a request came from this proxy."""

    def __init__(self, hook_key: str) -> None:
        from standardwebhooks import Webhook

        self._key = hook_key.encode()[:72]  # All that bcrypt reads.
        self._webhook = Webhook(self._key)
        self._nonce: asyncio.Future[str] | None = None

    async def headers(self, body: bytes, now: datetime) -> dict[str, str]:
        if self._nonce is None:
            self._nonce = asyncio.get_running_loop().run_in_executor(None, self._hash_key)
        message_id = f"msg_{secrets.token_hex(16)}"
        return {
            "X-Request-Nonce": await asyncio.shield(self._nonce),
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._webhook.sign(message_id, now, body),
        }

    def _hash_key(self) -> str:
        import bcrypt

        return bcrypt.hashpw(self._key, bcrypt.gensalt(10)).decode()


class Functions(Source):
    def __init__(
        self, name: str, http: Http, headers: Mapping[str, str], signer: Signer | None
    ) -> None:
        self._name = name
        self._http = http
        self._headers = headers
        self._signer = signer
        self._tools: tuple[Json, ...] = ()
        self._callbacks: dict[str, Endpoint] = {}

    def offer(self, functions: Iterable[FunctionSettings]) -> None:
        tools, callbacks = [], {}
        for function in functions:
            schema = function.content_format or {"type": "object", "properties": {}}
            tools.append(
                {"name": function.name, "description": function.description, "inputSchema": schema}
            )
            headers = {**self._headers_for(function), **revealed(function.headers)}
            callbacks[function.name] = Endpoint(self._http, function.callback_url, headers)
        self._tools, self._callbacks = tuple(tools), callbacks

    async def list_tools(self, caller: Caller | None) -> Listing:
        return Listing(self._tools)

    async def call(self, name: str, arguments: Json, caller: Caller) -> Result:
        if (callback := self._callbacks.get(name)) is None:
            raise SourceError("it no longer offers this function")
        now = datetime.now(UTC)
        context = {
            "externalUserId": caller.user,
            "metadata": caller.metadata,
            "callSource": "McpClient" if caller.face == "mcp" else "ChatCompletionsApi",
            "conversationToken": caller.conversation,
            "moment": now.replace(microsecond=0),
        }
        function = {"name": name, "content": arguments}
        body = encode({"type": "tool_call", "function": function, "context": context})
        headers = {**await self._signature(body, now), **(trace_context.get() or {})}
        try:
            with await callback.send("POST", body, headers) as reply:
                if 200 <= reply.status < 300:
                    return Result.of(await _text(reply))
        except HttpError as error:
            raise SourceError.of_call(str(error), sent=error.sent) from error
        log.warning("Function %r of source %r answered HTTP %d.", name, self._name, reply.status)
        return Result.error("the function failed.")

    def _headers_for(self, function: FunctionSettings) -> Mapping[str, str]:
        return self._headers

    async def _signature(self, body: bytes, now: datetime) -> dict[str, str]:
        return await self._signer.headers(body, now) if self._signer else {}


class RemoteFunctions(Functions):
    """Functions that an endpoint lists. The list is another party's, so it is not trusted."""

    def __init__(
        self, name: str, settings: RemoteFunctionsSettings, http: Http, signer: Signer | None
    ) -> None:
        super().__init__(name, http, revealed(settings.headers), signer)
        self._list = Endpoint(http, settings.functions_url, self._headers)

    async def list_tools(self, caller: Caller | None) -> Listing:
        functions: dict[str, FunctionSettings] = {}
        warnings = []
        for position, entry in enumerate(await self._fetch(), 1):
            try:
                function = FunctionSettings.model_validate(entry, extra="ignore")
                URL(function.callback_url)
            except ValueError as error:
                warnings.append(f"Function {position} of its list is left out: {_fault(error)}.")
                continue
            if functions.setdefault(function.name, function) is not function:
                warnings.append(f"Function {position} of its list is left out: its name is taken.")
        self.offer(functions.values())
        return Listing(self._tools, warnings=tuple(warnings))

    async def call(self, name: str, arguments: Json, caller: Caller) -> Result:
        if not self._callbacks:  # After a restart, a stored list is on offer before ours is read.
            await self.list_tools(None)
        return await super().call(name, arguments, caller)

    def _headers_for(self, function: FunctionSettings) -> Mapping[str, str]:
        return self._headers if same_origin(URL(function.callback_url), self._list.url) else {}

    async def _fetch(self) -> list[object]:
        signature = await self._signature(b"", datetime.now(UTC))
        try:
            with await self._list.send("GET", None, signature) as reply:
                if not 200 <= reply.status < 300:
                    raise SourceError(f"its `functions_url` answered HTTP {reply.status}")
                listed = decode(await _text(reply))
        except HttpError as error:
            raise SourceError(str(error)) from error
        except ValueError:
            listed = None
        match listed:
            case {"functions": list(entries)}:
                return entries
        raise SourceError('its `functions_url` must answer with JSON: {"functions": [...]}')


async def _text(reply: Reply) -> str:
    """The function has run by now, so a charset that nobody knows must not fail its call."""
    body = await reply.read()
    charset = parse_mimetype(reply.headers.get("Content-Type", "")).parameters.get("charset")
    if charset and charset.lower() != "utf-8":
        with suppress(LookupError, ValueError):
            body = body.decode(charset, "replace").encode(errors="replace")
    return body.decode("utf-8-sig", "replace")


def _fault(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return "`callback_url` is not a URL"
    first = error.errors()[0]
    return f"`{first['loc'][0]}`: {first['msg']}" if first["loc"] else "it is not an object"
