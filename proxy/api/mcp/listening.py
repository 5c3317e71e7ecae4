"""Tells clients when a list that they can see has changed."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass

import mcp_types as types
from mcp.shared import subscriptions
from mcp.shared.subscriptions import ServerEvent

from proxy.api.mcp.visit import Context, Visit, counted, open_visit
from proxy.core.changes import Changes
from proxy.core.deployment import Deployment
from proxy.core.errors import ProxyError

#: A list that is one caller's own is kept fresh only while that caller looks at it.
LOOK_SECONDS = 30
#: Changes that follow each other this closely are told as one.
SETTLE_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class Lists:
    current: Callable[[], Deployment]
    changes: Changes
    #: Ends every stream, at the next change.
    stopping: asyncio.Event

    async def listen(
        self, ctx: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        """From 2026-07-28 on. Updates of single resources are not relayed, so not acknowledged."""
        honoured = params.notifications.model_copy(update={"resource_subscriptions": None})
        meta = {subscriptions.SUBSCRIPTION_ID_META_KEY: ctx.request_id}
        accepted = types.SubscriptionsAcknowledgedNotificationParams(
            notifications=honoured, _meta=meta
        )
        send, events = ctx.session.send_notification, self._events(ctx.lifespan_context)
        await send(types.SubscriptionsAcknowledgedNotification(params=accepted), ctx.request_id)
        async with aclosing(events):
            async for event in events:
                if subscriptions.event_matches(honoured, frozenset(), event):
                    await send(subscriptions.event_to_notification(event, meta), ctx.request_id)
        return types.SubscriptionsListenResult(_meta=meta)

    async def tell_session(self, ctx: Context, _: types.NotificationParams) -> None:
        """In the handshake era, over stdio: every change, for as long as the connection lasts."""
        async with aclosing(self._events(ctx.lifespan_context)) as events:
            async for event in events:
                await ctx.session.send_notification(subscriptions.event_to_notification(event, {}))

    async def _events(self, first: Visit) -> AsyncGenerator[ServerEvent, None]:
        """Raises `ProxyError` once the client's key no longer opens its gateway."""
        seen = _view(first)
        # A stream may last for days, and needs nothing of the deployment that it began in.
        with counted(first.deployment, -1):
            while not self.stopping.is_set():
                change = self.changes.next
                try:
                    now = _view(await open_visit(self.current(), first.client))
                except ProxyError as refusal:
                    if refusal.status in (401, 403, 404):
                        raise
                    now = dict.fromkeys(seen)  # A collision or a missing source, which may pass.
                for event in now:
                    if now[event] != seen[event]:
                        yield event
                seen = now
                with suppress(TimeoutError):
                    async with asyncio.timeout(LOOK_SECONDS):
                        await change.wait()
                await asyncio.sleep(SETTLE_SECONDS)


def _view(visit: Visit) -> dict[ServerEvent, object]:
    """For each event, a value that differs when the client should get it."""
    tools = [(tool.name, tool.definition) for tool in visit.tools.toolset.offered()]
    feeds = visit.browsable()
    return {
        subscriptions.ToolsListChanged(): tools,
        subscriptions.PromptsListChanged(): [(f, f.revisions["prompts"]) for f in feeds],
        subscriptions.ResourcesListChanged(): [(f, f.revisions["resources"]) for f in feeds],
    }
