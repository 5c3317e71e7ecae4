import asyncio
import os
import time
from dataclasses import replace

import pytest

from proxy.core.storage import Record, Scope, StoredTurn, StoreError
from proxy.store.audit import Call, Filter

pytestmark = pytest.mark.anyio

ADA = Scope("backend", "team", "ada")
HOUR = 3600


def turn(id, scope=ADA, conversation="talk"):
    return StoredTurn(id, scope, conversation, time.time_ns(), f"mark-{id}", f"trail-{id}", b"\0{}")


async def test_a_turn_is_found_by_its_id_its_trail_or_its_mark(store, other):
    first, second, third, fourth = map(turn, "abcd")
    await asyncio.gather(*(store.turns.save(t, HOUR) for t in (first, second, third, fourth)))

    found = await other.turns.find(
        ADA, ids=["a", "b"], trails=["trail-b"], conversation="talk", marks=["mark-c"]
    )

    assert found == [first, second, third]
    assert await other.turns.find(ADA, trails=["trail-d"]) == [fourth]
    assert await other.turns.find(ADA, conversation="another", marks=["mark-a"]) == []


@pytest.mark.parametrize("change", [{"key": "x"}, {"gateway": "x"}, {"user": "x"}, {"user": ""}])
async def test_nothing_is_found_from_another_scope(store, change):
    await store.turns.save(turn("a"), HOUR)

    clues = {"ids": ["a"], "trails": ["trail-a"], "conversation": "talk", "marks": ["mark-a"]}
    assert await store.turns.find(replace(ADA, **change), **clues) == []


async def test_every_name_is_kept_whole_and_apart(store):
    long = os.urandom(20_000).hex()
    names = ["a", "a\0", "a\0b", "a\1\1b", "a\1\2", "A", "a ", "'; --", "%s ?", "é😀", "\\0", "{a}"]
    users = [*names, long, long + "!"]
    turns = [turn(str(n), replace(ADA, user=user), user[:128]) for n, user in enumerate(users)]
    await asyncio.gather(*(store.turns.save(each, HOUR) for each in turns))

    for each in turns:
        assert await store.turns.find(each.scope, ids=[t.id for t in turns]) == [each]
    for each in turns:
        assert (await store.turns.forget("backend", each.conversation, each.scope.user)) == 1


async def test_a_history_may_name_more_turns_than_a_statement_has_parameters(store):
    await store.turns.save(kept := turn("7"), HOUR)
    ids = [str(n) for n in range(100_000)]

    store.turns.touch(ids, HOUR)

    assert await store.turns.find(ADA, ids=ids, trails=ids) == [kept]


async def test_one_bad_write_fails_alone(store):
    turns = [turn(str(n)) for n in range(150)]
    turns[70] = replace(turns[70], conversation="half of \ud83d")

    outcomes = await asyncio.gather(
        *(store.turns.save(each, HOUR) for each in turns), return_exceptions=True
    )

    assert isinstance(outcomes.pop(70), StoreError)
    assert outcomes == [None] * 149
    assert len(await store.turns.find(ADA, ids=[each.id for each in turns])) == 149


async def test_a_turn_lives_for_its_ttl_after_its_last_use(store, monkeypatch):
    used, unused = turn("used"), turn("unused")
    await asyncio.gather(store.turns.save(used, HOUR), store.turns.save(unused, HOUR))
    began = time.time()

    monkeypatch.setattr(time, "time", lambda: began + 0.9 * HOUR)
    store.turns.touch(["used"], HOUR)
    await store.sweep()
    monkeypatch.setattr(time, "time", lambda: began + 1.89 * HOUR)
    assert await store.turns.find(ADA, ids=["used", "unused"]) == [used]

    monkeypatch.setattr(time, "time", lambda: began + 1.92 * HOUR)
    assert await store.turns.find(ADA, ids=["used"]) == []


async def test_a_sweep_deletes_what_has_expired_and_no_more(store):
    await asyncio.gather(*(store.turns.save(turn(str(n)), -1) for n in range(1200)))
    await store.turns.save(turn("live"), HOUR)
    for name, ttl in {"old": -1, "live": HOUR, "for ever": None}.items():
        await store.records.put(Record(name, b"", ttl, ADA))

    await store.sweep()

    assert await store.erase("ada") == {"turns": 1, "records": 2, "calls": 0}


async def test_forgetting_takes_one_keys_conversation_with_its_records(store):
    bob, stranger = replace(ADA, user="bob"), replace(ADA, key="other")
    for each in (turn("a"), turn("b", bob), turn("c", stranger), turn("d", ADA, "another")):
        await store.turns.save(each, HOUR)
        await store.records.put(Record(each.id, b"", HOUR, each.scope, each.conversation))

    assert await store.turns.forget("backend", "talk", "ada") == 1
    assert list(await store.records.scan("")) == ["b", "c", "d"]
    assert await store.turns.forget("backend", "talk", None) == 1
    assert list(await store.records.scan("")) == ["c", "d"]


async def test_erasing_a_user_takes_the_rows_that_are_still_queued_on_any_worker(store, other):
    for user in ("ada", "bob", ""):
        await store.turns.save(turn(user, replace(ADA, user=user)), HOUR)
        await store.records.put(Record(f"note/{user}", b"", None, replace(ADA, user=user)))
    for user in ("ada", "bob", ""):
        for worker in (store, other):
            worker.audit.add_call(Call(time.time(), "backend", user, "team", "s", "t", "ok", 1))

    assert await store.erase("ada") == {"turns": 1, "records": 1, "calls": 2}
    assert await store.erase("") == {"turns": 0, "records": 0, "calls": 0}

    assert {call.user for call in (await other.audit.calls(Filter(), 10)).rows} == {"bob", ""}
    assert list(await store.records.scan("note/")) == ["note/", "note/bob"]
