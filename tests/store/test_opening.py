import os
import subprocess
import sys
from contextlib import aclosing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import proxy
from proxy.core.storage import StoreError
from proxy.store import open_store
from proxy.store.tables import metadata

pytestmark = pytest.mark.anyio

# Opens the store when told to, and says whether that took Alembic.
STARTER = """
import asyncio, sys
from proxy.store import open_store

async def main():
    print(flush=True)
    input()
    store = await open_store(sys.argv[1])
    print(await store.entries.revision(), "alembic" in sys.modules)
    await store.aclose()

asyncio.run(main())
"""


def start_together(url, count):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command, folder = [sys.executable, "-c", STARTER, url], Path(proxy.__file__).parent.parent
    processes = [subprocess.Popen(command, cwd=folder, **options) for _ in range(count)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    return [process.communicate(timeout=120)[0].split() for process in processes]


@pytest.mark.parametrize("is_old", [False, True], ids=["new", "old"])
def test_processes_that_start_together_build_the_schema_once(url, database, is_old):
    if is_old:
        with database.begin() as connection:
            connection.exec_driver_sql("CREATE TABLE toolweave_version (version_num VARCHAR(32))")

    revisions, used_alembic = zip(*start_together(url, 2), strict=True)

    assert revisions == ("0", "0")
    assert ("True" in used_alembic) == is_old
    with database.begin() as connection:
        assert connection.exec_driver_sql("SELECT * FROM revision").all() == [(0,)]
        context = MigrationContext.configure(
            connection, opts={"version_table": "toolweave_version"}
        )
        assert compare_metadata(context, metadata) == []


async def test_a_store_from_a_newer_version_is_refused(store, url, database):
    with database.begin() as connection:
        connection.exec_driver_sql("UPDATE toolweave_version SET version_num = '9000'")

    with pytest.raises(StoreError, match=r"written by a newer Toolweave.*Upgrade"):
        await open_store(url)


@pytest.mark.parametrize("exists", [False, True])
async def test_only_the_owner_can_read_the_files(tmp_path, cleanup, exists):
    cleanup.callback(os.umask, os.umask(0))
    path = tmp_path / "a folder?" / "café 100%.db"
    if exists:
        path.parent.mkdir()
        path.touch(0o666)

    async with aclosing(await open_store(f"sqlite:///{path}")) as store:
        await store.ping()
        modes = {file.name: file.stat().st_mode & 0o777 for file in path.parent.iterdir()}

    assert modes == {path.name + ending: 0o600 for ending in ("", "-wal", "-shm")}


@pytest.mark.parametrize(
    ("name", "cause"),
    [("notes.txt", "not a database"), ("", "unable to open"), ("notes.txt/a.db", "File exists")],
)
async def test_a_path_that_cannot_be_a_store_is_named_and_left_alone(tmp_path, name, cause):
    notes = tmp_path / "notes.txt"
    notes.write_text("Milk and eggs.\n" * 100)
    notes.chmod(0o644)

    with pytest.raises(StoreError, match=cause) as refusal:
        await open_store(f"sqlite:///{tmp_path / name}")

    assert str(tmp_path) in str(refusal.value)
    assert notes.read_text() == "Milk and eggs.\n" * 100
    assert notes.stat().st_mode & 0o777 == 0o644
