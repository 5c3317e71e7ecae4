"""FastMCP's proxy at its cheapest: one connected client, and stateless JSON replies."""

# mypy: ignore-errors
# It runs in FastMCP's own environment.

import sys

import uvloop
from fastmcp import Client
from fastmcp.server import create_proxy
from fastmcp.server.auth.providers.jwt import StaticTokenVerifier


async def main(upstream: str, port: str, path: str, key: str) -> None:
    async with Client(upstream) as client:
        proxy = create_proxy(client, auth=StaticTokenVerifier({key: {"client_id": "benchmark"}}))
        await proxy.run_http_async(
            host="127.0.0.1",
            port=int(port),
            path=path,
            stateless_http=True,
            json_response=True,
            show_banner=False,
            log_level="warning",
        )


uvloop.run(main(*sys.argv[1:]))
