"""Keeps a runtime on the latest file, lock file and stored entries."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from proxy.config.entries import compose
from proxy.config.errors import ConfigError
from proxy.config.loading import load_config
from proxy.config.lock import Lock, lock_path, read_lock
from proxy.config.schema import Config
from proxy.core.deployment import Deployment
from proxy.core.storage import StoreError
from proxy.live.stored import StoredEntries
from proxy.runtime import Runtime

log = logging.getLogger("toolweave.config")

# Polling, unlike change events, also sees a swapped symlink, a network mount and another node.
POLL_SECONDS = 0.25

_READ_AT_START = ("store", "rate_limit_store", "secret_key")


class LiveConfiguration:
    def __init__(self, file: Config, runtime: Runtime) -> None:
        self.runtime = runtime
        self.stored = StoredEntries(runtime.store, file)
        self.composition = compose(file, {})
        #: The store's revision that `composition` holds.
        self.revision = -1
        #: Decided by `start`, so that removing the last key never opens a running proxy.
        self.keyless = False
        self._first = file
        self._lock = read_lock(file)
        self._refusals: dict[str, str] = {}
        self._files = [file.path, lock_path(file)] if file.path else [lock_path(file)]
        self._read_at = self._seen_at = list[object]()
        self._loading = asyncio.Lock()
        self._keys_compared_with: Config | None = None
        self._logged: list[str] = []

    async def start(self) -> None:
        # A restarted worker is handed the configuration of the first start.
        self._read_at = self._seen_at = _stamps(self._files)
        await self._reload_files()
        await self.catch_up()
        has_stored_keys = any(ref.kind == "keys" for ref in self.stored.entries)
        self.keyless = not (self._first.keys or self.composition.file.keys or has_stored_keys)

    async def catch_up(self) -> None:
        """Put in force every change that the store has accepted by now."""
        async with self._loading:
            if await self.stored.is_behind():
                await self.stored.load()
            # Only a file that was just read takes a key over. An older one may be outdated.
            if (file := self.composition.file) is not self._keys_compared_with:
                await self.stored.supersede_keys(file)
                self._keys_compared_with = file
            if self.composition.entries is not self.stored.entries:
                self._try("The stored entries", self.composition.file, self._lock)

    def trial(self, config: Config) -> Deployment:
        """A deployment that serves nobody and writes nothing. Pass it to `Runtime.retire`."""
        return self.runtime.build(config, self._lock, like=self.runtime.deployment, trial=True)

    def notices(self) -> list[str]:
        """Where what is in force differs from what was asked for."""
        file = self.composition.file
        stale = [f for f in _READ_AT_START if getattr(file, f) != getattr(self._first, f)]
        notices = [f"The change to `{field}` takes effect at the next start." for field in stale]
        if self.keyless and file.keys:
            notices.append("Toolweave started without keys, and asks for none until restarted.")
        return [*self._refusals.values(), *notices, *self.composition.notices()]

    async def watch_files(self) -> None:
        """A file is read once it has stood still for a poll, so never half written."""
        before, self._seen_at = self._seen_at, await asyncio.to_thread(_stamps, self._files)
        if self._seen_at == before != self._read_at:
            self._read_at = before
            await self._reload_files()

    async def _reload_files(self) -> None:
        file, lock = self.composition.file, self._lock
        # Apart, so that a broken lock file never holds up the revoking of a key.
        try:
            file = await asyncio.to_thread(_load_again, file)
            self._refusals.pop("The file", None)
        except ConfigError as error:
            self._refuse("The file", error)
        try:
            lock = await asyncio.to_thread(read_lock, file)
            self._refusals.pop("The lock file", None)
        except ConfigError as error:
            self._refuse("The lock file", error)
        is_new = _order(file) != _order(self.composition.file) or file != self.composition.file
        if (is_new or lock != self._lock) and self._try("The file", file, lock):
            log.info("Reloaded the configuration.")
        self._log_notices()

    def _try(self, what: str, file: Config, lock: Lock) -> bool:
        composition = compose(file, self.stored.entries)
        like = self.runtime.deployment if file is self.composition.file else None
        try:
            self.runtime.switch(self.runtime.build(composition.config, lock, like=like))
        except ConfigError as error:
            self._refuse(what, error)
            return False
        else:
            self.composition, self.revision, self._lock = composition, self.stored.revision, lock
            self._refusals.pop("The stored entries", None)
            return True
        finally:
            self._log_notices()

    def _refuse(self, what: str, error: ConfigError) -> None:
        self._refusals[what] = f"{what} could not be used, so the last good one stays. {error}"

    def _log_notices(self) -> None:
        before, self._logged = self._logged, self.notices()
        for notice in self._logged:
            if notice not in before:
                log.warning("%s", notice)


@asynccontextmanager
async def open_live(file: Config, runtime: Runtime) -> AsyncIterator[LiveConfiguration]:
    """The stored entries are in force on entry, and changes follow until the exit."""
    live = LiveConfiguration(file, runtime)
    await live.start()
    # Two tasks, so that a store that hangs does not hold up the file.
    tasks = [asyncio.create_task(_repeat(step)) for step in (live.watch_files, live.catch_up)]
    try:
        yield live
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def _repeat(step: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(POLL_SECONDS)
        try:
            with suppress(StoreError):  # The store logs its own failures.
                await step()
        except Exception:
            log.exception("The configuration could not be reloaded.")


def _load_again(before: Config) -> Config:
    if before.path is None:
        return before
    file = load_config(before.path)
    if before.model_fields_set and not file.model_fields_set:
        # As a shell's `>` leaves it while the command that fills it runs, or fails.
        raise ConfigError([("", "is empty")], str(before.path))
    return file


def _order(config: Config) -> list[str]:
    """Equal mappings can differ in order, and that of the sources is that of the tools."""
    return list(config.sources)


def _stamps(files: list[Path]) -> list[object]:
    stamps: list[object] = []
    for file in files:
        with suppress(OSError):
            stat = file.stat()
            stamps.append((file, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return stamps
