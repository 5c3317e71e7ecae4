"""Reading, saving and deleting sources, gateways and keys."""

import asyncio
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from connectors.json import Json
from connectors.settings import Settings
from proxy.api.admin.editing import Edit, Editor, Review
from proxy.api.admin.operation import Reply, Rows, Shape
from proxy.api.admin.redaction import MASK, redacted, restored
from proxy.api.admin.status import Inspection
from proxy.api.endpoint import openai_error
from proxy.api.exchange import Exchange
from proxy.config.entries import Entry, Kind, Ref, read_entry
from proxy.config.errors import suggestion
from proxy.config.schema import KeySettings, new_key
from proxy.core.errors import ProxyError, invalid
from proxy.core.storage import StoreError

_CHECK_SECONDS = 5
_CATCH_UP_SECONDS = 2


class Reading(Shape):
    probe: bool = False
    """Ask the sources concerned for their tools now, instead of showing their last answer."""


class Writing(Shape):
    dry_run: bool = False
    """Answer as the change would, and change nothing."""


class Deletion(Shape):
    name: str
    deleted: bool


@dataclass(frozen=True, slots=True)
class Collection:
    kind: Kind
    editor: Editor

    async def list(self, exchange: Exchange, query: Reading) -> Rows[Json]:
        """List them, those of the file first."""
        await self._refresh(None, query)
        inspection = self._inspect(with_tools=False)
        refs = [Ref(self.kind, name) for name in self._names()]
        return Rows(data=[await _view(inspection, ref) for ref in refs])

    async def get(self, exchange: Exchange, query: Reading) -> Json:
        """Show one, with its secrets as `***`."""
        ref = Ref(self.kind, exchange.path_param("name"))
        await self._refresh(ref, query)
        if ref.name not in self._names():
            raise self._unknown(ref)
        return _tagged(exchange, await _view(self._inspect(with_tools=True), ref))

    async def put(self, exchange: Exchange, query: Writing) -> Reply:
        """Create or replace one. A `***` keeps the stored secret."""
        ref, body = Ref(self.kind, exchange.path_param("name")), await exchange.json()
        # A reply can be edited and sent back: its `etag` guards it, unless it is a copy of another.
        body.pop("status", None)
        name, etag = body.pop("name", ref.name), body.pop("etag", None)
        if not isinstance(etag, str | None):
            raise invalid("etag", "etag: expected the text that `GET` gave")
        live = self.editor.live
        await live.catch_up()
        if ref.find(live.composition.file):
            raise _read_only(ref)
        entry = live.composition.entries.get(ref)
        _check_preconditions(exchange, ref, entry, etag if name == ref.name else None)
        before = entry.settings if entry else None
        secret = new_key() if ref.kind == "keys" and not _names_a_key(body) else None
        settings = _read(ref, body | {"key": secret} if secret else body, before)

        with ExitStack() as trials:
            review = await self._run(Edit(ref, settings, entry), exchange, query, trials)
            view = await _view(Inspection(review.composition, review.deployment, True), ref)
        if review.objection or query.dry_run:
            view["etag"] = entry and _etag(entry)
        elif secret:
            view["key"] = secret
        if error := review.objection:
            exchange.log["error"] = error.code
            return Reply(openai_error(error) | {"preview": view}, error.status)
        return Reply(_tagged(exchange, view), 200 if entry or query.dry_run else 201)

    async def delete(self, exchange: Exchange, query: Writing) -> Deletion:
        """Delete one that nothing names."""
        ref, live = Ref(self.kind, exchange.path_param("name")), self.editor.live
        await live.catch_up()
        entry = live.composition.entries.get(ref)
        if entry is None:
            raise _read_only(ref) if ref.find(live.composition.file) else self._unknown(ref)
        _check_preconditions(exchange, ref, entry, None)
        with ExitStack() as trials:
            review = await self._run(Edit(ref, None, entry), exchange, query, trials)
        if review.objection:
            raise review.objection
        return Deletion(name=ref.name, deleted=not query.dry_run)

    async def _run(
        self, edit: Edit, exchange: Exchange, query: Writing, trials: ExitStack
    ) -> Review:
        review = await self.editor.review(edit, trials)
        if query.dry_run:
            return review
        return await self.editor.commit(edit, review, trials, exchange.key.name)

    async def _refresh(self, ref: Ref | None, query: Reading) -> None:
        live = self.editor.live
        # Another worker may just have taken a change. If the store is down, this one still answers.
        with suppress(StoreError, TimeoutError):
            await asyncio.wait_for(live.catch_up(), _CATCH_UP_SECONDS)
        if query.probe and self.kind != "keys":
            deployment = live.runtime.deployment
            feeds = [*deployment.feeds.values()]
            if ref and self.kind == "sources":
                feeds = [feed for feed in feeds if feed.name == ref.name]
            elif ref:
                feeds = [*getattr(deployment.gateways.get(ref.name), "feeds", ())]
            await asyncio.gather(*(feed.is_up(_CHECK_SECONDS) for feed in feeds))

    def _inspect(self, *, with_tools: bool) -> Inspection:
        live = self.editor.live
        return Inspection(live.composition, live.runtime.deployment, with_tools)

    def _names(self) -> Iterable[str]:
        composition = self.editor.live.composition
        stored = (ref.name for ref in composition.entries if ref.kind == self.kind)
        return dict.fromkeys([*getattr(composition.config, self.kind), *stored])

    def _unknown(self, ref: Ref) -> ProxyError:
        ref = ref._replace(name=ref.name[:100])
        message = f"There is no {ref}. {suggestion(ref.name, self._names())}"
        return ProxyError(404, "not_found", message, param="name")


async def _view(inspection: Inspection, ref: Ref) -> Json:
    composition = inspection.composition
    entry = composition.entries.get(ref)
    settings = ref.find(composition.file) or (entry.settings if entry else None)
    shown = redacted(settings) if settings else {}
    status = await inspection.status(ref)
    return {"name": ref.name, **shown, "etag": entry and _etag(entry), "status": status}


def _read(ref: Ref, body: Json, before: Settings | None) -> Settings:
    if ref.kind != "keys":
        return read_entry(ref, restored(read_entry(ref, body), before))
    if body.get("key") == MASK:
        if not isinstance(before, KeySettings):
            raise invalid("key", "key: has no stored value to keep; leave it out to get a new one")
        body = body | {"key": None, "key_hash": before.digest}
    return read_entry(ref, body)


def _names_a_key(body: Json) -> bool:
    return any(body.get(field) is not None for field in ("key", "key_hash", "keyHash"))


def _etag(entry: Entry) -> str:
    return str(entry.revision)


def _tagged(exchange: Exchange, view: Json) -> Json:
    if view["etag"]:
        exchange.add_header(b"etag", f'"{view["etag"]}"')
    return view


def _check_preconditions(
    exchange: Exchange, ref: Ref, entry: Entry | None, from_body: str | None
) -> None:
    def matches(header: str) -> bool:
        # A proxy that compresses replies marks their tags as weak.
        tags = {tag.strip().removeprefix("W/").strip('"') for tag in header.split(",")}
        return entry is not None and not tags.isdisjoint({"*", _etag(entry)})

    expected = exchange.headers.get("if-match", from_body)
    if expected is not None and not matches(expected):
        change = "changed" if entry else "deleted"
        message = f"The {ref} has been {change} since you read it. Read it, and edit it again."
        raise ProxyError(412, "edit_conflict", message, param="etag")
    if matches(exchange.headers.get("if-none-match", "")):
        message = f"There is already a {ref}. Choose another name, or edit that one."
        raise ProxyError(412, "already_exists", message, param="name")


def _read_only(ref: Ref) -> ProxyError:
    message = f"The {ref} comes from the configuration file. Edit it there; it reloads when saved."
    return ProxyError(409, "read_only", message, param="name")
