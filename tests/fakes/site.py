"""A web site on loopback."""

from starlette.requests import Request
from starlette.responses import Response


class FakeSite:
    """Answers each path with its response in `pages`, and remembers the requests."""

    def __init__(self, serve, pages):
        self.pages = pages
        self.requests = []
        served = serve(self._answer, lifespan="off", interface="asgi3")
        self.url, self.port = served.url, served.port

    async def _answer(self, scope, receive, send):
        self.requests.append(Request(scope))
        await self.pages.get(scope["path"], Response(status_code=404))(scope, receive, send)
