"""`previous_response_id`, item references, and the routes for stored responses."""

import time

import openai
import pytest

from fakes.faces import ResponsesClient
from fakes.provider import call, step
from fakes.running import user

SHOW = ResponsesClient.tool("show")


def test_a_previous_response_brings_back_its_steps_but_not_its_instructions(client, provider):
    provider.will(step(call("view"), call("show")), "Shown.", "Welcome.")

    first = client.create("Show it", instructions="Old.", tools=[SHOW])
    result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "ok"}
    second = client.create([result], previous_response_id=first.id, tools=[SHOW])
    third = client.create("Thanks", previous_response_id=second.id, instructions="New.")

    said = [message["content"] for message in provider.messages]
    assert said == ["New.", "Show it", None, "view ran", "ok", "Shown.", "Thanks"]
    assert third.conversation_token == first.conversation_token


def test_a_long_chain_and_its_branches_are_whole_and_take_little_room(proxy, provider, database):
    provider.otherwise = lambda body: f"re {body['messages'][-1]['content']}"
    client, ids = ResponsesClient(proxy), [None]
    for turn in range(40):
        ids.append(client.create(f"<{turn}>", previous_response_id=ids[-1]).id)

    for length in (40, 32, 31, 7, 1):
        client.create("branch", previous_response_id=ids[length])
        expected = [text for n in range(length) for text in (f"<{n}>", f"re <{n}>")]
        assert [message["content"] for message in provider.messages] == [*expected, "branch"]
    with database.begin() as connection:
        values = connection.exec_driver_sql("SELECT value FROM records").scalars().all()
    assert sum(b'"<0>"' in value for value in values) == 9  # 1, 2, 4… and three of the branches.


def test_a_chain_lives_while_it_is_used_and_no_longer(start, provider, monkeypatch):
    provider.otherwise = "Hi."
    client, real, ahead = ResponsesClient(start(conversation_ttl=1000)), time.time, 0
    monkeypatch.setattr(time, "time", lambda: real() + ahead)
    last = None
    for _ in range(7):
        last = client.create(previous_response_id=last).id
        ahead += 990

    client.create(previous_response_id=last, store=False)
    assert len(provider.messages) == 15
    ahead += 1300
    with pytest.raises(openai.BadRequestError, match=r"`previous_response_id`.*not stored"):
        client.create(previous_response_id=last)


def test_a_response_is_found_only_by_its_key_gateway_and_user(proxy, provider):
    provider.otherwise = "Hi."
    ours = ResponsesClient(proxy)
    stored, unstored = ours.create("secret", user="ann"), ours.create(user="ann", store=False)
    reference = [{"type": "item_reference", "id": stored.output[0].id}, user("More")]

    for client, name in [
        (ResponsesClient(proxy, key="second"), "ann"),
        (ResponsesClient(proxy, model="other"), "ann"),
        (ours, "bob"),
        (ours, None),
    ]:
        with pytest.raises(openai.BadRequestError, match=r"`previous_response_id`.*not stored"):
            client.create(previous_response_id=stored.id, user=name)
        with pytest.raises(openai.BadRequestError, match=r"`input\[0\].id`.*not stored"):
            client.create(reference, user=name)
    for id in (unstored.id, "resp_123"):
        with pytest.raises(openai.BadRequestError, match=r"`previous_response_id`.*not stored"):
            ours.create(previous_response_id=id, user="ann")
    with pytest.raises(openai.NotFoundError):
        ResponsesClient(proxy, key="second").sdk.responses.retrieve(stored.id)
    with pytest.raises(openai.NotFoundError):
        ours.sdk.responses.delete(stored.id, extra_headers={"X-Toolweave-User": "bob"})
    assert len(provider.requests) == 2


def test_a_stored_response_can_be_read_deleted_and_forgotten(proxy, provider):
    provider.otherwise = "Hi."
    client = ResponsesClient(proxy)
    first = client.create(metadata={"topic": "orders"})
    second, alone = client.create(previous_response_id=first.id), client.create()

    assert client.sdk.responses.retrieve(first.id) == first
    client.sdk.responses.delete(alone.id)
    proxy.request("DELETE", f"/v1/conversations/{first.conversation_token}", "unused")

    for response in (first, second, alone):
        with pytest.raises(openai.NotFoundError):
            client.sdk.responses.retrieve(response.id)


@pytest.mark.parametrize("thanks", ["Thanks", "Déjà vu — " * 5000], ids=["short", "long"])
def test_items_sent_by_reference_restore_their_turn(client, provider, thanks):
    provider.will(call("view"), "Shipped.", "Welcome.")
    references = [{"type": "item_reference", "id": item.id} for item in client.create().output]

    client.create([user("Hello"), *references, user(thanks)])

    said = [message["content"] for message in provider.messages]
    assert said == ["Hello", None, "view ran", "Shipped.", thanks]
    with pytest.raises(openai.BadRequestError, match="again"):
        client.create(references * 2)
