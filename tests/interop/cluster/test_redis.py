"""Nodes that share their rate limits."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from interop.cluster.servers import PASSWORD

from fakes.serving import wait_for


@pytest.fixture
def nodes(redis, start, provider):
    provider.otherwise = "Hello."
    keys = {name: {"key": name, "rate_limit": "5/hour"} for name in ("first", "second")}
    return [start(keys=keys, rate_limit_store=redis.url) for _ in range(2)]


def test_a_limit_is_exact_across_nodes(nodes):
    with ThreadPoolExecutor(20) as pool:
        replies = list(pool.map(lambda node: node.post("first"), nodes * 10))

    assert sorted(reply.status_code for reply in replies) == [200] * 5 + [429] * 15
    assert all(3500 < int(r.headers["retry-after"]) <= 3600 for r in replies if r.is_error)
    assert nodes[0].post("second").is_success


def test_each_node_keeps_the_limit_while_redis_is_frozen(nodes, redis, caplog):
    assert all(nodes[0].post("first").is_success for _ in range(3))

    with redis.frozen():
        statuses = [nodes[0].post("first").status_code for _ in range(4)]

    assert statuses == [200, 200, 429, 429]
    assert "Redis failed (no answer)" in caplog.text


def test_sharing_resumes_when_redis_is_back(nodes, redis, caplog):
    redis.stop()
    assert [nodes[0].post("first").status_code for _ in range(6)] == [200] * 5 + [429]
    assert "Redis failed" in caplog.text and PASSWORD not in caplog.text

    redis.start()
    wait_for(lambda: nodes[0].post("first").is_success)  # The new server has counted nothing.

    assert all(nodes[1].post("second").is_success for _ in range(5))
    assert nodes[0].post("second").status_code == 429
