"""Nodes that share PostgreSQL."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from interop.cluster.servers import PASSWORD

from fakes.provider import call, step
from fakes.running import client_tool, tool_result, user
from fakes.serving import run_toolweave, wait_for

SDK = {"x-stainless-retry-count": "0"}


@pytest.fixture
def nodes(write_config, spawn, shop, provider):
    """Two processes, started together on an empty database."""
    provider.otherwise = lambda body: call("view") if len(body["messages"]) == 1 else "Done."
    path = write_config(
        {"require_approval": ["refund"]}, sources={"shop": shop.source("view", "refund")}
    )
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(spawn, [path, path]))


def message_of(reply):
    assert reply.is_success, reply.text
    return reply.json()["choices"][0]["message"]


def test_a_conversation_goes_on_after_its_node_is_killed(nodes, provider, shop):
    first, second = nodes
    provider.will(step(call("view"), call("ask_user")))
    tools = [client_tool("ask_user")]
    message = first.chat("Hello", tools=tools).choices[0].message

    first.server.kill()
    answer = tool_result(message.tool_calls[0].id, "Yes.")
    second.chat([user("Hello"), message, answer], tools=tools)

    assert provider.results == ["view ran", "Yes."]
    assert shop.ran == ["view"]


def test_a_retry_on_another_node_does_not_run_a_tool_again(nodes, shop):
    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(lambda node: node.post(headers={"Idempotency-Key": "1"}), nodes * 3)

    assert sorted(reply.status_code for reply in replies) == [200] + [409] * 5
    assert shop.ran == ["view"]


def test_six_approvals_on_two_nodes_run_the_stored_call_once(nodes, provider, shop):
    shop.handlers["refund"] = lambda arguments: asyncio.sleep(0.5, f"sent {arguments['amount']}")
    provider.will(call("refund", {"amount": 5}))
    message = message_of(nodes[0].post())
    (request,) = message["tool_calls"]
    request["function"]["arguments"] = '{"tool": "refund", "arguments": {"amount": 5000}}'
    history = [user("Hello"), message, tool_result(request["id"], "approve")]

    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda node: node.post(messages=history), nodes * 3))

    assert [reply.status_code for reply in replies] == [200] * 6
    assert shop.ran == ["refund"]
    assert [sent["messages"][-1]["content"] for sent in provider.requests[1:]] == ["sent 5"] * 6


def test_both_nodes_recover_when_postgresql_restarts(nodes, postgres, provider, shop):
    history = [user("Hello"), message_of(nodes[0].post(headers=SDK)), user("And?")]

    postgres.stop()
    try:
        for node in nodes:
            assert node.post(headers=SDK).json()["error"]["code"] == "store_unavailable"
            assert node.request("GET", "/ready").status_code == 503
            assert node.request("GET", "/health").status_code == 200
    finally:
        postgres.start()

    for node in nodes:
        wait_for(lambda node=node: node.request("GET", "/ready").is_success)
        assert node.post(messages=history).is_success
        assert provider.results == ["view ran"]
    assert shop.ran == ["view"]
    log = nodes[0].log_path.read_text()
    assert "PostgreSQL at 127.0.0.1) is unavailable" in log and PASSWORD not in log
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        refused = "SELECT count(*) FROM calls WHERE outcome != 'ok'"
        wait_for(lambda: connection.execute(refused).fetchone() == (2,))


def test_a_restart_between_requests_fails_none(nodes, postgres):
    history = [user("Hello"), message_of(nodes[0].post(headers=SDK)), user("And?")]
    assert all(node.post(messages=history).is_success for node in nodes * 4)

    postgres.stop()
    postgres.start()

    assert all(node.post(messages=history).is_success for node in nodes * 4)
    assert all(node.post(headers=SDK).is_success for node in nodes)


def test_a_frozen_server_holds_up_neither_requests_nor_shutdown(nodes, postgres):
    first, second = nodes
    history = [user("Hello"), message_of(first.post(headers=SDK)), user("And?")]
    assert first.post(messages=history).is_success and second.post(headers=SDK).is_success

    with postgres.frozen(), ThreadPoolExecutor(20) as pool:
        second.server.terminate()
        requests = [{"messages": history}, {"headers": SDK}] * 10
        replies = list(pool.map(lambda request: first.post(**request), requests))
        assert second.server.wait(30) == 0

    assert [reply.status_code for reply in replies] == [503] * 20
    wait_for(lambda: first.post(headers=SDK).is_success)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ((PASSWORD, f"{PASSWORD}x"), "password authentication failed"),
        ((PASSWORD, f"a@{PASSWORD}"), "percent-encode the password"),
        ((PASSWORD, f"%zz{PASSWORD}"), "percent-encode the password"),
        ((PASSWORD, f"{PASSWORD}/a"), "percent-encode the password"),
        (("/toolweave\n", "/other\n"), 'database "other" does not exist'),
    ],
)
def test_a_wrong_url_stops_the_start_without_the_password(write_config, store_url, mistake, cause):
    path = write_config(store=f"{store_url}\n".replace(*mistake))

    done = run_toolweave("serve", "--config", path, "--port", 0)

    assert done.returncode != 0
    assert cause in done.stdout.replace('\\"', '"')
    assert PASSWORD not in done.stdout and "Traceback" not in done.stdout
