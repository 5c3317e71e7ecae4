"""The ways in which a fake answers."""

from contextlib import suppress

from aiohttp import web

JSON = "application/json"
EVENTS = "text/event-stream"
FILLER = b"x" * 65536


async def begin(request: web.Request, content_type: str) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": content_type})
    await response.prepare(request)
    return response


async def flood(request: web.Request, content_type: str, opening: bytes) -> web.StreamResponse:
    """A reply that goes on until its reader hangs up."""
    response = await begin(request, content_type)
    with suppress(ConnectionError):
        await response.write(opening)
        while True:
            await response.write(FILLER)
    return response
