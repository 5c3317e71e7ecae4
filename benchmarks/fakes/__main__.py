"""Given `JOURNAL PORT`, serves every fake. Given `JOURNAL WORKLOAD`, serves MCP on stdio."""

import sys
from collections import Counter

import uvloop
from aiohttp import web

from benchmarks.fakes.provider import Provider
from benchmarks.fakes.replies import BY_PATH
from benchmarks.fakes.tools import Tools
from benchmarks.workloads import BY_NAME, Json


def serve(port: int, tools: Tools, seen: Counter[str]) -> None:
    async def report(_: web.Request) -> web.Response:
        return web.json_response(seen)

    async def collect(request: web.Request) -> web.Response:
        seen["trace_bytes"] += len(await request.read())
        return web.Response(content_type="application/x-protobuf")

    provider = Provider(seen)
    app = web.Application(client_max_size=64 * 2**20)
    app.add_routes(
        [
            *(web.post(path, provider.step) for path in BY_PATH),
            web.get("/v1/models", provider.models),
            web.post("/{era:mcp|handshake}/{workload}", tools.mcp),
            web.post("/functions/{workload}", tools.function),
            web.get("/page/{workload}/{ticket}", tools.page),
            web.get("/search", tools.search),
            web.post("/v1/traces", collect),
            web.get("/seen", report),
            web.get("/health", report),
        ]
    )
    options: Json = {"host": "127.0.0.1", "port": port, "backlog": 4096, "shutdown_timeout": 0.1}
    web.run_app(app, access_log=None, loop=uvloop.new_event_loop(), **options)


def main(journal_path: str, where: str) -> None:
    seen: Counter[str] = Counter()
    with open(journal_path, "ab", buffering=0) as journal:
        tools = Tools(journal, seen)
        if where.isdigit():
            serve(int(where), tools, seen)
        else:
            tools.stdio(BY_NAME[where])


main(*sys.argv[1:])
