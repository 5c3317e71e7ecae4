"""Every operation of the admin API."""

import asyncio
from collections.abc import Iterator
from functools import cache, partial
from typing import get_args

from starlette.routing import Route

from proxy.api.admin import audit
from proxy.api.admin.editing import Editor
from proxy.api.admin.entries import Collection
from proxy.api.admin.openapi import document
from proxy.api.admin.operation import PREFIX, Operation, Shape
from proxy.api.endpoint import Handler, Site, openai_error
from proxy.api.exchange import Exchange
from proxy.config.entries import Kind
from proxy.live import LiveConfiguration


class Overview(Shape):
    key: str
    """The name of the key that asked."""
    revision: int
    """Grows with every accepted change. Workers that show the same one are in step."""
    providers: list[str]
    notices: list[str]
    """Where what is in force differs from what was asked for, such as a refused file."""


def routes(site: Site, live: LiveConfiguration) -> list[Route]:
    operations = list(_operations(live))
    describe = cache(partial(document, operations))

    async def openapi(exchange: Exchange) -> None:
        await exchange.reply(await asyncio.to_thread(describe))

    async def metrics(exchange: Exchange) -> None:
        body, content_type = await live.runtime.observing.metrics.render()
        await exchange.reply_bytes(body, content_type.encode())

    paths: dict[str, dict[str, Handler]] = {
        f"{PREFIX}/openapi.json": {"GET": openapi},
        "/metrics": {"GET": metrics},
    }
    for operation in operations:
        paths.setdefault(PREFIX + operation.path, {})[operation.method] = operation
    return [site.route(path, "admin", openai_error, **methods) for path, methods in paths.items()]


def _operations(live: LiveConfiguration) -> Iterator[Operation]:
    async def overview(exchange: Exchange, query: Shape) -> Overview:
        """Show what is in force on this worker."""
        providers = list(live.composition.config.providers)
        key, notices = exchange.key.name, live.notices()
        return Overview(key=key, revision=live.revision, providers=providers, notices=notices)

    yield Operation("GET", "/status", "getStatus", overview)

    editor = Editor(live)
    for kind in get_args(Kind):
        entries, path, noun = Collection(kind, editor), f"/{kind}/{{name:path}}", kind[:-1].title()
        yield Operation("GET", f"/{kind}", f"list{noun}s", entries.list, kind)
        yield Operation("GET", path, f"get{noun}", entries.get, kind)
        yield Operation("PUT", path, f"put{noun}", entries.put, kind)
        yield Operation("DELETE", path, f"delete{noun}", entries.delete, kind)

    logs = audit.Logs(live.runtime.store)
    yield Operation("GET", "/calls", "listCalls", logs.calls)
    yield Operation("GET", "/calls/counts", "countCalls", logs.call_counts)
    yield Operation("GET", "/changes", "listChanges", logs.changes)
    yield Operation("GET", "/usage", "getUsage", logs.usage)
    yield Operation("DELETE", "/users/{user:path}", "eraseUser", logs.erase)
