"""What the `/mcp` face builds on, where several callers share one connection."""

import asyncio
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field

import pytest

from connectors.http import Http
from connectors.source import Caller, InputRequired, RefusedError, SourceError
from connectors.tools.mcp import open_mcp
from connectors.tools.settings import KINDS
from fakes.rogue import rogue_child

pytestmark = pytest.mark.anyio
SERVERS = ["modern", "handshake", "sse", "handshake-stdio"]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@dataclass
class Client:
    answers: dict | None = None
    state: str | None = None
    elicitation: dict | None = field(default_factory=dict)
    wants_progress: bool = True
    log_level: str | None = "info"
    heard: list = field(default_factory=list)

    async def notify(self, method, params):
        self.heard.append(params.get("message") or params["data"])


@asynccontextmanager
async def opened(config):
    settings = KINDS["url" if "url" in config else "command"](**config, isolation="shared")
    async with aclosing(Http(2**24)) as http, aclosing(open_mcp("shop", settings, http)) as source:
        yield source


def caller(key="a", **peer):
    return Caller(key, "team", peer=Client(**peer))


async def question(source):
    with pytest.raises(InputRequired) as asked:
        await source.call("greet", {}, caller())
    [id] = asked.value.questions
    answers = {id: {"action": "accept", "content": {"name": "Ada"}}}
    return {"answers": answers, "state": asked.value.state}


@pytest.mark.parametrize("kind", SERVERS)
async def test_progress_logs_questions_prompts_and_resources_are_relayed(workshop, kind):
    async with opened(workshop(kind)) as source:
        await source.call("count", {"to": 2}, counting := caller())
        assert counting.peer.heard == ["counting", "at 1", "at 2"]
        await source.call(
            "count", {"to": 2}, quiet := caller(wants_progress=False, log_level="error")
        )
        assert quiet.peer.heard == []

        reply = await question(source)
        assert (await source.call("greet", {}, caller(**reply))).text == "Hello, Ada"
        for modes in (None, {"url": {}}):
            assert (await source.call("greet", {}, caller(elicitation=modes))).is_error

        templates = await source.request("resources/templates/list", {}, caller())
        assert templates["resourceTemplates"][0]["uriTemplate"] == "workshop://benches/{number}"
        bench = await source.request("resources/read", {"uri": "workshop://benches/2"}, caller())
        assert bench["contents"][0]["text"] == "Bench 2 is free."
        with pytest.raises(RefusedError):
            await source.request("prompts/get", {"name": "missing"}, caller())


async def test_a_feature_that_the_server_lacks_is_none():
    async with opened(rogue_child()) as source:
        assert await source.request("prompts/list", {}, caller()) is None


async def test_a_waiting_call_is_taken_up_once_and_only_by_its_own_caller(workshop):
    async with opened(workshop("handshake")) as source:
        reply = await question(source)
        for key, tool in (("b", "greet"), ("a", "add")):
            with pytest.raises(SourceError, match="no longer waiting"):
                await source.call(tool, {}, caller(key, **reply))
        assert (await source.call("greet", {}, caller(**reply))).text == "Hello, Ada"
        with pytest.raises(SourceError, match="no longer waiting"):
            await source.call("greet", {}, caller(**reply))


async def test_a_question_that_could_be_anyone_s_is_put_to_nobody(workshop):
    async with opened(workshop("sse")) as source:
        other = asyncio.create_task(source.call("wait", {"seconds": 60}, bystander := caller("b")))
        while not (await source.call("events", {}, caller())).text:
            pass
        with pytest.raises(RefusedError, match="No user can be asked"):
            await source.call("greet", {}, caller())
        await source.call("count", {"to": 1}, caller())
        assert not other.done() and bystander.peer.heard == []
        other.cancel()
