"""The proxy, while its SQLite file is locked or its disk is full."""

import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from fakes.provider import call
from fakes.serving import wait_for

SQLITE = "sqlite:///toolweave.db"
SDK = {"x-stainless-retry-count": "0"}


@pytest.fixture(autouse=True)
def model_that_buys(provider):
    provider.otherwise = lambda body: "Done." if len(body["messages"]) > 1 else call("buy")


def test_a_locked_store_fails_requests_clearly_until_it_is_free(start, shop, tmp_path, caplog):
    proxy = start(sources={"shop": shop.source("buy")}, store=SQLITE)
    assert proxy.post(headers=SDK).is_success

    with closing(sqlite3.connect(tmp_path / "toolweave.db", isolation_level=None)) as rival:
        rival.execute("BEGIN IMMEDIATE")
        with ThreadPoolExecutor(9) as pool:
            ready = pool.submit(proxy.request, "GET", "/ready")
            replies = list(pool.map(lambda n: proxy.post(headers=SDK, user=str(n)), range(8)))
        rival.execute("ROLLBACK")

        assert [reply.status_code for reply in replies] == [503] * 8
        assert replies[0].json()["error"]["code"] == "store_unavailable"
        assert ready.result().status_code == 503
        assert "database is locked" in caplog.text
        assert shop.ran == ["buy"], "a call that cannot be recorded must not run"

        assert proxy.post(headers=SDK).is_success
        # The audit rows of the refused calls were held back, not lost.
        wait_for(lambda: rival.execute("SELECT count(*) FROM calls").fetchone() == (10,))


@pytest.mark.skipif(sys.platform != "linux", reason="limits the file size of a running process")
def test_a_full_disk_fails_requests_clearly_and_loses_nothing(write_config, spawn, provider, shop):
    proxy = spawn(write_config(sources={"shop": shop.source("buy")}, store=SQLITE))
    kept = proxy.chat("Buy it.").choices[0].message
    process = psutil.Process(proxy.server.pid)
    unlimited = process.rlimit(psutil.RLIMIT_FSIZE)
    shop.handlers["buy"] = lambda _: "receipt " * 6000

    process.rlimit(psutil.RLIMIT_FSIZE, (300_000, unlimited[1]))
    refusal = wait_for(lambda: (reply := proxy.post()).is_error and reply)

    assert refusal.status_code == 503
    assert refusal.headers["x-should-retry"] == "false"
    assert "Check that its disk has room" in proxy.log_path.read_text()

    process.rlimit(psutil.RLIMIT_FSIZE, unlimited)
    wait_for(lambda: proxy.post().is_success)
    proxy.chat([{"role": "user", "content": "Buy it."}, kept, {"role": "user", "content": "And?"}])
    assert provider.results == ["buy ran"]
