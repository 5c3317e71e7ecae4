"""Merges the tools of a gateway's sources under one set of names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from connectors.json import Json, encode
from connectors.toolset import Catalog, Tool
from proxy.core.feed import Feed
from proxy.core.policy import Key

_SOURCE_FIX = "Give one a `prefix`, or `rename` or `exclude` the tool."


@dataclass(frozen=True, slots=True)
class Conflict:
    #: `tool_name_collision` or `reserved_tool_name`.
    code: str
    name: str
    #: The source of the tool that came second, if it has one.
    source: str | None
    message: str


class Owners(msgspec.Struct):
    """Who has held each name while the gateway worked, under one configuration."""

    configuration: str
    sources: set[str] = set()
    #: The name that the model sees → the source, and its own name for the tool.
    names: dict[str, tuple[str, str]] = {}


@dataclass(frozen=True)
class Namespace:
    catalog: Catalog
    #: These stop the gateway until its configuration is fixed.
    conflicts: Sequence[Conflict]
    #: These came with a later list, and cost only the new tool.
    withheld: Sequence[Conflict]
    feeds: Sequence[Feed]
    #: Sources that have never answered.
    unavailable: Sequence[Feed]
    _views: dict[Key, tuple[Catalog, Sequence[str]]] = field(default_factory=dict)

    def view(self, key: Key) -> tuple[Catalog, Sequence[str]]:
        """The tools that a key is offered, and what the model is told about their sources."""
        if (view := self._views.get(key)) is None:
            catalog = Catalog(filter(key.may_call, self.catalog))
            view = self._views[key] = (catalog, self.notes(catalog))
        return view

    def notes(self, offered: Catalog) -> Sequence[str]:
        """A source's instructions are left out with the last of its tools."""
        hidden = {tool.source for tool in self.catalog} - {tool.source for tool in offered}
        notes = [
            feed.listing.instructions
            for feed in self.feeds
            if feed.listing and feed.listing.instructions and feed.name not in hidden
        ]
        if self.unavailable:
            names = ", ".join(feed.name for feed in self.unavailable)
            notes.append(f"The tools of these sources are unavailable right now: {names}.")
        return notes


def merge(
    feeds: Sequence[Feed],
    taken: Mapping[str, str],
    reserved: frozenset[str],
    owners: Owners,
    own_conflicts: Sequence[Conflict],
) -> Namespace:
    """`taken` holds the gateway's own tool names, with their owners. Updates `owners`."""
    tools: dict[str, Tool] = {}
    names = dict(owners.names)
    conflicts, withheld = list(own_conflicts), list[Conflict]()
    for feed in feeds:
        for tool in feed.tools:
            claim = (tool.source, tool.own_name)
            challenger = describe(*claim, tool.name)
            if tool.name in reserved:
                fix = "Give the source a `prefix`, or `rename` or `exclude` the tool."
                conflict = reservation(tool.name, challenger, fix, tool.source)
            elif tool.name in taken:
                conflict = collision(
                    tool.name, taken[tool.name], challenger, _SOURCE_FIX, feed.name
                )
            elif (holder := names.setdefault(tool.name, claim)) != claim or tool.name in tools:
                first = describe(*holder, tool.name)
                conflict = collision(tool.name, first, challenger, _SOURCE_FIX, feed.name)
            else:
                tools[tool.name] = tool
                continue
            (withheld if feed.name in owners.sources else conflicts).append(conflict)
    if not conflicts:
        owners.names = names
        owners.sources |= {feed.name for feed in feeds if feed.listing}
    unavailable = [feed for feed in feeds if not feed.listing]
    return Namespace(Catalog(tools.values()), conflicts, withheld, feeds, unavailable)


def token_cost(definition: Json) -> int:
    """An estimate: tokenisers make about four bytes of JSON one token."""
    return len(encode(definition)) // 4


def describe(source: str, own_name: str, name: str) -> str:
    return f"source `{source}`" + ("" if own_name == name else f" (as `{own_name}`)")


def collision(name: str, first: str, second: str, fix: str, source: str | None = None) -> Conflict:
    message = f"Tool `{name}` comes from both {first} and {second}. {fix}"
    if first == second:
        message = f"Tool `{name}` comes twice from {first}. Rename or remove one."
    return Conflict("tool_name_collision", name, source, message)


def reservation(name: str, owner: str, fix: str, source: str | None = None) -> Conflict:
    message = f"Tool `{name}` comes from {owner}, but Toolweave reserves that name. {fix}"
    return Conflict("reserved_tool_name", name, source, message)
