"""Keeps a source's list fresh in the background, and binds its tools to their names."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from hashlib import sha256

import msgspec

from connectors.json import Json, encode
from connectors.result import Result
from connectors.schema import as_parameters
from connectors.source import Caller, Listing, Source, SourceError
from connectors.tools.settings import SourceSettings
from connectors.toolset import Tool
from proxy.core.names import Globs, accepted_name
from proxy.core.storage import Record, Records, StoreError

log = logging.getLogger("toolweave.sources")

FIRST_LIST_SECONDS = 5
MIN_PAUSE, MAX_PAUSE = 0.5, 30
MAX_AUDIENCES = 256


class _LastKnown(msgspec.Struct):
    origin: str
    tools: tuple[Json, ...]
    instructions: str | None


class Feed:
    """One list of one source. A source that lists per caller has a further feed for each."""

    def __init__(
        self,
        name: str,
        settings: SourceSettings,
        source: Source,
        records: Records | None,
        locked: dict[str, Json] | None = None,
        caller: Caller | None = None,
    ) -> None:
        self.name = name
        self.settings = settings
        self.source = source
        self.locked = locked
        #: None until the source has answered, now or before a restart.
        self.listing: Listing | None = None
        self.tools: tuple[Tool, ...] = ()
        self.warnings: tuple[str, ...] = ()
        #: Why the latest attempt to list failed.
        self.error: str | None = None
        #: Set once the first attempt has ended, either way.
        self.tried = asyncio.Event()
        self.is_remembered = records is not None
        #: How often the source has said that its `prompts` or `resources` changed.
        self.revisions = Counter[str]()
        #: Called after that, and after a new list of tools.
        self.on_change: Callable[[], None] = lambda: None
        self._records = records
        self._caller = caller
        self._slots = settings.max_concurrency and asyncio.Semaphore(settings.max_concurrency)
        self._audiences: dict[Hashable, Feed] = {}
        self._stale = asyncio.Event()
        self._used = True
        self._started = self._listed = time.monotonic()
        self._listing_now = asyncio.Lock()
        self._task = asyncio.create_task(self._keep_fresh(), name=f"list {name}")
        if caller is None:
            source.on_change, source.on_other_change = self.mark_stale, self._revise

    def for_caller(self, caller: Caller) -> "Feed":
        audience = self.source.audience(caller)
        if audience is None:
            return self
        feed = self._audiences.pop(audience, None)
        if feed is None or feed._task.done():
            feed = Feed(self.name, self.settings, self.source, None, self.locked, caller)
            feed._slots, feed.on_change = self._slots, self.on_change
        feed._used = True
        self._audiences[audience] = feed
        if len(self._audiences) > MAX_AUDIENCES:
            self._audiences.pop(next(iter(self._audiences)))._task.cancel()
        return feed

    async def wait_for_first_list(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._started + FIRST_LIST_SECONDS - time.monotonic()):
                await self.tried.wait()

    async def is_up(self, seconds: float) -> bool:
        """Ask the source now, unless it was asked within the last second."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._listing_now:
                if time.monotonic() - self._listed > 1:
                    await self._refresh()
                return self.listing is not None and self.error is None
        return False

    def lock_to(self, locked: dict[str, Json] | None) -> None:
        for feed in (self, *self._audiences.values()):
            if feed.locked != locked:
                feed.locked = locked
                if feed.listing:
                    # A new object, so that gateways merge again.
                    feed._adopt(replace(feed.listing))

    def mark_stale(self) -> None:
        for feed in (self, *self._audiences.values()):
            feed._stale.set()

    async def aclose(self) -> None:
        tasks = [feed._task for feed in (self, *self._audiences.values())]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await self.source.aclose()

    async def _keep_fresh(self) -> None:
        await self._recall()
        pause = retry = MIN_PAUSE
        while self._used or self._caller is None:
            self._used = False
            self._stale.clear()
            before = self.listing
            async with self._listing_now:
                await self._refresh()
            await asyncio.sleep(pause)
            # Some servers announce a change whenever they are listed.
            cried_wolf = self._stale.is_set() and self.listing is before and not self.error
            pause = min(pause * 2, MAX_PAUSE) if cried_wolf else MIN_PAUSE
            retry = min(retry * 2, MAX_PAUSE) if self.error else MIN_PAUSE
            with suppress(TimeoutError):
                async with asyncio.timeout((retry if self.error else self._lifetime) - MIN_PAUSE):
                    await self._stale.wait()

    @property
    def _lifetime(self) -> float:
        ttl = self.listing and self.listing.ttl
        return min(ttl, self.settings.cache_duration) if ttl else self.settings.cache_duration

    async def _refresh(self) -> None:
        error = None
        try:
            async with asyncio.timeout(self.settings.timeout):
                listing = await self.source.list_tools(self._caller)
            if listing != self.listing:
                self._adopt(listing)
                await self._remember(listing)
        except SourceError as failure:
            error = str(failure)
        except TimeoutError:
            error = f"it did not list its tools within {self.settings.timeout:g} s"
        except Exception:
            log.exception("Listing source `%s` failed.", self.name)
            error = "its list could not be read"
        if error and error != self.error:
            log.warning("Source `%s` is unavailable: %s", self.name, error)
        self.error, self._listed = error, time.monotonic()
        self.tried.set()

    def _adopt(self, listing: Listing) -> None:
        warnings = list(listing.warnings)
        self.tools = tuple(sorted(self._bind(listing, warnings), key=lambda tool: tool.name))
        for warning in warnings:
            if warning not in self.warnings:
                log.warning("Source `%s`: %s", self.name, warning)
        self.listing, self.warnings = listing, tuple(warnings)
        self.on_change()

    def _revise(self, kind: str) -> None:
        self.revisions[kind] += 1
        self.on_change()

    def _bind(self, listing: Listing, warnings: list[str]) -> Iterator[Tool]:
        settings = self.settings
        included, excluded = Globs(settings.include), Globs(settings.exclude)
        for own in settings.rename.keys() - {definition["name"] for definition in listing.tools}:
            warnings.append(f"`rename` names `{own}`, which the source does not list.")
        for definition in listing.tools:
            own = definition["name"]
            if not included.match(own) or excluded.match(own):
                continue
            try:
                if self.locked is not None and self.locked.get(own) != definition:
                    raise ValueError("it differs from the lock file; review it and lock again")
                if not own:
                    raise ValueError("it has no name")
                parameters = as_parameters(definition.get("inputSchema") or {})
            except ValueError as reason:
                warnings.append(f"Tool `{own}` is withheld: {reason}.")
                continue
            yield Tool(
                name=accepted_name(settings.rename.get(own) or settings.prefix + own),
                source=self.name,
                definition=definition,
                parameters=parameters,
                run=partial(self._call, own),
                timeout=settings.timeout,
                max_result_chars=settings.max_result_chars,
            )

    async def _call(self, own_name: str, arguments: Json, caller: Caller) -> Result:
        if not self._slots:
            return await self.source.call(own_name, arguments, caller)
        async with self._slots:
            return await self.source.call(own_name, arguments, caller)

    @property
    def origin(self) -> str:
        """A digest of where the source is, so that a list never outlives a move."""
        location = self.settings.model_dump_json(exclude=set(SourceSettings.model_fields))
        return sha256(location.encode()).hexdigest()

    async def _recall(self) -> None:
        with suppress(StoreError):  # The store logs its own failures.
            if self._records and (stored := await self._records.get(f"listing/{self.name}")):
                known = msgspec.json.decode(stored, type=_LastKnown)
                if known.origin == self.origin:
                    self._adopt(Listing(known.tools, known.instructions))

    async def _remember(self, listing: Listing) -> None:
        with suppress(StoreError):
            if self._records:
                known = _LastKnown(self.origin, listing.tools, listing.instructions)
                await self._records.put(Record(f"listing/{self.name}", encode(known)))
