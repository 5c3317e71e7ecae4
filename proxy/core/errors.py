"""The one error that a client can get. Each face renders it in its API's shape."""

from connectors.model import ProviderError
from proxy.core.storage import StoreError


class ProxyError(Exception):
    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        *,
        param: str | None = None,
        retry_may_help: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param
        self.retry_may_help = retry_may_help
        self.retry_after = retry_after


def invalid(param: str | None, message: str, code: str = "invalid_request") -> ProxyError:
    return ProxyError(400, code, message, param=param)


def as_proxy_error(error: ProxyError | ProviderError | StoreError) -> ProxyError:
    if isinstance(error, ProviderError):
        return ProxyError(
            error.status,
            error.code or "provider_error",
            str(error),
            param=error.param,
            retry_may_help=not error.is_final,
            retry_after=error.retry_after,
        )
    if isinstance(error, StoreError):
        # Its own message names a path or a host, and the store has logged it.
        message = "The store is unavailable, so nothing more was done. The server's log says why."
        return ProxyError(503, "store_unavailable", message, retry_may_help=True)
    return error


EXPECTED = (ProxyError, ProviderError, StoreError)
