"""The embedded store, which the workers of one host share."""

import os
import sqlite3
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Dialect
from sqlalchemy.dialects.sqlite import dialect

from connectors.json import dumps
from proxy.store.backend import PATIENCE

_SETTINGS = """
    -- A commit outlives the process at once, and a power cut from the next checkpoint on.
    PRAGMA synchronous = NORMAL;
    PRAGMA wal_autocheckpoint = 4000;
    PRAGMA journal_size_limit = 33554432;
    PRAGMA secure_delete = ON;
"""


class SQLite:
    readers = 2
    begin = "BEGIN IMMEDIATE"
    begin_alone: tuple[str, ...] = ("PRAGMA busy_timeout = 60000", begin)
    find_table = "SELECT 1 FROM sqlite_master WHERE name = ?"
    scrub: str | None = "PRAGMA wal_checkpoint(TRUNCATE)"

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self.dialect: Dialect = dialect()
        self._path = path

    def connect(self) -> sqlite3.Connection:
        if not self._path.exists():
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(0o600)
        connection = sqlite3.connect(
            self._path, timeout=PATIENCE, isolation_level=None, cached_statements=256
        )
        try:
            _use_write_ahead_log(connection)
            connection.executescript(_SETTINGS)
            self._keep_private()
        except Exception:
            connection.close()
            raise
        return connection

    def listed(self, values: Collection[str]) -> str:
        return dumps(list(values))

    def remedy(self, error: Exception) -> str | None:
        if not isinstance(error, sqlite3.OperationalError | OSError):
            return None
        if _is_locked(error):
            return "Stop the other program that is writing to it."
        return "Check that its disk has room, and that this user may write to it and its folder."

    def is_lost(self, connection: sqlite3.Connection) -> bool:
        return False

    def _keep_private(self) -> None:
        """For a database that was copied into place. SQLite gives new logs the database's mode."""
        for path in (self.name, f"{self.name}-wal", f"{self.name}-shm"):
            with suppress(FileNotFoundError):
                if os.stat(path).st_mode & 0o077:
                    os.chmod(path, 0o600)


def _is_locked(error: Exception) -> bool:
    return "BUSY" in getattr(error, "sqlite_errorname", "")


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """SQLite does not wait for this one lock, which processes that start together all want."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not _is_locked(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
