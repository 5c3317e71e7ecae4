"""A gateway: a model, sources and rules under one name."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256

import msgspec

from connectors.json import Json, encode
from connectors.source import Caller
from proxy.config.references import takes_any
from proxy.config.schema import GatewaySettings, Limits
from proxy.core.errors import ProxyError, invalid
from proxy.core.feed import MAX_AUDIENCES, Feed
from proxy.core.hosting import Hosting
from proxy.core.names import Globs, accepted_name
from proxy.core.namespace import Conflict, Namespace, Owners, collision, merge, reservation
from proxy.core.request import check_fields
from proxy.core.storage import Record, Records, StoreError

log = logging.getLogger("toolweave.gateways")

APPROVAL_TOOL = "request_approval"
RAW_TOOLS = "the gateway's `parameters.tools`"
TOOL_HANDLERS = ("native", "react.v1.selfcall")
_RESERVED = frozenset({"shell", "read_skill"})
_MAX_CONFLICTS_SHOWN = 5


class Gateway:
    def __init__(
        self,
        name: str,
        settings: GatewaySettings,
        limits: Limits,
        feeds: Sequence[Feed],
        hosting: Hosting,
        records: Records,
        is_trial: bool,
    ) -> None:
        self.name = name
        self.settings = settings
        self.feeds = feeds
        self.hosting = hosting
        self.needs_approval = Globs(settings.require_approval).restrict
        self.max_result_chars = settings.max_result_chars or limits.max_result_chars
        self.max_restored_chars = settings.max_restored_chars or limits.max_restored_chars
        self.takes_any_model = takes_any(settings.model)
        self.tool_handler = settings.parameters.known_tool_handler_name or "native"
        defaults = settings.parameters.model_extra or {}
        self.defaults: Json = {name: value for name, value in defaults.items() if value is not None}
        reserved = _RESERVED
        if settings.reserved_names == "when_used" and reserved.isdisjoint(hosting.names):
            reserved = frozenset()
        self.reserved = reserved | {APPROVAL_TOOL} if settings.require_approval else reserved
        self.raw_tools = {tool[tool["type"]]["name"]: tool for tool in settings.parameters.tools}
        self._taken = dict(hosting.names)
        self._own_conflicts = list(self._take_raw_names())
        self._records = records
        self._is_trial = is_trial
        self._owners = Owners(self._configuration())
        self._merged: dict[tuple[int, ...], tuple[Namespace, object]] = {}
        self._merging = asyncio.Lock()
        self._reported: set[Conflict] = set()

    async def namespace(self, caller: Caller | None = None) -> Namespace:
        """The merged tools, conflicts and all. Merged again only when a list has changed."""
        feeds = [feed.for_caller(caller) for feed in self.feeds] if caller else self.feeds
        for feed in feeds:
            if not feed.tried.is_set():
                await feed.wait_for_first_list()
        if known := self._merged.get(tuple([id(feed.listing or feed) for feed in feeds])):
            return known[0]
        async with self._merging:
            return await self._merge(feeds)

    async def working_namespace(self, caller: Caller) -> Namespace:
        namespace = await self.namespace(caller)
        if conflicts := namespace.conflicts:
            shown = " ".join(conflict.message for conflict in conflicts[:_MAX_CONFLICTS_SHOWN])
            more = " `toolweave check` lists more." * (len(conflicts) > _MAX_CONFLICTS_SHOWN)
            raise ProxyError(409, conflicts[0].code, f"In gateway `{self.name}`: {shown}{more}")
        for feed in namespace.unavailable:
            feed.mark_stale()
            if feed.settings.required:
                reason = feed.error or "it has not answered yet"
                message = f"The required source `{feed.name}` is unavailable: {reason}"
                raise ProxyError(503, "source_unavailable", message, retry_may_help=True)
        return namespace

    @property
    def problems(self) -> list[str]:
        """What is wrong with its settings, apart from names."""
        problems = list(self.hosting.problems)
        try:
            self.check_tool_handler()
        except ProxyError as error:
            problems.append(f"{error} ({error.code})")
        try:
            check_fields(self.defaults)
        except ProxyError as error:
            problems.append(f"In `parameters`, {error}")
        return problems

    def check_tool_handler(self) -> None:
        if self.tool_handler not in TOOL_HANDLERS:
            message = (
                f"Gateway `{self.name}` has the unknown tool handler `{self.tool_handler}`. "
                f"Set `parameters.knownToolHandlerName` to {' or '.join(TOOL_HANDLERS)}."
            )
            raise invalid("knownToolHandlerName", message, "unknown_tool_handler")

    async def _merge(self, feeds: Sequence[Feed]) -> Namespace:
        listings = [feed.listing or feed for feed in feeds]
        identity = tuple(map(id, listings))
        if known := self._merged.get(identity):
            return known[0]
        stored = await self._recall_owners() if feeds else None
        namespace = merge(feeds, self._taken, self.reserved, self._owners, self._own_conflicts)
        # The listings are kept so that their ids are not used again.
        self._merged = {
            key: entry
            for key, entry in list(self._merged.items())[-MAX_AUDIENCES:]
            if key == tuple(id(feed.listing or feed) for feed in entry[0].feeds)
        } | {identity: (namespace, listings)}
        if self._is_trial:
            return namespace
        if feeds and self._owners != stored and not namespace.conflicts:
            with suppress(StoreError):  # The store logs its own failures.
                await self._records.put(Record(f"owners/{self.name}", encode(self._owners)))
        for conflict in (*namespace.conflicts, *namespace.withheld):
            if conflict not in self._reported:
                self._reported.add(conflict)
                effect = "is stopped" if conflict in namespace.conflicts else "withholds a new tool"
                log.warning("Gateway `%s` %s. %s", self.name, effect, conflict.message)
        return namespace

    async def _recall_owners(self) -> Owners | None:
        """Other workers, and earlier runs, may have seen lists that this one has not."""
        with suppress(StoreError):
            if data := await self._records.get(f"owners/{self.name}"):
                stored = msgspec.json.decode(data, type=Owners)
                if stored.configuration == self._owners.configuration:
                    self._owners.sources |= stored.sources
                    self._owners.names |= stored.names
                    return stored
        return None

    def _take_raw_names(self) -> Iterator[Conflict]:
        for tool in self.settings.parameters.tools:
            name = accepted_name(tool[tool["type"]]["name"])
            if name in self.reserved:
                yield reservation(name, RAW_TOOLS, "Rename the tool.")
            elif name in self._taken:
                yield collision(name, self._taken[name], RAW_TOOLS, "Rename the raw tool.")
            self._taken[name] = RAW_TOOLS

    def _configuration(self) -> str:
        """A digest of the settings that decide names."""
        naming = {"prefix", "rename", "include", "exclude"}
        sources = [(f.name, f.origin, f.settings.model_dump(include=naming)) for f in self.feeds]
        return sha256(encode([sources, sorted(self._taken), sorted(self.reserved)])).hexdigest()
