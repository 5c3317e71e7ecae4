"""Tries a change on a deployment that serves nobody, and then stores it."""

import asyncio
from collections.abc import Iterable
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, field

from connectors.settings import Settings
from proxy.config.entries import Composition, Entry, Ref, compose
from proxy.config.errors import ConfigError
from proxy.config.references import sources_of
from proxy.config.schema import Config
from proxy.core.deployment import Deployment
from proxy.core.errors import ProxyError, invalid
from proxy.core.feed import Feed
from proxy.core.request import check_fields
from proxy.core.storage import StoreError
from proxy.live import LiveConfiguration

PROBE_SECONDS = 20
_MAX_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Edit:
    ref: Ref
    #: None deletes.
    settings: Settings | None
    #: The stored entry that the admin means to replace, if any.
    replaces: Entry | None


@dataclass(frozen=True, slots=True)
class Review:
    """How things would stand after an edit."""

    composition: Composition
    deployment: Deployment
    #: The store's revision that this started from.
    revision: int
    #: Why the edit cannot be accepted, where it could be tried at all.
    objection: ProxyError | None


@dataclass(slots=True)
class Editor:
    live: LiveConfiguration
    _writing: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def review(self, edit: Edit, trials: ExitStack) -> Review:
        """The trial's sources stay connected until `trials` is closed."""
        live, ref = self.live, edit.ref
        before, revision, running = live.composition, live.revision, live.runtime.deployment
        if _revision(before.entries.get(ref)) != _revision(edit.replaces):
            message = f"Another admin changed {ref} at the same moment. Read it, and try again."
            raise ProxyError(409, "edit_conflict", message)
        entries = {other: entry for other, entry in before.entries.items() if other != ref}
        if edit.settings is not None:
            entries[ref] = Entry(revision + 1, edit.settings)
        after = compose(before.file, entries)
        _check_references(edit, before, after)
        if ref.kind == "keys":
            return Review(after, running, revision, None)
        trial = live.trial(after.config)
        trials.callback(live.runtime.retire, trial)
        return Review(after, trial, revision, await _objection(edit, running, trial))

    async def commit(self, edit: Edit, review: Review, trials: ExitStack, by: str) -> Review:
        """The edit is stored only on top of exactly what its last review saw."""
        live = self.live
        while not review.objection:
            # Rivals in this process take turns, but revoking a key never waits for a probe.
            async with nullcontext() if edit.ref.kind == "keys" else self._writing:
                same_file = review.composition.file is live.composition.file
                if review.revision != live.revision or not same_file:
                    review = await self.review(edit, trials)
                if review.objection or await self._write(edit, review.revision, by):
                    break
        return review

    async def _write(self, edit: Edit, seen: int, by: str) -> bool:
        try:
            written = await self.live.stored.write(edit.ref, edit.settings, seen=seen, by=by)
        except ConfigError as error:
            raise ProxyError(409, "secret_key_needed", f"{error}.") from None
        if written:
            with suppress(StoreError):  # It is stored, and a new key's secret must reach its admin.
                await self.live.catch_up()
        else:
            await self.live.catch_up()
            if self.live.revision == seen:
                raise ProxyError(409, "not_in_force", " ".join(self.live.notices()))
        return written


def _revision(entry: Entry | None) -> int | None:
    return entry.revision if entry else None


def _check_references(edit: Edit, before: Composition, after: Composition) -> None:
    ref = edit.ref
    if problems := after.broken.get(ref):
        raise ConfigError(problems)
    if edit.settings is not None and ref in after.inactive:
        raise invalid("key", f"key: {after.inactive[ref]}")
    harmed = [
        other
        for other, problems in after.broken.items()
        if len(problems) > len(before.broken.get(other, ()))
    ]
    if harmed and edit.settings is not None:
        raise invalid("key", f"key: is the same as that of {harmed[0]}; give each its own")
    if harmed:
        users = ", ".join(map(str, harmed))
        message = f"The {ref} is used by {users}. Take it out of there first."
        raise ProxyError(409, "in_use", message)
    if _has_admin(before.config) and not _has_admin(after.config):
        message = f"The {ref} is the last of type `admin`. Issue another first."
        raise ProxyError(409, "last_admin_key", message)


def _has_admin(config: Config) -> bool:
    return any(key.type == "admin" for key in config.keys.values())


async def _objection(edit: Edit, running: Deployment, trial: Deployment) -> ProxyError | None:
    ref, gateways = edit.ref, trial.config.gateways
    if ref.kind == "sources":
        if edit.settings is not None and (
            failure := await _probe(ref, trial.feeds[ref.name], running)
        ):
            return failure
        affected = [name for name, each in gateways.items() if sources_of(each, [ref.name])]
    elif edit.settings is not None:
        trial.gateways[ref.name].check_tool_handler()
        check_fields(trial.gateways[ref.name].defaults)
        affected = [ref.name]
    else:
        return None
    await _first_answers(feed for name in affected for feed in trial.gateways[name].feeds)
    conflicts = []
    for name in affected:
        # What stops a gateway already is no reason to refuse a change, which may be half the cure.
        before = running.gateways.get(name)
        known = (await before.namespace()).conflicts if before else ()
        found = (await trial.gateways[name].namespace()).conflicts
        conflicts += [(name, conflict) for conflict in found if conflict not in known]
    if not conflicts:
        return None
    shown = [f"In gateway `{name}`: {each.message}" for name, each in conflicts[:_MAX_SHOWN]]
    more = [f"There are {len(conflicts)} in all."] * (len(conflicts) > _MAX_SHOWN)
    param = "sources" if ref.kind == "gateways" else "prefix"
    return ProxyError(409, conflicts[0][1].code, " ".join(shown + more), param=param)


async def _probe(ref: Ref, feed: Feed, running: Deployment) -> ProxyError | None:
    await _first_answers([feed])
    # A source whose settings are unchanged is the running one, and its last answer may be old.
    is_running = feed is running.feeds.get(ref.name)
    is_up = await feed.is_up(PROBE_SECONDS) if is_running else feed.listing and not feed.error
    # With `forward_headers`, a source answers only callers who bring their own credentials.
    if is_up or getattr(feed.settings, "forward_headers", None):
        return None
    reason = feed.error or f"it did not answer within {PROBE_SECONDS} s"
    message = f"The {ref} could not list its tools: {reason}."
    param = "functions_url" if hasattr(feed.settings, "functions_url") else "url"
    return ProxyError(422, "source_unavailable", message, param=param)


async def _first_answers(feeds: Iterable[Feed]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(PROBE_SECONDS):
            for feed in feeds:
                await feed.tried.wait()
