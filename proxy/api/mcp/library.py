"""Prompts, resources and completions: merged lists, and each request to the source that owns it."""

import asyncio
from collections import Counter
from contextlib import suppress
from functools import lru_cache, partial

import mcp_types as types
from mcp import MCPError
from mcp.shared.inbound import ERROR_CODE_HTTP_STATUS
from mcp.shared.uri_template import InvalidUriTemplate, UriTemplate
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from connectors.json import Json
from connectors.source import RefusedError, SourceError
from proxy.api.mcp.questions import Questions
from proxy.api.mcp.shelves import PROMPTS, RESOURCES, SHELVES, TEMPLATES, Shelf, Shelves
from proxy.api.mcp.validity import as_sent, is_valid, without_server_info
from proxy.api.mcp.visit import Context, Visit
from proxy.core.feed import Feed

#: The handshake era's code. Later it is `INVALID_PARAMS`.
RESOURCE_NOT_FOUND = -32002


class Library:
    def __init__(self, questions: Questions) -> None:
        self._questions = questions
        self._shelves = Shelves()

    async def list_entries(self, ctx: Context, _: types.PaginatedRequestParams) -> Json:
        shelf = SHELVES[ctx.method]
        lists = await self._shelves.read(ctx.lifespan_context, shelf, fresh=True)
        owners = Counter(name for entries in lists.values() for name in entries)
        merged = [
            entry | {shelf.name: name if owners[name] == 1 else shelf.qualifier(feed) + name}
            for feed, entries in lists.items()
            for name, entry in entries.items()
        ]
        sent = partial(as_sent, ctx.method, ctx.protocol_version, shelf.entries)
        valid = sent(merged) or [each for entry in merged for each in sent([entry]) or ()]
        ctx.lifespan_context.payload = {shelf.entries: valid}
        return {"resultType": "complete", shelf.entries: []}

    async def get_prompt(self, ctx: Context, params: types.GetPromptRequestParams) -> Json:
        feed, name = await self._prompt_owner(ctx.lifespan_context, params.name)
        return await self._relay(ctx, feed, {"name": name, "arguments": params.arguments or {}})

    async def read_resource(self, ctx: Context, params: types.ReadResourceRequestParams) -> Json:
        if owner := await self._resource_owner(ctx.lifespan_context, params.uri):
            feed, uri = owner
            result = await self._relay(ctx, feed, {"uri": uri})
            qualifier = params.uri.removesuffix(uri)
            for part in result.get("contents", ()):
                part["uri"] = qualifier + part["uri"]
            return result
        # A tool's result may link to a resource that is in no list.
        for feed in ctx.lifespan_context.browsable():
            with suppress(MCPError):
                if not feed.error and (found := await _request(ctx, feed, {"uri": params.uri})):
                    return found
        raise _no_resource(ctx, params.uri)

    async def complete(self, ctx: Context, params: types.CompleteRequestParams) -> Json:
        visit, ref = ctx.lifespan_context, params.ref
        owner: tuple[Feed, str] | None
        if isinstance(ref, types.PromptReference):
            owner, field = await self._prompt_owner(visit, ref.name), "name"
        else:
            owner, field = await self._resource_owner(visit, ref.uri), "uri"
        nothing = {"resultType": "complete", "completion": {"values": []}}
        if owner is None:
            return nothing
        asked = params.model_dump(include={"argument", "context"}, exclude_none=True)
        asked["ref"] = {"type": ref.type, field: owner[1]}
        return await _request(ctx, owner[0], asked) or nothing

    async def _relay(self, ctx: Context, feed: Feed, params: Json) -> Json:
        async def attempt(_: object) -> Json:
            if (result := await _request(ctx, feed, params)) is None:
                raise _no_resource(ctx, params.get("uri") or params["name"])
            return result

        return await self._questions.see_through(ctx, (feed.name, params), attempt)

    async def _prompt_owner(self, visit: Visit, name: str) -> tuple[Feed, str]:
        for fresh in (False, True):
            lists = await self._shelves.read(visit, PROMPTS, fresh=fresh)
            found = {
                feed: entry["name"]
                for feed, entries in lists.items()
                if (entry := entries.get(name.removeprefix(PROMPTS.qualifier(feed))))
                or (entry := entries.get(name))
            }
            if found:
                feed = _only(list(found), PROMPTS, name)
                return feed, found[feed]
        message = f"There is no prompt `{name:.200}`. `prompts/list` has those that there are."
        raise MCPError(types.INVALID_PARAMS, message)

    async def _resource_owner(self, visit: Visit, uri: str) -> tuple[Feed, str] | None:
        """`uri` may also be a template. A source that lists it comes before one that it fits."""
        feeds = visit.browsable()
        for feed in feeds:
            if uri.startswith(qualifier := RESOURCES.qualifier(feed)):
                return feed, uri.removeprefix(qualifier)
        if len(feeds) != 1:
            listed = await self._shelves.read(visit, RESOURCES)
            feeds = [feed for feed, entries in listed.items() if uri in entries]
        if not feeds:
            templates = await self._shelves.read(visit, TEMPLATES)
            feeds = [f for f, entries in templates.items() if any(_fits(uri, t) for t in entries)]
        return (_only(feeds, RESOURCES, uri), uri) if feeds else None


def _only(feeds: list[Feed], shelf: Shelf, name: str) -> Feed:
    if len(feeds) > 1:
        choices = " or ".join(f"`{shelf.qualifier(feed)}{name:.200}`" for feed in feeds)
        raise MCPError(types.INVALID_PARAMS, f"Several sources have this name. Ask for {choices}.")
    return feeds[0]


def _fits(uri: str, template: str) -> bool:
    parsed = _parse(template)
    return uri == template or (parsed is not None and parsed.match(uri) is not None)


@lru_cache(maxsize=4096)
def _parse(template: str) -> UriTemplate | None:
    with suppress(InvalidUriTemplate):
        return UriTemplate.parse(template)
    return None


async def _request(ctx: Context, feed: Feed, params: Json) -> Json | None:
    """None if the source has no such feature."""
    try:
        async with asyncio.timeout(feed.settings.timeout):
            answer = await feed.source.request(ctx.method, params, ctx.lifespan_context.caller)
    except RefusedError as refusal:
        if refusal.code == types.METHOD_NOT_FOUND:
            return None
        raise MCPError(_passed_on(ctx, refusal.code), str(refusal), refusal.data) from None
    except (SourceError, TimeoutError) as failure:
        reason = str(failure) or f"it did not answer within {feed.settings.timeout:g} s"
        raise MCPError(types.INTERNAL_ERROR, f"Source `{feed.name}` failed: {reason}") from None
    if answer is None:
        return None
    # Whatever the source says, a cache must not hand this to somebody without the key.
    result = answer | {"resultType": "complete", "cacheScope": "private"}
    result["_meta"] = without_server_info(answer.get("_meta"))
    if not is_valid(ctx.method, ctx.protocol_version, result):
        message = f"Source `{feed.name}` failed: its answer to `{ctx.method}` is not valid MCP."
        raise MCPError(types.INTERNAL_ERROR, message)
    return result


def _passed_on(ctx: Context, code: int) -> int:
    if code == RESOURCE_NOT_FOUND and ctx.protocol_version in MODERN_PROTOCOL_VERSIONS:
        return types.INVALID_PARAMS
    # These fault the proxy's request to the source, which the client cannot mend.
    is_ours = code in ERROR_CODE_HTTP_STATUS and code != types.INVALID_PARAMS
    return types.INTERNAL_ERROR if is_ours else code


def _no_resource(ctx: Context, uri: str) -> MCPError:
    message = f"No source that answered has the resource `{uri:.200}`."
    return MCPError(_passed_on(ctx, RESOURCE_NOT_FOUND), message, {"uri": uri})
