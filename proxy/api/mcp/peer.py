"""The MCP client behind a request, as a source sees it."""

import secrets
from typing import Literal

import mcp_types as types
from mcp import MCPError
from mcp.shared.message import ServerMessageMetadata
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from connectors.json import Json
from proxy.api.mcp.visit import Context

CANCEL = {"action": "cancel"}
Approval = Literal["asked", "given"] | None


class ClientPeer:
    def __init__(self, ctx: Context) -> None:
        meta = (ctx.params or {}).get("_meta") or {}
        declared = ctx.session.client_capabilities
        modes = declared.elicitation if declared else None
        self.is_modern = ctx.protocol_version in MODERN_PROTOCOL_VERSIONS
        self.wants_progress = meta.get("progressToken") is not None
        self.log_level: str | None = ctx.lifespan_context.client.log_level
        if self.is_modern:
            self.log_level = meta.get(types.LOG_LEVEL_META_KEY)
        self.elicitation = None if modes is None else modes.model_dump(exclude_none=True)
        self.answers: Json | None = None
        self.state: str | None = None
        #: Like `state`, this comes from the proxy's own memory and never from the client.
        self.approval: Approval = None
        self._session, self._request_id = ctx.session, ctx.request_id

    async def notify(self, method: str, params: Json) -> None:
        if method == "notifications/progress":
            progress = params["progress"], params.get("total"), params.get("message")
            await self._session.report_progress(*progress)
        else:
            line = types.LoggingMessageNotification.model_validate({"params": params})
            await self._session.send_notification(line, self._request_id)

    def can_answer(self, question: Json) -> bool:
        """An empty capability stands for forms."""
        mode = question["params"].get("mode", "form")
        return self.elicitation is not None and mode in list(self.elicitation or ["form"])

    async def ask(self, question: Json) -> Json:
        """In the handshake era, where a server asks in the middle of a request."""
        params = question["params"]
        if params.get("mode") == "url":
            params = {"elicitationId": secrets.token_urlsafe(), **params}
        related = ServerMessageMetadata(related_request_id=self._request_id)
        try:
            request = types.ElicitRequest.model_validate({"params": params})
            answer = await self._session.send_request(request, types.ElicitResult, metadata=related)
        except (MCPError, ValidationError):
            return CANCEL
        return answer.model_dump(by_alias=True, exclude_none=True)
