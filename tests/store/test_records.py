import asyncio
import random

import pytest

from proxy.core.storage import Record

pytestmark = pytest.mark.anyio


async def test_a_scan_gives_the_live_names_with_a_prefix_in_order(store):
    inside = ["a_/", "a_/\0", "a_/B", "a_/a", "a_/é", "a_/😀"]
    for name in [*reversed(inside), "a_", "ab/", "A_/a", "a_0"]:
        await store.records.put(Record(name, name.encode()))
    await store.records.put(Record("a_/expired", b"", -1))

    assert list((await store.records.scan("a_/")).items()) == [(n, n.encode()) for n in inside]


async def test_one_of_many_rivals_adds_a_record(store, other):
    await store.records.put(Record("claim", b"expired", -1))

    rivals = [each.records for each in (store, other)] * 5
    won = await asyncio.gather(
        *(records.add(Record("claim", bytes([n]), 60)) for n, records in enumerate(rivals))
    )

    assert won.count(True) == 1
    assert await store.records.get("claim") == bytes([won.index(True)])


async def test_a_discarded_record_goes_without_anyone_waiting(store, other):
    await store.records.put(Record("claim", b"started"))

    store.records.discard("claim")

    async with asyncio.timeout(30):
        while await other.records.get("claim"):
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("seed", range(3))
async def test_writes_take_effect_in_the_order_they_were_asked_for(store, seed):
    chance, expected, asked = random.Random(seed), {}, []

    async def write(kind, name, value):
        if kind == "put":
            expected[name] = value
            await store.records.put(Record(name, value))
        elif kind == "add":
            is_first = expected.setdefault(name, value) == value
            assert await store.records.add(Record(name, value)) == is_first
        else:
            expected.pop(name, None)
            if kind == "delete":
                await store.records.delete(name)
            else:
                store.records.discard(name)

    for n in range(600):
        (kind,) = chance.choices(["put", "add", "delete", "discard"], [10, 1, 3, 6])
        asked.append(asyncio.create_task(write(kind, f"r{chance.randrange(40)}", b"%d" % n)))
        if chance.random() < 0.1:
            await asyncio.sleep(chance.choice([0, 0.001]))
    await asyncio.gather(*asked)
    await store.sweep()

    assert await store.records.scan("r") == expected
