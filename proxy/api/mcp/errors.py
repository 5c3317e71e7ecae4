"""The proxy's errors in JSON-RPC's shape."""

from connectors.json import Json
from proxy.core.errors import ProxyError

_CODES = {"invalid_json": -32700, "invalid_params": -32602, "invalid_request_state": -32602}
_INVALID_REQUEST, _INTERNAL_ERROR = -32600, -32603


def rpc_error(error: ProxyError, request_id: str | int | None = None) -> Json:
    code = _CODES.get(error.code, _INTERNAL_ERROR if error.status >= 500 else _INVALID_REQUEST)
    body = {"code": code, "message": str(error), "data": {"code": error.code}}
    return {"jsonrpc": "2.0", "id": request_id, "error": body}
