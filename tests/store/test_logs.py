import asyncio
import time

import pytest

from proxy.store import open_store
from proxy.store.audit import Call, CallCount, Change, Filter, Usage
from proxy.store.entries import Entry

pytestmark = pytest.mark.anyio

DAY = 86400


def call(time, **fields):
    return Call(time, "backend", "ada", "team", "shop", "buy", "ok", 0.5)._replace(**fields)


async def test_pages_give_each_call_once_and_the_newest_first(store):
    calls = [call(1000.1 + n // 3, tool=f"tool{n}") for n in range(200)]
    for each in calls:
        store.audit.add_call(each)

    page = await store.audit.calls(Filter(), 25)
    seen = page.rows
    while page.next:
        store.audit.add_call(call(5000))
        page = await store.audit.calls(Filter(), 25, page.next)
        seen += page.rows

    assert seen == calls[::-1]


@pytest.mark.parametrize("after", ["", "x", "1_x", "x_1", f"1_{2**70}"])
async def test_a_made_up_cursor_is_refused(store, after):
    with pytest.raises(ValueError):
        await store.audit.calls(Filter(), 10, after)


async def test_calls_are_filtered_and_counted(store):
    calls = [call(60), call(119.7), call(120, outcome="error"), call(130, user="bob"), call(180)]
    for each in calls:
        store.audit.add_call(each)
    only = Filter({"user": "ada", "source": "shop"}, since=60, until=180)

    assert (await store.audit.calls(only, 10)).rows == calls[2::-1]
    assert await store.audit.call_counts(only, 60) == [
        CallCount(60, "ok", 2, 1.0),
        CallCount(120, "error", 1, 0.5),
    ]


async def test_usage_adds_up_across_workers(store, other):
    for worker in (store, other, store):
        worker.audit.add_usage("backend", "team", 2**31, 5)
    other.audit.add_usage("website", "team", 1, 1)
    await other.sweep()

    assert await store.audit.usage(Filter(since=time.time() - 1)) == [
        Usage("backend", "team", 3, 3 * 2**31, 15),
        Usage("website", "team", 1, 1, 1),
    ]
    assert await store.audit.usage(Filter({"gateway": "other"})) == []


async def test_rows_last_for_the_days_that_are_set(store, monkeypatch):
    now, audit = time.time(), store.audit
    audit.add_call(call(now))
    audit.add_usage("backend", "team", 1, 1)
    await audit.add_change(Change(now, "ops", "erase", "users", ""))
    audit.days = 30

    async def counts():
        pages = await audit.calls(Filter(), 9), await audit.changes(Filter(), 9)
        totals = await audit.usage(Filter()), await audit.call_counts(Filter(), DAY)
        return {len(rows) for rows in (*(page.rows for page in pages), *totals)}

    monkeypatch.setattr(time, "time", lambda: now + 29.9 * DAY)
    await store.sweep()
    assert await counts() == {1}

    monkeypatch.setattr(time, "time", lambda: now + 30.1 * DAY)
    assert await counts() == {0}

    await store.sweep()
    audit.days = 60
    assert await counts() == {0}


async def test_closing_writes_what_is_queued(url, other):
    store = await open_store(url)
    store.audit.add_call(call(1))

    await store.aclose()

    assert (await other.audit.calls(Filter(), 9)).rows == [call(1)]


async def test_of_two_admins_who_saw_one_revision_only_one_writes(store, other):
    won = await asyncio.gather(
        store.entries.write("sources", "wiki", b"0", seen=0, by="ops0"),
        other.entries.write("sources", "wiki", b"1", seen=0, by="ops1"),
    )

    assert sorted(won) == [False, True]
    winner = won.index(True)
    assert await other.entries.load() == (1, [Entry("sources", "wiki", 1, b"%d" % winner)])

    assert await store.entries.write("sources", "wiki", None, seen=1, by="ops")
    assert await other.entries.revision() == 2
    assert await other.entries.load() == (2, [])
    changes = (await other.audit.changes(Filter(), 9)).rows
    assert [(c.key, c.action) for c in changes] == [("ops", "delete"), (f"ops{winner}", "put")]
