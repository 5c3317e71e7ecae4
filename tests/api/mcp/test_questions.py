import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp_types import ElicitResult

from fakes.mcp_clients import User, over_http, post, text, until
from fakes.serving import wait_for
from fakes.workshop import HANDSHAKE, MODERN, workshop_child

pytestmark = pytest.mark.anyio

GUARDED = {"require_approval": ["refund", "cancel", "greet"]}
YES = {"approval": {"action": "accept"}}


def call(proxy, key=None, headers=None, path="/mcp/team", **params):
    params = {"name": "refund", "arguments": {"id": 1, "sum": 5}} | params
    return post(proxy, "tools/call", key, headers, path, **params).json()


def state_of(reply):
    return {"requestState": reply["result"]["requestState"]}


def said(reply):
    return reply["result"]["content"][0]["text"]


@pytest.mark.parametrize(("action", "answer"), [("accept", "Hello, Ann"), ("decline", "decline")])
async def test_a_sources_question_reaches_the_user(
    start, open_workshop, source_era, action, answer
):
    source = open_workshop(source_era, isolation="conversation").source
    user = User(action, **({"name": "Ann"} if action == "accept" else {}))

    async with over_http(start(sources={"w": source}), elicitation_callback=user) as client:
        assert text(await client.call_tool("greet")) == answer
    assert user.asked == ["Your name?"]


@pytest.mark.parametrize(("era", "user"), [(HANDSHAKE, User()), (MODERN, None)])
async def test_a_client_that_cannot_be_asked_is_told_so(start, open_workshop, shop, era, user):
    sources = {"w": open_workshop(HANDSHAKE).source, "orders": shop.source("refund")}
    proxy = start({"require_approval": ["refund"]}, sources=sources)

    async with over_http(proxy, era, elicitation_callback=user) as client:
        greeted, refunded = await client.call_tool("greet"), await client.call_tool("refund")

    assert greeted.is_error and "asked the user for input" in text(greeted)
    assert refunded.is_error and "needs the user's approval" in text(refunded)
    assert shop.ran == []


@pytest.mark.parametrize("action", ["accept", "decline", "cancel"])
async def test_a_guarded_call_runs_only_if_the_user_accepts(start, shop, action):
    proxy, user = start(GUARDED, sources={"orders": shop.source("refund")}), User(action)

    async with over_http(proxy, elicitation_callback=user) as client:
        result = await client.call_tool("refund", {"id": 7})

    assert user.asked == ['Run `refund` with these arguments?\n{"id":7}']
    assert shop.ran == ["refund"] * (action == "accept")
    assert ("declined" in text(result)) is result.is_error is (action != "accept")


async def test_an_approved_call_may_ask_its_own_question(start, open_workshop, source_era):
    proxy, user = start(GUARDED, sources={"w": open_workshop(source_era).source}), User(name="Ann")

    async with over_http(proxy, elicitation_callback=user) as client:
        assert text(await client.call_tool("greet")) == "Hello, Ann"
    assert user.asked == ["Run `greet` with these arguments?\n{}", "Your name?"]


def test_nobody_is_asked_about_a_call_with_bad_arguments(start, shop):
    source = shop.source("refund", schema={"type": "object", "required": ["reason"]})

    assert "Fix its arguments" in said(call(start(GUARDED, sources={"orders": source})))


def test_an_approval_holds_only_for_its_call_and_caller(start, shop):
    gateway = {"sources": ["*"], **GUARDED}
    proxy = start(
        sources={"orders": shop.source("refund", "cancel")},
        gateways={"team": gateway, "other": gateway},
        keys={"a": {"key": "a"}, "b": {"key": "b"}},
    )
    approved = {"key": "a", "inputResponses": YES} | state_of(call(proxy, "a"))

    for change in [
        {"requestState": "made up"},
        {"arguments": {"id": 1, "sum": 500}},
        {"name": "cancel"},
        {"key": "b"},
        {"headers": {"X-Toolweave-User": "bob"}},
        {"path": "/mcp/other"},
    ]:
        assert call(proxy, **approved | change)["error"]["code"] == -32602, change
    assert call(proxy, "a", inputResponses=YES)["result"]["resultType"] == "input_required"
    assert shop.ran == []
    assert said(call(proxy, **approved, arguments={"sum": 5, "id": 1})) == "refund ran"


def test_an_approval_runs_once_however_often_and_wherever_it_is_sent(start, shop):
    release = threading.Event()

    async def slowly(_):
        await asyncio.to_thread(release.wait, 30)
        return f"refund {len(shop.ran)}"

    shop.handlers["refund"] = slowly
    nodes = [start(GUARDED, sources={"orders": shop.source("refund")}) for _ in range(2)]
    approved = {"inputResponses": YES} | state_of(call(nodes[0]))

    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(lambda node: call(node, **approved), nodes * 3)
        threading.Timer(0.3, release.set).start()

    assert {said(reply) for reply in (*replies, call(nodes[1], **approved))} == {"refund 1"}
    assert shop.ran == ["refund"]


@pytest.mark.parametrize(
    "answers", [{"approval": {"action": "decline"}}, {"other": YES["approval"]}]
)
def test_a_declined_call_stays_declined(start, shop, answers):
    proxy = start(GUARDED, sources={"orders": shop.source("refund")})
    state = state_of(call(proxy))

    assert "declined" in said(call(proxy, inputResponses=answers, **state))
    assert "declined" in said(call(proxy, inputResponses=YES, **state))
    assert shop.ran == []


def test_a_refusal_counts_after_the_rule_is_lifted(start, shop):
    sources = {"orders": shop.source("refund")}
    state, no = state_of(call(start(GUARDED, sources=sources))), {"approval": {"action": "decline"}}

    assert "declined" in said(call(start(sources=sources), inputResponses=no, **state))
    assert shop.ran == []


def test_an_approval_expires(start, shop):
    proxy = start(GUARDED, sources={"orders": shop.source("refund")}, conversation_ttl=0.05)
    state = state_of(call(proxy))
    time.sleep(0.1)

    assert "expired" in call(proxy, inputResponses=YES, **state)["error"]["message"]
    assert shop.ran == []


def test_access_is_checked_again_on_approval(start, shop):
    def node(**rights):
        keys = {"a": {"key": "a", **rights}}
        return start(GUARDED, sources={"orders": shop.source("refund")}, keys=keys)

    state = state_of(call(node(), "a"))

    reply = call(node(deny_tools=["refund"]), "a", inputResponses=YES, **state)

    assert "no tool named" in reply["error"]["message"]
    assert shop.ran == []


def test_an_answer_finds_the_child_that_asked_on_another_node(start, source_era):
    asking, answering = (start(sources={"w": workshop_child(source_era)}) for _ in range(2))
    for node in (asking, answering):
        wait_for(lambda node=node: post(node, "tools/list").json()["result"]["tools"], 60)
    greet = {"name": "greet", "arguments": {}}
    asked = call(asking, **greet)
    answer = {"action": "accept", "content": {"name": "Ann"}}
    answers = dict.fromkeys(asked["result"]["inputRequests"], answer)

    assert said(call(answering, **greet, inputResponses=answers, **state_of(asked))) == "Hello, Ann"


def test_any_node_takes_the_answer_when_the_one_that_asked_is_gone(
    start, open_workshop, monkeypatch
):
    monkeypatch.setattr("proxy.api.mcp.handover.PICK_UP_SECONDS", 0.1)
    sources, greet = {"w": open_workshop().source}, {"name": "greet", "arguments": {}}
    asking = start(sources=sources)
    state = state_of(call(asking, **greet))
    asking.server.stop()
    answers = {"who": {"action": "accept", "content": {"name": "Ann"}}}

    reply = call(start(sources=sources), **greet, inputResponses=answers, **state)

    assert said(reply) == "Hello, Ann"


async def test_an_approved_call_that_was_cut_off_is_not_repeated(start, open_workshop, monkeypatch):
    monkeypatch.setattr("proxy.core.once.LEASE_SECONDS", 0.3)
    workshop = open_workshop()
    proxy = start({"require_approval": ["wait"]}, sources={"w": workshop.source})
    wait = {"name": "wait", "arguments": {"seconds": 600}}
    state = state_of(call(proxy, **wait))

    async with over_http(proxy, elicitation_callback=User()) as client:
        answers = {"approval": ElicitResult(action="accept")}
        first = asyncio.create_task(
            client.call_tool(**wait, input_responses=answers, request_state=state["requestState"])
        )
        await until(lambda: workshop.events == ["started"])
        first.cancel()
        await until(lambda: workshop.events == ["started", "cancelled"])

    assert "unknown" in call(proxy, **wait, inputResponses=YES, **state)["error"]["message"]
    assert workshop.events == ["started", "cancelled"]


def test_questions_and_approvals_work_with_two_workers(write_config, spawn, open_workshop, shop):
    sources = {"w": open_workshop(HANDSHAKE, required=True).source, "orders": shop.source("refund")}
    proxy = spawn(write_config(GUARDED, sources=sources), "--workers", 2)

    def send(**params):
        """Each request takes a new connection, and so either worker, which may be starting."""
        return wait_for(
            lambda: "source_unavailable" not in str(got := call(proxy, **params)) and got, 60
        )

    def converse(name):
        reply, answer = send(name=name), {"action": "accept", "content": {"name": "Ann"}}
        while questions := reply["result"].get("inputRequests"):
            answers = dict.fromkeys(questions, answer)
            reply = send(name=name, inputResponses=answers, **state_of(reply))
        return said(reply)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(converse, ["greet", "refund"] * 8)) == ["Hello, Ann", "refund ran"] * 8
    assert len(shop.ran) == 8
