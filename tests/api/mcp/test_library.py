import mcp_types as types
import pytest
from mcp import MCPError

from fakes.mcp_clients import over_http, post
from fakes.workshop import MODERN

pytestmark = pytest.mark.anyio


async def listed(client):
    return (
        [prompt.name for prompt in (await client.list_prompts()).prompts],
        [resource.uri for resource in (await client.list_resources()).resources],
        [t.uri_template for t in (await client.list_resource_templates()).resource_templates],
    )


async def read(client, uri):
    (part,) = (await client.read_resource(uri)).contents
    assert part.uri == uri
    return part.text


async def prompt(client, name, **arguments):
    return (await client.get_prompt(name, arguments)).messages[0].content.text


@pytest.fixture
def twins(open_workshop):
    """Two workshops with the same names, and in each a few things that say whose they are."""

    def open_one(name):
        workshop = open_workshop(include=["add"], rename={"add": f"add_{name}"})
        server = workshop.server
        server.prompt("who")(lambda: name)
        server.prompt(f"only_{name}")(lambda: name)
        server.resource("shared://who", name="who")(lambda: name)
        server.resource(f"{name}://notes/{{page}}", name="note")(lambda page: f"{name} {page}")
        return workshop

    return {name: open_one(name) for name in ("north", "south")}


async def test_prompts_resources_and_completions_pass_through(
    start, open_workshop, shop, era, source_era
):
    sources = {"orders": shop.source("view"), "w": open_workshop(source_era, prefix="w_").source}

    async with over_http(start(sources=sources), era) as client:
        assert await listed(client) == (
            ["w_review"],
            ["workshop://rules"],
            ["workshop://benches/{number}"],
        )
        assert await prompt(client, "w_review", topic="joints") == "Review joints."
        assert await read(client, "workshop://rules") == "Wear goggles."
        assert await read(client, "workshop://benches/4") == "Bench 4 is free."
        for ref in (
            types.PromptReference(name="w_review"),
            types.ResourceTemplateReference(uri="workshop://benches/{number}"),
        ):
            answer = await client.complete(ref, {"name": "topic", "value": "sa"})
            assert answer.completion.values == ["sanding", "sawing"]
        with pytest.raises(MCPError, match="no prompt `review`"):
            await client.get_prompt("review")
        with pytest.raises(MCPError, match="workshop://nothing"):
            await client.read_resource("workshop://nothing")


async def test_each_request_goes_to_the_source_that_owns_it(start, twins, era):
    proxy = start(sources={name: each.source for name, each in twins.items()})

    async with over_http(proxy, era) as client:
        assert await prompt(client, "only_south") == "south"
        assert await read(client, "south://notes/3") == "south 3"
        assert await read(client, "north://notes/3") == "north 3"
        with pytest.raises(MCPError) as missing:
            await client.read_resource("west://notes/3")
    assert missing.value.code == (-32602 if era == MODERN else -32002)
    assert missing.value.data == {"uri": "west://notes/3"}


async def test_a_name_that_two_sources_share_is_offered_under_each(start, twins):
    async with over_http(start(sources={n: each.source for n, each in twins.items()})) as client:
        prompts, resources, templates = await listed(client)

        assert {"north/who", "south/who", "only_north"} <= set(prompts)
        assert {"toolweave:north/shared://who", "toolweave:south/shared://who"} <= set(resources)
        assert "toolweave:south/workshop://benches/{number}" in templates
        assert await prompt(client, "south/who") == "south"
        assert await read(client, "toolweave:south/shared://who") == "south"
        assert await read(client, "toolweave:north/workshop://benches/2") == "Bench 2 is free."
        for ambiguous in (client.get_prompt("who"), client.read_resource("shared://who")):
            with pytest.raises(MCPError, match=r"Ask for .*north/.* or .*south/"):
                await ambiguous


async def test_a_source_that_goes_down_keeps_its_names(start, twins):
    async with over_http(start(sources={n: each.source for n, each in twins.items()})) as client:
        before = await listed(client)
        twins["north"].served.stop()

        assert await listed(client) == before
        assert await prompt(client, "only_south") == "south"
        with pytest.raises(MCPError, match="Source `north` failed"):
            await client.get_prompt("only_north")


async def test_what_a_source_adds_without_notice_is_found(start, twins):
    async with over_http(start(sources={n: each.source for n, each in twins.items()})) as client:
        await listed(client)
        twins["south"].server.prompt("new")(lambda: "a prompt")
        twins["south"].server.resource("new://one", name="new")(lambda: "a resource")

        assert await prompt(client, "new") == "a prompt"
        assert await read(client, "new://one") == "a resource"


@pytest.mark.parametrize(
    ("rights", "is_open"),
    [
        ({"deny_tools": ["keep"]}, True),
        ({"deny_tools": ["w/*"]}, False),
        ({"allow_tools": ["w_*"]}, True),
        ({"allow_tools": ["w_add"]}, False),
        ({"allow_tools": []}, False),
    ],
)
async def test_a_key_that_is_kept_from_a_source_is_kept_from_all_of_it(
    start, open_workshop, rights, is_open
):
    keys = {"full": {"key": "full"}, "app": {"key": "app", **rights}}
    proxy = start(sources={"w": open_workshop(prefix="w_").source}, keys=keys)
    assert post(proxy, "prompts/list", "full").json()["result"]["prompts"]

    async with over_http(proxy, key="app") as client:
        assert [bool(each) for each in await listed(client)] == [is_open] * 3
    for method, params in [
        ("prompts/get", {"name": "w_review", "arguments": {"topic": "x"}}),
        ("prompts/get", {"name": "w/w_review", "arguments": {"topic": "x"}}),
        ("resources/read", {"uri": "workshop://rules"}),
        ("resources/read", {"uri": "toolweave:w/workshop://rules"}),
    ]:
        assert ("result" in post(proxy, method, "app", **params).json()) is is_open
