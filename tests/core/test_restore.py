import json
import random

import pytest

from fakes.provider import call, failure, step
from fakes.running import client_tool, tool_result, user
from fakes.serving import wait_for

KEYS = {"a": {"key": "key-a"}, "b": {"key": "key-b"}}


def said(text):
    return {"role": "assistant", "content": text}


def message_of(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()["choices"][0]["message"]


def restored(reply):
    return int(reply.headers["Toolweave-Restored-Turns"])


@pytest.fixture
def proxy(start, provider, shop):
    shop.handlers["view"] = lambda arguments: f"order {arguments.get('id')}"
    provider.otherwise = "Fine."
    gateways = {name: {"model": "@fake/small", "sources": ["*"]} for name in ("team", "other")}
    return start(sources={"shop": shop.source("view")}, keys=KEYS, gateways=gateways)


def test_an_echoed_message_brings_back_its_steps_and_its_token(proxy, provider, stream):
    provider.will(step("Looking.", call("view", {"id": 7})), "Shipped.")
    first = proxy.chat(key="key-a", stream=stream)
    seen = provider.messages

    second = proxy.chat([user("Hello"), first.choices[0].message, user("And?")], key="key-a")

    assert provider.messages == [*seen, said("Shipped."), user("And?")]
    assert second.conversation_token == first.conversation_token
    assert first.choices[0].message.id == first.id


@pytest.mark.parametrize(
    "who",
    [
        {"conversation_token": "chat-1"},
        {"headers": {"X-Conversation-Token": "chat-1"}},
        {"user": "u1"},
        {"safety_identifier": "u1"},
        {"metadata": {"user_id": "u1"}},
        {"headers": {"X-Toolweave-User": "u1"}},
    ],
)
@pytest.mark.parametrize(
    "echo",
    [
        said("Looking. Shipped.\n"),
        said("Looking.\u00a0Shipped."),
        said([{"type": "text", "text": "Looking.\n\n"}, {"type": "text", "text": "Shipped."}]),
        said("Looking.\n\nShipped.") | {"refusal": None, "audio": None, "tool_calls": None},
    ],
)
def test_text_alone_is_matched_under_a_token_or_a_user(proxy, provider, who, echo):
    provider.will(step("Looking.", call("view", {"id": 7})), "Shipped.")
    proxy.post("key-a", **who)

    reply = proxy.post("key-a", messages=[user("Hello"), echo, user("And?")], **who)

    assert restored(reply) == 1
    assert provider.results == ["order 7"]
    assert "conversation_token" not in provider.requests[-1]


@pytest.mark.parametrize(
    ("first", "second", "keeps_id"),
    [
        ({}, {"key": "key-b"}, True),
        ({}, {"model": "other"}, True),
        ({"user": "u1"}, {"user": "u2"}, True),
        ({"user": "u1"}, {}, True),
        ({}, {}, False),
        ({"conversation_token": "t1"}, {"conversation_token": "t2"}, False),
        ({"conversation_token": "t1", "user": "u1"}, {"user": "u1"}, False),
        ({"conversation_token": "t1", "user": "u1"}, {"conversation_token": "t1"}, False),
        ({"conversation_token": "t1"}, {"conversation_token": "t1", "key": "key-b"}, False),
        ({"user": "u1"}, {"user": "u1", "conversation_token": "t2"}, False),
        ({"user": "u1", "messages": [user("Another start")]}, {"user": "u1"}, False),
    ],
)
def test_nothing_crosses_keys_gateways_users_or_tokens(proxy, provider, first, second, keeps_id):
    provider.will(call("view", {"id": 7}), "Shipped.")
    message = message_of(proxy.post(**{"key": "key-a"} | first))
    history = [user("Hello"), message if keeps_id else said("Shipped."), user("And?")]

    reply = proxy.post(**{"key": "key-a", "messages": history} | second)

    assert restored(reply) == 0
    assert provider.messages == [user("Hello"), said("Shipped."), user("And?")]


@pytest.mark.parametrize(("token", "is_minted"), [(None, True), ("t1", False)])
def test_client_calls_get_unguessable_ids_unless_there_is_a_token(
    proxy, provider, token, is_minted
):
    fields = {"conversation_token": token, "tools": [client_tool("show")]}
    provider.will(step(call("show", {"b": 1, "a": 2}), call("view", {"id": 7})))
    (made,) = message_of(proxy.post("key-a", **fields))["tool_calls"]
    rewritten = made | {"function": {"name": "show", "arguments": '{"a":2,"b":1}'}}
    echo = {"role": "assistant", "content": "", "tool_calls": [rewritten]}

    proxy.post("key-a", messages=[user("Hello"), echo, tool_result(made["id"], "shown")], **fields)

    assert (made["id"] != "call_0") == is_minted and len(made["id"]) <= 40
    assert provider.messages[1:] == [
        step(call("show", {"b": 1, "a": 2}), call("view", {"id": 7})),
        tool_result("call_0", "shown"),
        tool_result("call_1", "order 7"),
    ]


def test_provider_state_that_the_client_drops_comes_back(start, provider, stream):
    proxy, tools = start(), [client_tool("show")]
    provider.will(step(call("show"), reasoning_content="I should show it."), "Done.")
    (made,) = proxy.chat(stream=stream, tools=tools).choices[0].message.tool_calls

    echo = step(call("show", id=made.id))
    proxy.chat([user("Hello"), echo, tool_result(made.id, "shown")], tools=tools)

    assert provider.messages[1] == step(call("show"), reasoning_content="I should show it.")


def test_where_the_client_edited_a_message_its_text_wins(proxy, provider):
    provider.will(step("A secret.", call("view", {"id": 7})), "Another secret.")
    message = message_of(proxy.post("key-a")) | {"content": "[redacted]"}

    proxy.post("key-a", messages=[user("Hello"), message, user("And?")])

    assert "secret" not in json.dumps(provider.messages)
    assert provider.messages[2:4] == [tool_result("call_0", "order 7"), said("[redacted]")]


def test_a_client_may_edit_or_drop_its_own_calls(proxy, provider):
    provider.will(step(call("show", {"n": 1}), call("view"), call("show", {"n": 2})))
    message = message_of(proxy.post("key-a", tools=[client_tool("show")]))
    kept = message["tool_calls"][1]["id"]
    message["tool_calls"] = [call("show", {"n": 3}, id=kept)]

    proxy.post("key-a", messages=[user("Hello"), message, tool_result(kept, "shown")])

    expected = [call("view", id="call_1"), call("show", {"n": 3}, id="call_2")]
    assert provider.messages[1]["tool_calls"] == expected
    assert provider.results == ["order None", "shown"]


def test_steps_that_the_history_holds_are_not_added_twice(proxy, provider):
    provider.will(call("view", {"id": 7}), "Shipped.")
    message = message_of(proxy.post("key-a"))
    held = provider.messages

    proxy.post("key-a", messages=[*held, message, user("And?")])

    assert provider.messages == [*held, said("Shipped."), user("And?")]


def test_equal_answers_keep_their_own_steps_when_trimmed_or_regenerated(proxy, provider):
    def ask(history, order=None):
        provider.will(*([call("view", {"id": order})] if order else []), "Done.")
        proxy.post("key-a", messages=[*history, user("Again")], conversation_token="t1")
        return [*history, user("Again"), said("Done.")]

    one = ask([], 1)
    ask(one, "discarded")
    four = ask(ask(ask(one, 2)), 4)

    ask(four)
    assert provider.results == ["order 1", "order 2", "order 4"]
    ask(ask(four, 5)[-4:])
    assert provider.results == ["order 4", "order 5"]


def test_a_forgotten_conversation_is_used_as_sent(proxy, provider):
    provider.will(call("view"), "Shipped.")
    first = proxy.post("key-a", conversation_token="a/b ü")
    history = [user("Hello"), message_of(first), user("And?")]

    proxy.request("DELETE", "/v1/conversations/a%2Fb%20%C3%BC", "key-b")
    assert restored(proxy.post("key-a", messages=history)) == 1
    assert proxy.request("DELETE", "/v1/conversations/a%2Fb%20%C3%BC", "key-a").json()["deleted"]
    assert restored(proxy.post("key-a", messages=history)) == 0


def test_the_oldest_restored_results_give_way_to_a_marker(start, provider, shop):
    shop.handlers["dump"] = lambda arguments: arguments["letter"] * 400
    proxy = start({"max_restored_chars": 1000}, sources={"shop": shop.source("dump")})
    provider.will(*(call("dump", {"letter": letter}) for letter in "abc"), "Done.", "Fine.")

    proxy.post(messages=[user("Hello"), message_of(proxy.post()), user("And?")])

    assert "left out" in provider.results[0]
    assert provider.results[1:] == ["b" * 400, "c" * 400]


@pytest.mark.parametrize("fits", [True, False])
def test_a_context_length_error_is_retried_once_without_older_results(proxy, provider, shop, fits):
    too_long = failure(400, "Too long.", code="context_length_exceeded")
    shop.handlers["view"] = lambda _: "x" * 400
    provider.will(call("view"), "Done.", call("view"), too_long, "Fits." if fits else too_long)
    history = [user("Hello"), message_of(proxy.post("key-a")), user("And?")]

    reply = proxy.post("key-a", messages=history)

    assert reply.status_code == (200 if fits else 400)
    assert len(provider.requests) == 5
    assert "left out" in provider.results[0] and provider.results[1] == "x" * 400


def test_turns_survive_a_kill_and_are_shared_by_workers(write_config, spawn, provider, shop):
    path = write_config(sources={"shop": shop.source("view")})
    provider.will(call("view"), "Shipped.")
    provider.otherwise = "Fine."
    first = spawn(path)
    history = [user("Hello"), message_of(first.post()), user("And?")]
    first.server.kill()

    second = spawn(path, "--workers", 2)

    def restoring_workers():
        assert restored(second.post(messages=history)) == 1
        lines = map(json.loads, second.log_path.read_text().splitlines())
        return {line["worker"] for line in lines if line.get("restored")}

    wait_for(lambda: len(restoring_workers()) == 2, 120)


class Client:
    """Holds one conversation in one of the ways that clients do, and knows what the model saw."""

    def __init__(self, name, style):
        self.name, self.style = name, style
        self.history, self.truth = [user("Hello")], [user("Hello")]
        token = {"extra_body": {"conversation_token": name}}
        self.fields = {"token": token, "user": {"user": name}}.get(style, {})

    def echo(self, message):
        if self.style == "objects":
            return message
        calls = [
            call(c.function.name, c.function.arguments, c.id) for c in message.tool_calls or ()
        ]
        return step(message.content or "", *calls)


@pytest.mark.parametrize("seed", range(6))
def test_any_mix_of_turns_restores_exactly_what_the_model_saw(proxy, provider, shop, seed):
    rng = random.Random(seed)
    styles = ["objects", "token", "user"] * 2
    clients = [Client(f"c{number}", style) for number, style in enumerate(styles)]
    for number in range(40):
        client = rng.choice(clients)
        if client.history[-1]["role"] == "assistant":
            client.history.append(user("Go"))
            client.truth.append(user("Go"))
        # The last attempt is the one kept; earlier ones are regenerated.
        for attempt in range(rng.choice([1, 1, 2])):
            script = random_turn(rng, f"{client.name}/{number}/{attempt}", must_hide=attempt > 0)
            provider.will(*script)
            asked = len(provider.requests)
            options = {"stream": rng.random() < 0.5, "tools": [client_tool("show")]}
            reply = proxy.chat(client.history, key="key-a", **options, **client.fields)
            assert provider.requests[asked]["messages"] == client.truth

        message = reply.choices[0].message
        echoed = client.echo(message)
        client.history.append(echoed if type(echoed) is dict else echoed.to_dict())
        client.history += [tool_result(made.id, "shown") for made in message.tool_calls or ()]
        for made in script:
            client.truth += [made, *map(result_of, made.get("tool_calls", []))]


def random_turn(rng, tag, must_hide):
    """Texts, call ids and prompts repeat on purpose: only the hidden parts tell turns apart."""

    def calls(*names):
        return [call(name, {"id": tag} if name == "view" else {}) for name in names]

    steps = [
        step(rng.choice(["", "Hm."]), *calls(*["view"] * rng.randint(1, 2)))
        for _ in range(rng.randint(must_hide, 2))
    ]
    ending = rng.choice([[], [], ["show"], ["view", "show"], ["show", "view", "show"]])
    state = {"reasoning_content": tag} if rng.random() < 0.3 else {}
    return [
        *steps,
        step(rng.choice(["", "Done."]) if ending else "Done.", *calls(*ending), **state),
    ]


def result_of(made):
    arguments = json.loads(made["function"]["arguments"])
    return tool_result(made["id"], f"order {arguments['id']}" if arguments else "shown")
