"""Carries entries to and from the store."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import cast

from connectors.json import decode
from connectors.settings import Settings
from proxy.config.entries import (
    Composition,
    Entry,
    Kind,
    Ref,
    as_stored,
    compose,
    overridden,
    read_entry,
)
from proxy.config.errors import ConfigError
from proxy.config.schema import Config
from proxy.core.storage import Record
from proxy.live.sealing import Seal, sqlite_file
from proxy.store import Store, open_store

_SUPERSEDED = "the file took it over for a time. Save it again to bring it back, or delete it."


class StoredEntries:
    def __init__(self, store: Store, config: Config) -> None:
        self._store = store
        self._seal = Seal(config)
        #: As of the last `load`.
        self.revision = -1
        self.entries: Mapping[Ref, Entry] = {}

    async def is_behind(self) -> bool:
        return await self._store.entries.revision() != self.revision

    async def load(self) -> None:
        revision, rows = await self._store.entries.load()
        superseded = await self._store.records.scan("superseded/")
        entries = {}
        for row in rows:
            ref = Ref(cast(Kind, row.kind), row.name)
            entry = self.entries.get(ref)
            if entry is None or entry.revision != row.revision or entry.settings is None:
                entry = await asyncio.to_thread(self._read, ref, row.revision, row.body)
            is_superseded = _superseded(entry) in superseded
            entries[ref] = replace(entry, obstacle=_SUPERSEDED) if is_superseded else entry
        self.revision, self.entries = revision, entries

    async def write(self, ref: Ref, settings: Settings | None, *, seen: int, by: str) -> bool:
        """None deletes. Nothing changes, and the answer is False, if `seen` is out of date."""
        body = None if settings is None else as_stored(settings)
        if body and ref.kind != "keys":  # A key is stored as its hash.
            body = await asyncio.to_thread(self._seal.close, body)
        return await self._store.entries.write(*ref, body, seen=seen, by=by)

    async def supersede_keys(self, file: Config) -> None:
        """Without this, revoking a key that has moved to the file would wake its stored twin."""
        taken = (self.entries[ref] for ref in overridden(file, self.entries) if ref.kind == "keys")
        if fresh := [entry for entry in taken if not entry.obstacle]:
            for entry in fresh:
                await self._store.records.put(Record(_superseded(entry), b""))
            await self.load()

    def _read(self, ref: Ref, revision: int, body: bytes) -> Entry:
        try:
            plain = body if ref.kind == "keys" else self._seal.open(body)
            return Entry(revision, read_entry(ref, decode(plain)))
        except (ConfigError, ValueError) as error:
            return Entry(revision, None, f"{error}.")


async def with_stored_entries(file: Config) -> Composition:
    """What a server would put in force now, for a command. No SQLite file is created."""
    database = sqlite_file(file)
    if database and not database.exists():
        return compose(file, {})
    async with aclosing(await open_store(file.store_url)) as store:
        stored = StoredEntries(store, file)
        await stored.load()
    return compose(file, stored.entries)


def _superseded(entry: Entry) -> str:
    return f"superseded/{entry.revision}"
