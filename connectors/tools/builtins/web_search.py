"""`web_search`, through SearXNG or Brave."""

import html
import re
from typing import Any

from yarl import URL

from connectors.http import Endpoint, Http, HttpError
from connectors.json import Json, decode, dumps
from connectors.result import Result
from connectors.source import Caller, SourceError
from connectors.tools.added import definition, hosted_tool
from connectors.tools.builtins.settings import WebSearchSettings
from connectors.toolset import Tool

BRAVE_URL = "https://api.search.brave.com"


def web_search_tool(http: Http, settings: WebSearchSettings, count: int) -> Tool:
    key = settings.api_key.get_secret_value() if settings.api_key else None
    headers = {"Accept": "application/json"}
    if settings.service == "brave":
        route, query = "/res/v1/web/search", {"count": str(count)}
        headers["X-Subscription-Token"] = key or ""
    else:
        route, query = "/search", {"format": "json"}
        headers |= {"Authorization": f"Bearer {key}"} if key else {}
    base = URL(settings.url or BRAVE_URL)
    url = base.with_path(base.path.rstrip("/").removesuffix(route) + route, keep_query=True)

    async def run(arguments: Json, caller: Caller) -> Result:
        endpoint = Endpoint(http, url.update_query(query | {"q": arguments["query"]}), headers)
        try:
            with await endpoint.send("GET") as reply:
                if reply.status != 200:
                    raise SourceError(f"the search service answered {reply.status}.")
                hits = _hits(decode(await reply.read()))
        except HttpError as error:
            raise SourceError(f"the search service failed: {error}.") from None
        except ValueError:
            raise SourceError("the search service did not answer with results.") from None
        return Result.of(dumps(list(map(_entry, hits[:count]))))

    spec = definition(
        "web_search",
        "Search the web. Returns the title, URL and a snippet of each result.",
        {"query": {"type": "string", "minLength": 1, "maxLength": 400}},
    )
    return hosted_tool("builtins", spec, run)


def _hits(reply: Any) -> list[Json]:
    match reply:
        case {"results": list(hits)} | {"web": {"results": list(hits)}}:
            return [hit for hit in hits if isinstance(hit, dict) and hit.get("url")]
        case {"type": "search"}:
            return []  # Brave leaves `web` out when it found nothing.
    raise ValueError("not a list of results")


def _entry(hit: Json) -> Json:
    # SearXNG's `content` is plain text. Brave's `description` marks the matches in HTML.
    marked = html.unescape(re.sub(r"</?strong>", "", str(hit.get("description") or "")))
    return {"title": hit.get("title"), "url": hit["url"], "snippet": hit.get("content") or marked}
