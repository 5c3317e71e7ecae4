"""The toolset that offers `search_tools`, and then the tools that it found."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

from connectors.json import Json, dumps
from connectors.result import Result
from connectors.source import Caller
from connectors.tools.added import AddedTools, definition, hosted_tool, unbound
from connectors.tools.search.ranking import Ranking
from connectors.toolset import Call, CallPath, Catalog, Tool, Toolset

RESULTS = 5
_MAX_SOURCES_CHARS, _MAX_DESCRIPTION_CHARS = 1500, 1000


@dataclass(frozen=True, slots=True)
class Shelf:
    """One catalog, parted into what is shown and what is searched. Turns share it."""

    tool: Tool
    #: `tool`, and those that are always loaded.
    shown: Catalog
    hidden: Catalog
    ranking: Ranking

    @classmethod
    def of(
        cls,
        catalog: Catalog,
        always_loads: Callable[[Tool], bool],
        rank: Callable[[tuple[Tool, ...]], Ranking],
    ) -> "Shelf":
        hidden = Catalog(tool for tool in catalog if not always_loads(tool))
        sources = ", ".join(dict.fromkeys(tool.source for tool in hidden))
        spec = definition(
            "search_tools",
            "Find more tools. Search once for each thing that you need to do, before you say that "
            "you cannot; the tools found are then yours to call."
            + (f" They come from: {sources}." if len(sources) <= _MAX_SOURCES_CHARS else ""),
            {"query": "What the tool should do, in a few words."},
        )
        tool = hosted_tool("search", spec, unbound)
        shown = Catalog([tool, *filter(always_loads, catalog)])
        return cls(tool, shown, hidden, rank(tuple(hidden)))


class SearchTools(AddedTools):
    def __init__(
        self, inner: Toolset, shelf: Shelf, room: int, forced: Collection[str], run: CallPath
    ) -> None:
        """`room` must be more than `shelf.shown` takes."""
        super().__init__(inner, [replace(shelf.tool, run=self._search)], shelf.shown, run)
        self._shelf = shelf
        self._slots = room - len(shelf.shown)
        self._forced = forced
        #: Oldest first. New ones join at the end, so that the provider's prompt cache holds.
        self._loaded: dict[str, Tool] = {}
        self._load(forced)

    async def call(self, call: Call) -> Result:
        # The model may know a name from its instructions, or from before the tool gave way.
        self._load([call.name])
        return await super().call(call)

    def restore(self, state: Json) -> None:
        self.inner.restore(state)
        self._loaded = {}
        self._load([*state.get("search", ()), *self._forced])

    def state(self) -> Json:
        return self.inner.state() | ({"search": list(self._loaded)} if self._loaded else {})

    async def _search(self, arguments: Json, caller: Caller) -> Result:
        found = await self._shelf.ranking.best(arguments["query"], min(RESULTS, self._slots))
        self._load([tool.name for tool in found])
        return Result.of(dumps(list(map(_entry, found))))

    def _load(self, names: Iterable[str]) -> None:
        wanted = {name: tool for name in names if (tool := self._shelf.hidden.get(name))}
        if wanted.keys() <= self._loaded.keys():
            return
        self._loaded |= wanted
        excess = max(0, len(self._loaded) - self._slots)
        for name in sorted(self._loaded, key=lambda n: (n in self._forced, n in wanted))[:excess]:
            del self._loaded[name]
        self._offered = Catalog([*self._shelf.shown, *self._loaded.values()])


def _entry(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description[:_MAX_DESCRIPTION_CHARS]}
