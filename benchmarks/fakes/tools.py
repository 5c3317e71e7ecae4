"""One set of tools, served by MCP in both eras, as protocol functions, and as web pages."""

import sys
import uuid
from collections import Counter
from functools import cache
from typing import BinaryIO

from aiohttp import web
from msgspec.json import decode, encode

from benchmarks import content
from benchmarks.fakes.sending import EVENTS, FILLER, JSON, flood
from benchmarks.workloads import BY_NAME, Json, Workload

_MODERN = "2026-07-28"
_SERVER = {"name": "shop", "version": "1"}
_COMPLETE = {"resultType": "complete", "cacheScope": "private", "ttlMs": 3_600_000}
_OPENING = b'{"jsonrpc":"2.0","id":%b,"result":{"padding":"'


class Tools:
    """Each call's ticket goes to the `journal` first, so that the count survives a `kill -9`."""

    def __init__(self, journal: BinaryIO, seen: Counter[str]) -> None:
        self._journal = journal
        self._seen = seen
        self._sessions: set[str] = set()

    async def mcp(self, request: web.Request) -> web.StreamResponse:
        workload = BY_NAME[request.match_info["workload"]]
        message = decode(await request.read())
        session = request.headers.get("Mcp-Session-Id")
        headers = {}
        if message.get("method") == "initialize":
            headers["Mcp-Session-Id"] = session = uuid.uuid4().hex
            self._sessions.add(session)
        if session and session not in self._sessions:
            return web.Response(status=404)
        if not session and request.match_info["era"] == "handshake":
            return web.Response(status=400, text="Missing session ID")
        if "id" not in message:
            return web.Response(status=202)
        if _floods(workload, message):
            return await flood(request, JSON, _OPENING % encode(message["id"]))
        body = self._reply(workload, message)
        if request.match_info["era"] == "handshake":  # That era's SDKs answer with events.
            body = b"event: message\ndata: %b\n\n" % body
            return web.Response(body=body, content_type=EVENTS, headers=headers)
        return web.Response(body=body, content_type=JSON, headers=headers)

    def stdio(self, workload: Workload) -> None:
        output = sys.stdout.buffer
        for line in sys.stdin.buffer:
            message = decode(line)
            while _floods(workload, message):
                output.write(FILLER)
            if "id" in message:
                output.write(self._reply(workload, message) + b"\n")
                output.flush()

    async def function(self, request: web.Request) -> web.StreamResponse:
        workload = BY_NAME[request.match_info["workload"]]
        ticket = self._run(decode(await request.read())["function"]["content"])
        if workload.flood:
            return await flood(request, "text/plain", b"")
        text = content.result(workload.result_bytes).replace("$ticket", ticket, 1)
        return web.Response(text=text)

    async def page(self, request: web.Request) -> web.Response:
        workload = BY_NAME[request.match_info["workload"]]
        html = content.page(workload.result_bytes).replace("$ticket", request.match_info["ticket"])
        return web.Response(text=html, content_type="text/html")

    async def search(self, request: web.Request) -> web.Response:
        """As SearXNG answers."""
        hit = {"title": f"receipt-{request.query['q']}", "content": content.prose(200)}
        hits = [hit | {"url": f"https://example.com/{number}"} for number in range(10)]
        return web.json_response({"results": hits})

    def _run(self, arguments: Json) -> str:
        self._journal.write(f"{arguments['id']}\n".encode())
        return str(arguments["id"])

    def _reply(self, workload: Workload, message: Json) -> bytes:
        method, params = message["method"], message.get("params") or {}
        self._seen[method] += 1
        capabilities: Json = {"capabilities": {"tools": {}}}
        head = b'{"jsonrpc":"2.0","id":%b,' % encode(message["id"])
        match method:
            case "tools/call":
                ticket = self._run(params["arguments"]).encode()
                result = _result(workload.result_bytes).replace(b"$ticket", ticket, 1)
            case "tools/list" if workload.flood == "pages":
                page = int(params.get("cursor", 0)) + 1
                tools = [t | {"name": f"{t['name']}_{page}"} for t in content.tools(workload.tools)]
                result = encode(_COMPLETE | {"tools": tools, "nextCursor": str(page)})
            case "tools/list":
                result = _list(workload.tools)
            case "server/discover":
                result = encode(_COMPLETE | capabilities | {"supportedVersions": [_MODERN]})
            case "initialize":
                version = min(params["protocolVersion"], "2025-11-25")
                result = encode(capabilities | {"protocolVersion": version, "serverInfo": _SERVER})
            case "ping":
                result = b"{}"
            case _:
                return head + b'"error":{"code":-32601,"message":"Method not found"}}'
        return b'%b"result":%b}' % (head, result)


def _floods(workload: Workload, message: Json) -> bool:
    return (workload.flood, message.get("method")) in (
        ("list", "tools/list"),
        ("result", "tools/call"),
    )


@cache
def _list(count: int) -> bytes:
    return encode(_COMPLETE | {"tools": content.tools(count)})


@cache
def _result(size: int) -> bytes:
    text = {"type": "text", "text": content.result(size)}
    return encode({"resultType": "complete", "content": [text], "isError": False})
