"""Stores other than an empty SQLite file."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.processes import BenchmarkError, free_port
from benchmarks.workloads import MODEL

# The past day's turns of the same key and gateway, ten to a conversation.
_FILL = """
    WITH RECURSIVE turn(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM turn WHERE n + 1 < :count)
    INSERT INTO turns (id, key, gateway, user, conversation, created, mark, expires, body)
    SELECT
        printf('%08x', unixepoch() - 80000 + n * 80000 / :count) || lower(hex(randomblob(11))),
        'benchmark', :gateway, '',
        printf('conv_%08x%024x', n / 10 * 2654435761 % 4294967296, n / 10),
        n, lower(hex(randomblob(16))), unixepoch() + 6400 + n * 80000 / :count, zeroblob(700)
    FROM turn
"""


def fill(database: Path, turns: int) -> None:
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -500000")
        connection.execute(_FILL, {"count": turns, "gateway": MODEL})


@contextmanager
def postgresql() -> Iterator[str]:
    """A new server with its default settings. Gives its URL."""
    debian = os.pathsep.join(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
    pg_ctl = shutil.which("pg_ctl") or shutil.which("pg_ctl", path=debian)
    if not pg_ctl:
        raise BenchmarkError("PostgreSQL is not installed: `pg_ctl` was not found.")
    user = "postgres" if os.getuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:

        def control(*words: str) -> None:
            command = [pg_ctl, "--pgdata", folder, "--silent", *words]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        port = free_port()
        control("init", "-o", "--auth=trust --username=benchmark --encoding=UTF8 --no-sync")
        control("start", "--log", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}")
        try:
            yield f"postgresql://benchmark@127.0.0.1:{port}/postgres"
        finally:
            control("stop", "--mode", "immediate")
