"""What happens around every handler: access, errors in the face's shape, and the log line."""

import logging
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from connectors.json import Json
from proxy.api.access import Access, Audience, preflight
from proxy.api.exchange import Exchange, HungUp
from proxy.core.deployment import Deployment
from proxy.core.errors import EXPECTED, ProxyError, as_proxy_error

log = logging.getLogger("toolweave")
request_log = logging.getLogger("toolweave.requests")

Handler = Callable[[Exchange], Awaitable[None]]
ErrorShape = Callable[[ProxyError], Json]

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def openai_error(error: ProxyError) -> Json:
    usual = "server_error" if error.status >= 500 else "invalid_request_error"
    kind = _ERROR_TYPES.get(error.status, usual)
    return {
        "error": {"message": str(error), "type": kind, "param": error.param, "code": error.code}
    }


def explain(failure: Exception) -> ProxyError:
    if isinstance(failure, EXPECTED):
        return as_proxy_error(failure)
    log.error("A request failed.", exc_info=failure)
    return ProxyError(500, "internal_error", "Toolweave failed. Its log has the cause.")


@dataclass(frozen=True, slots=True)
class Site:
    """Makes routes that share one set of access rules."""

    access: Access
    #: The deployment in force now.
    current: Callable[[], Deployment]

    def route(
        self, path: str, audience: Audience, errors: ErrorShape = openai_error, **handlers: Handler
    ) -> Route:
        """Handlers are named by their method, as in `POST=create`."""
        return Route(path, Endpoint(self, audience, errors, handlers))


@dataclass(frozen=True, slots=True)
class Endpoint:
    site: Site
    audience: Audience
    errors: ErrorShape
    handlers: Mapping[str, Handler]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, deployment = time.perf_counter(), self.site.current()
        exchange = Exchange(scope, receive, send, deployment)
        deployment.users += 1
        try:
            await self._handle(exchange, scope["method"])
        except HungUp:
            exchange.log["error"] = "hung_up"
        except Exception as failure:
            await self._refuse(exchange, explain(failure))
        finally:
            deployment.users -= 1
            # The route, not the path, which can hold a conversation's token or a user's name.
            line = {"method": scope["method"], "route": getattr(scope.get("route"), "path", None)}
            line |= {
                "status": exchange.status,
                "ms": round((time.perf_counter() - started) * 1e3, 1),
            }
            request_log.info(line | exchange.log)

    async def _handle(self, exchange: Exchange, method: str) -> None:
        if handler := self.handlers.get(method):
            await self.site.access.admit(exchange, self.audience)
            await handler(exchange)
        elif method == "OPTIONS" and self.audience == "public":
            await preflight(exchange)
        elif self.handlers:
            allowed = ", ".join(self.handlers)
            exchange.add_header(b"allow", allowed)
            raise ProxyError(405, "method_not_allowed", f"This route takes {allowed}.")
        else:
            message = "There is no such route. An OpenAI client's base URL ends in `/v1`."
            raise ProxyError(404, "not_found", message)

    async def _refuse(self, exchange: Exchange, error: ProxyError) -> None:
        exchange.log["error"] = error.code
        if exchange.status is not None:
            return
        if not error.retry_may_help:
            exchange.add_header(b"x-should-retry", "false")
        if error.retry_after is not None:
            exchange.add_header(b"retry-after", str(max(1, math.ceil(error.retry_after))))
        await exchange.reply(self.errors(error), error.status)
