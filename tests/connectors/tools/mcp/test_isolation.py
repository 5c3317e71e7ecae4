"""What a server remembers for one caller stays with that caller."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from fakes.provider import call
from fakes.rogue import HANDSHAKE, tool
from fakes.serving import wait_for
from fakes.workshop import Workshop

A, B = "key-of-a-0123456789abcdef", "key-of-b-0123456789abcdef"
KEYS = {"a": {"key": A}, "b": {"key": B}}
FIRST = {"key": A, "user": "ada", "conversation_token": "one"}
OTHERS = {
    "key": FIRST | {"key": B},
    "user": FIRST | {"user": "bob"},
    "conversation": FIRST | {"conversation_token": "two"},
}


@pytest.mark.parametrize("kind", ["handshake", "sse", "modern-stdio"])
def test_keys_share_no_state_by_default(start, workshop, use, listed, kind):
    proxy = start(sources={"shop": workshop(kind)}, keys=KEYS)
    wait_for(lambda: listed(proxy, A))
    use(proxy, "keep", {"note": "mine"}, key=A)
    assert [use(proxy, "recite", key=key) for key in (B, A)] == ["nothing", "mine"]


@pytest.mark.parametrize(
    ("isolation", "sharing"),
    [
        ("shared", ["key", "user", "conversation"]),
        ("key", ["user", "conversation"]),
        ("user", ["conversation"]),
        ("conversation", []),
    ],
)
def test_isolation_says_who_shares(start, workshop, use, isolation, sharing):
    proxy = start(sources={"shop": workshop("handshake") | {"isolation": isolation}}, keys=KEYS)
    use(proxy, "keep", {"note": "mine"}, **FIRST)
    assert [n for n, other in OTHERS.items() if use(proxy, "recite", **other) == "mine"] == sharing
    assert use(proxy, "recite", **FIRST) == "mine"


def test_without_a_user_each_conversation_is_apart(start, workshop, use):
    proxy = start(sources={"shop": workshop("handshake") | {"isolation": "user"}})
    use(proxy, "keep", {"note": "mine"}, conversation_token="one")
    notes = [use(proxy, "recite", conversation_token=token) for token in ("two", "one")]
    assert notes == ["nothing", "mine"]


def test_tools_that_one_key_caused_are_not_listed_to_another(start, workshop, use, listed):
    source = workshop("handshake-stdio") | {"cache_duration": 0.1}
    proxy = start(sources={"shop": source}, keys=KEYS)
    wait_for(lambda: listed(proxy, A))
    use(proxy, "grow", {"name": "private_table"}, key=A)
    wait_for(lambda: "private_table" in listed(proxy, A))

    assert json.loads(use(proxy, "inspect", key=B))["pid"]
    assert "private_table" not in listed(proxy, B)
    assert use(proxy, "private_table", key=A) == "grown"


def test_a_server_without_sessions_is_greeted_once_for_everyone(start, rogue, use):
    server = rogue()
    proxy = start(sources={"odd": {"url": server.url, "isolation": "conversation"}})
    assert [use(proxy, "say") for _ in range(3)] == ["ok"] * 3
    assert (server.count("server/discover"), server.count("tools/list")) == (1, 1)


def test_an_old_server_without_sessions_is_shared_too(start, serve, use):
    shop = Workshop(HANDSHAKE, stateless=True)
    source = {"url": f"{serve(shop.app).url}/mcp", "isolation": "conversation"}
    proxy = start(sources={"shop": source})
    assert [use(proxy, "add", {"a": 1, "b": 1}) for _ in range(3)] == ["2"] * 3
    assert sum("mcp-protocol-version" not in headers for headers in shop.headers) == 1


def test_the_longest_unused_session_gives_way_at_the_cap(start, rogue, use):
    server = rogue(HANDSHAKE)
    source = {"url": server.url, "isolation": "conversation", "max_sessions": 2}
    proxy = start(sources={"odd": source})
    sessions = []
    for token in "abacab":
        assert use(proxy, "say", conversation_token=token) == "ok"
        calls = [headers for headers, m in server.received if m["method"] == "tools/call"]
        sessions.append(calls[-1]["Mcp-Session-Id"])

    assert [sessions.index(session) for session in sessions] == [0, 1, 0, 3, 0, 5]
    wait_for(lambda: len(server.sessions) == 2)


def test_a_busy_session_is_never_closed_for_another(start, rogue, use, provider):
    server = rogue(HANDSHAKE)
    source = {"url": server.url, "isolation": "conversation", "max_sessions": 1, "timeout": 2}
    proxy = start(sources={"odd": source})
    provider.will(call("hang"))
    provider.otherwise = "Done."
    with ThreadPoolExecutor() as pool:
        pool.submit(proxy.post)
        wait_for(lambda: server.hanging)
        result = use(proxy, "say")
    assert "`max_sessions`" in result and "did not run" in result


def test_idle_sessions_are_closed(start, rogue, use):
    server = rogue(HANDSHAKE)
    proxy = start(sources={"odd": {"url": server.url, "idle_timeout": 0.2}}, keys=KEYS)
    use(proxy, "say", key=A)
    use(proxy, "say", key=B)
    used = {
        headers["Mcp-Session-Id"] for headers, m in server.received if "name" in m.get("params", ())
    }
    wait_for(lambda: not server.sessions & used)
    assert use(proxy, "say", key=A) == "ok"


def test_a_spare_is_closed_while_an_owned_session_can_list(start, rogue, use, listed):
    server = rogue(HANDSHAKE)
    source = {"url": server.url, "idle_timeout": 2, "cache_duration": 0.1}
    proxy = start(sources={"odd": source})
    use(proxy, "say")
    server.pages = lambda _: {"tools": [tool("say")]}  # A spare confirms that this is for everyone.
    wait_for(lambda: use(proxy, "say") == "ok" and server.count("initialize") > 1)
    wait_for(lambda: use(proxy, "say") == "ok" and len(server.sessions) == 1)
    assert listed(proxy) == ["say"]
