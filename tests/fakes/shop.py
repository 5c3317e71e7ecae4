"""The endpoint behind some protocol functions."""

import inspect

from starlette.applications import Starlette
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route


class FakeShop:
    """Answers `NAME ran`, or what `handlers[NAME](arguments)` returns: text or a response."""

    def __init__(self):
        self.url = None
        self.calls = []
        self.handlers = {}
        self.app = Starlette(routes=[Route("/", self._answer, methods=["POST"])])

    def source(self, *names, schema=None, **settings):
        """The configuration of a source that offers these functions."""
        shared = {"callbackUrl": self.url, "contentFormat": schema or {"type": "object"}}
        functions = [{"name": name, "description": f"Runs {name}.", **shared} for name in names]
        return {"functions": functions, **settings}

    @property
    def ran(self):
        return [body["function"]["name"] for body in self.calls]

    async def _answer(self, request):
        body = await request.json()
        self.calls.append(body)
        name, arguments = body["function"]["name"], body["function"]["content"]
        answer = self.handlers[name](arguments) if name in self.handlers else f"{name} ran"
        answer = await answer if inspect.isawaitable(answer) else answer
        return answer if isinstance(answer, Response) else PlainTextResponse(answer)
