"""Several admins, several workers, and requests in flight."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.responses import JSONResponse

from fakes.admin import ADMIN_KEY, KEYS, Admin
from fakes.provider import call
from fakes.running import user
from fakes.serving import wait_for


@pytest.fixture
def slow_list(serve, shop):
    """A `functions_url` that offers the tool in its query, once `release` is set."""

    async def app(scope, receive, send):
        served.waiting += 1
        await asyncio.to_thread(served.release.wait, 30)
        await JSONResponse(shop.source(scope["query_string"].decode()))(scope, receive, send)

    served = serve(app, lifespan="off")
    served.waiting, served.release = 0, threading.Event()
    yield served
    served.release.set()


def race(slow_list, *puts):
    """Every change is being probed before any is accepted."""
    with ThreadPoolExecutor(len(puts)) as pool:
        replies = [
            pool.submit(admin.send, "PUT", path, {"functions_url": f"{slow_list.url}/?{tool}"})
            for admin, path, tool in puts
        ]
        wait_for(lambda: slow_list.waiting == len(puts))
        slow_list.release.set()
    return sorted((reply.result() for reply in replies), key=lambda reply: reply.status_code)


def test_two_admins_at_once_cannot_make_a_collision(admin, rival, slow_list):
    won, lost = race(slow_list, (admin, "sources/one", "search"), (rival, "sources/two", "search"))

    assert (won.status_code, lost.json()["error"]["code"]) == (201, "tool_name_collision")
    assert admin.names("sources") == rival.names("sources") == [won.json()["name"]]


def test_two_plain_puts_at_once_never_both_succeed(admin, rival, slow_list):
    won, lost = race(slow_list, (admin, "sources/one", "mine"), (rival, "sources/one", "yours"))

    assert (won.status_code, lost.json()["error"]["code"]) == (201, "edit_conflict")
    assert admin.get("sources/one")["status"]["tools"] == won.json()["status"]["tools"]


def test_unrelated_changes_at_once_all_succeed(admin, rival, slow_list):
    puts = [((admin, rival)[n % 2], f"sources/s{n}", f"t{n}") for n in range(4)]

    assert [reply.status_code for reply in race(slow_list, *puts)] == [201] * 4
    wait_for(lambda: admin.tools() == rival.tools() == ["t0", "t1", "t2", "t3"])


def test_a_slow_probe_does_not_hold_up_a_revocation(admin, slow_list):
    key = admin.put("keys/app", {})["key"]
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(admin.put, "sources/slow", {"functions_url": f"{slow_list.url}/?look"})
        wait_for(lambda: slow_list.waiting)
        admin.delete("keys/app")
        assert not admin.knows(key) and not slow.done()
        slow_list.release.set()

    assert slow.result()["status"]["tool_count"] == 1


def test_an_edit_of_what_has_since_changed_is_refused(admin, rival):
    tag = admin.send("PUT", "gateways/support", {"instructions": "First."}).headers["etag"]
    mine = admin.get("gateways/support")
    rival.put("gateways/support", {"instructions": "Theirs."}, headers={"If-Match": f"W/{tag}"})

    admin.put("gateways/support", mine | {"max_steps": 3}, 412)
    admin.put("gateways/support", {}, 412, {"If-Match": tag})
    admin.put("gateways/support", {}, 412, {"If-None-Match": "*"})
    admin.delete("gateways/support", 412, {"If-Match": tag})

    assert admin.get("gateways/support")["instructions"] == "Theirs."
    admin.put("gateways/copy", mine, 201)
    admin.put("gateways/support", {"instructions": "Plain."}, 200)


def test_a_revoked_key_stops_on_every_worker(admin, rival):
    key = admin.put("keys/app", {})["key"]
    wait_for(lambda: rival.knows(key))

    admin.delete("keys/app")

    assert not admin.knows(key)
    wait_for(lambda: not rival.knows(key))


def test_a_call_in_flight_outlives_its_source(admin, shop, provider):
    release = threading.Event()
    shop.handlers["slow"] = lambda _: asyncio.to_thread(lambda: release.wait(30) and "Finished")
    admin.put("sources/shop", shop.source("slow"))
    provider.will(call("slow"), "Done.")
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(admin.proxy.post, ADMIN_KEY)
        wait_for(lambda: shop.calls)
        admin.delete("sources/shop")
        release.set()

    assert (reply.result().status_code, provider.results) == (200, ["Finished"])


def test_a_change_elsewhere_does_not_embed_a_gateways_tools_again(admin, shop, provider):
    def embed(body):
        embedded.extend(body["input"])
        rows = [{"index": n, "embedding": [1, 1]} for n in range(len(body["input"]))]
        return JSONResponse({"data": rows})

    def search():
        embedded.clear()
        steps = iter([call("search_tools", {"query": "look"}), "Done."])
        provider.otherwise = lambda body: embed(body) if "input" in body else next(steps)
        admin.proxy.chat(key=ADMIN_KEY, model="finder")
        return len(embedded)

    embedded = []
    settings = {"model": "@fake/small", "tool_search": True, "embedding_model": "@fake/vectors"}
    admin.put("sources/shop", shop.source("look", "buy"))
    admin.put("gateways/finder", settings | {"sources": ["shop"]})
    assert search() == 3

    admin.put("keys/app", {})
    admin.put("sources/desk", shop.source("ask"))
    assert search() == 1

    admin.put("sources/shop", shop.source("look", "buy", "pay"))
    assert search() == 4


def test_a_hundred_changes_under_load_fail_no_request(start, shop, provider):
    admin, done = Admin(start(keys=KEYS)), threading.Event()
    admin.put("sources/shop", shop.source("look"))
    provider.otherwise = lambda body: (
        body["messages"][-1]["content"] if len(body["messages"]) > 1 else call("look")
    )

    def load():
        answers = []
        with admin.proxy.openai(ADMIN_KEY) as client:
            while not done.is_set():
                reply = client.chat.completions.create(model="team", messages=[user("Hi")])
                answers.append(reply.choices[0].message.content)
        return answers

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(load) for _ in range(2)]
        try:
            wait_for(lambda: shop.calls)
            for n in range(25):
                admin.put("sources/shop", shop.source("look", timeout=60 + n))
                admin.put("sources/extra", shop.source(f"extra{n}"))
                admin.put("keys/app", {})
                admin.delete("sources/extra")
        finally:
            done.set()

    assert {answer for client in clients for answer in client.result()} == {"look ran"}
