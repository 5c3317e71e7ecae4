"""Each face over each provider API, streamed and not."""

import pytest

from fakes.apis import FAKES
from fakes.faces import API_ERRORS, CLIENTS
from fakes.provider import call, failure, step

IMAGE = "data:image/png;base64,iVBORw0KGgo="
KEYS = {
    "backend": {"key": "unused"},
    "website": {"key": "public", "type": "public", "gateways": ["team"]},
}
SYSTEM = ("system", "Be brief.")


def text(connect, model, shop):
    client = connect()
    model.will("Hi there.", "Bye.")

    first, second = client.say("Hello"), client.say("That's all")

    assert (first.text, first.calls, first.output_tokens, second.text) == (
        "Hi there.",
        [],
        5,
        "Bye.",
    )
    said = [("user", "Hello"), ("assistant", "Hi there."), ("user", "That's all")]
    assert model.transcript == [SYSTEM, *said]


def an_image(connect, model, shop):
    model.will("A dot.")

    assert connect().say("What is this?", IMAGE).text == "A dot."
    assert model.transcript == [SYSTEM, ("user", "What is this?"), ("image", IMAGE)]


def several_rounds(connect, model, shop):
    client = connect()
    model.will(
        step("Looking.", call("find"), thought="Search."),
        step(call("view", {"id": "7"}), thought="Open it."),
        step("It has shipped.", thought="Tell them."),
        "Welcome.",
    )
    known = {"extra_headers": {"X-Toolweave-User": "ann"}} | client.thinking

    reply = client.say("Where is it?", **known)
    client.say("Thanks", **known)

    assert (reply.text, reply.calls) == ("Looking.\n\nIt has shipped.", [])
    assert (reply.output_tokens, shop.ran) == (15, ["find", "view"])
    assert model.transcript == [
        *(SYSTEM, ("user", "Where is it?")),
        *(("thought", model.signed("Search.")), ("assistant", "Looking.")),
        *(("call", "find", {}), ("tool", "find ran")),
        *(
            ("thought", model.signed("Open it.")),
            ("call", "view", {"id": "7"}),
            ("tool", "view ran"),
        ),
        *(("thought", model.signed("Tell them.")), ("assistant", "It has shipped.")),
        ("user", "Thanks"),
    ]


def a_mixed_step(connect, model, shop):
    client = connect()
    model.will(step(call("view"), call("show", {"page": 1}), thought="Both."), "Shown.")
    fields = {"tools": [client.tool("show")]} | client.thinking

    ((id, *shown),) = client.say("Show it", **fields).calls
    reply = client.answer(id, "on screen", **fields)

    assert (shown, reply.text, shop.ran) == (["show", {"page": 1}], "Shown.", ["view"])
    assert model.transcript == [
        *(SYSTEM, ("user", "Show it"), ("thought", model.signed("Both."))),
        *(("call", "view", {}), ("call", "show", {"page": 1})),
        *(("tool", "view ran"), ("tool", "on screen")),
    ]


def reasoning_that_only_the_client_keeps(connect, model, shop):
    client = connect(key="public")
    model.will(step("Sure.", call("show", {"page": 1}), thought="Theirs."), "Shown.")
    fields = {"tools": [client.tool("show")]} | client.thinking

    ((id, *_),) = client.say("Show it", **fields).calls
    client.answer(id, "on screen", **fields)

    assert client.headers["toolweave-restored-turns"] == "0"
    assert model.transcript == [
        *(SYSTEM, ("user", "Show it"), ("thought", model.signed("Theirs."))),
        *(("assistant", "Sure."), ("call", "show", {"page": 1}), ("tool", "on screen")),
    ]


def an_error(connect, model, shop):
    model.will(failure(400, "No such voice."))

    with pytest.raises(API_ERRORS, match="No such voice") as caught:
        connect().say("Hello")

    assert caught.value.status_code == 400


def an_error_after_a_step(connect, model, shop):
    model.will(step("Looking.", call("find")), failure(400, "No such voice."))

    with pytest.raises(API_ERRORS, match="No such voice"):
        connect().say("Hello")

    assert shop.ran == ["find"]


CASES = [
    *(text, an_image, several_rounds, a_mixed_step, reasoning_that_only_the_client_keeps),
    *(an_error, an_error_after_a_step),
]


@pytest.mark.parametrize("api", FAKES)
@pytest.mark.parametrize("face", CLIENTS)
def test_a_face_works_over_a_provider_api(over, shop, face, api, stream):
    proxy, model = over(api, {"instructions": "Be brief."}, keys=KEYS)

    for case in CASES:  # One proxy serves them all, since starting it costs more than a case.
        shop.calls.clear()
        case(lambda **options: CLIENTS[face](proxy, stream, **options), model, shop)
        assert not model.script
