"""The sources' lists of prompts, resources and templates, and the last that each one gave."""

import asyncio
import logging
import time
from collections.abc import Hashable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from connectors.json import Json
from connectors.source import SourceError
from proxy.api.mcp.visit import Visit
from proxy.core.feed import MAX_AUDIENCES, Feed

log = logging.getLogger("toolweave.sources")

#: A merged list waits no longer than this for one source.
LIST_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Shelf:
    method: str
    #: The result's field that holds the entries, and the entry's field that names it.
    entries: str
    name: str

    @property
    def kind(self) -> str:
        return self.method.partition("/")[0]

    def prefix(self, feed: Feed) -> str:
        return feed.settings.prefix if self is PROMPTS else ""

    def qualifier(self, feed: Feed) -> str:
        """Goes before a name that two sources share. A URI stays a URI, and a template one."""
        return f"{feed.name}/" if self is PROMPTS else f"toolweave:{feed.name}/"


PROMPTS = Shelf("prompts/list", "prompts", "name")
RESOURCES = Shelf("resources/list", "resources", "uri")
TEMPLATES = Shelf("resources/templates/list", "resourceTemplates", "uriTemplate")
SHELVES = {shelf.method: shelf for shelf in (PROMPTS, RESOURCES, TEMPLATES)}

#: By name, with the source's prefix. Each is as the source gave it.
Entries = dict[str, Json]


@dataclass(frozen=True, slots=True)
class _Known:
    entries: Entries
    revision: int
    expiry: float


class Shelves:
    def __init__(self) -> None:
        self._known = WeakKeyDictionary[Feed, dict[Hashable, _Known]]()

    async def read(self, visit: Visit, shelf: Shelf, *, fresh: bool = False) -> dict[Feed, Entries]:
        """A source that is down keeps its last list, so that its names go to nobody else."""
        feeds = visit.browsable()
        lists = await asyncio.gather(*(self._read(visit, feed, shelf, fresh) for feed in feeds))
        return dict(zip(feeds, lists, strict=True))

    async def _read(self, visit: Visit, feed: Feed, shelf: Shelf, fresh: bool) -> Entries:
        caller, lists = visit.caller, self._known.setdefault(feed, {})
        # A source may list by session or by credential, so no caller gets another's list.
        who = caller.key, caller.user, visit.client.conversation, feed.source.audience(caller)
        known, revision = lists.get((shelf, who)), feed.revisions[shelf.kind]
        last = known.entries if known else {}
        is_current = known and known.revision == revision and known.expiry > time.monotonic()
        if (is_current and not fresh) or feed.for_caller(caller).error:
            return last
        try:
            async with asyncio.timeout(min(LIST_SECONDS, feed.settings.timeout)):
                answer = await feed.source.request(shelf.method, {}, caller)
        except (SourceError, TimeoutError) as failure:
            reason = str(failure) or "it took too long"
            log.warning("Source `%s` did not answer `%s`: %s", feed.name, shelf.method, reason)
            return last
        entries = {
            shelf.prefix(feed) + entry[shelf.name]: entry
            for entry in (answer[shelf.entries] if answer else ())
            if type(entry) is dict and type(entry.get(shelf.name)) is str
        }
        lists[shelf, who] = _Known(
            entries, revision, time.monotonic() + feed.settings.cache_duration
        )
        if len(lists) > MAX_AUDIENCES:
            del lists[next(iter(lists))]
        return entries
