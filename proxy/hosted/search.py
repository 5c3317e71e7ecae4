"""Decides whether a turn's tools go behind `search_tools`."""

from functools import lru_cache, partial

from connectors.http import Http
from connectors.models.embeddings import Embeddings
from connectors.tools.search.ranking import Ranking
from connectors.tools.search.toolset import SearchTools, Shelf
from connectors.toolset import Tool, Toolset
from proxy.config.schema import Config, GatewaySettings
from proxy.core.errors import ProxyError, invalid
from proxy.core.hosting import HostedTurn
from proxy.core.names import Globs
from proxy.core.namespace import collision, describe


class GatewaySearch:
    def __init__(self, config: Config, gateway: GatewaySettings, http: Http) -> None:
        embeddings = None
        if model := gateway.embedding_model or config.embedding_model:
            provider, _, name = model[1:].partition("/")
            embeddings = Embeddings(provider, config.providers[provider], http, name)
        # The system prompt points to `read_skill`, and the shell holds tools that search lacks.
        always = Globs([*gateway.always_load, "shell", "read_skill"])

        def always_loads(tool: Tool) -> bool:
            return always.match(tool.name)

        # `exclude_tools` makes a new catalog for each request, of the same tools.
        rank = lru_cache(32)(partial(Ranking, embeddings=embeddings))
        self._shelf = lru_cache(64)(partial(Shelf.of, always_loads=always_loads, rank=rank))

    def wrap(self, inner: Toolset, turn: HostedTurn, room: int, forced: tuple[str, ...]) -> Toolset:
        catalog = inner.offered()
        shelf = self._shelf(catalog)
        may_search = turn.offers(shelf.tool)
        if may_search and shelf.hidden and len(shelf.shown) < room:
            if rival := inner.find(shelf.tool.name):
                first = describe(rival.source, rival.own_name, rival.name)
                second = "tool search, which is on since the tools pass the provider's `max_tools`"
                fix = "Give the source a `prefix`, or `rename` or `exclude` the tool."
                conflict = collision(rival.name, first, second, fix)
                raise ProxyError(409, conflict.code, conflict.message)
            return SearchTools(inner, shelf, room, forced, turn.run)
        if len(catalog) <= max(room, 0):
            return inner
        problem = f"The provider has room for {max(room, 0)} of {len(catalog)} server-side tools"
        fix = "Send fewer tools, shorten `always_load`" if may_search else "Allow `search_tools`"
        message = f"{problem}. {fix}, use `exclude_tools`, or raise the provider's `max_tools`."
        raise invalid("tools", message, "too_many_tools")
