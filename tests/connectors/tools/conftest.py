import pytest

from fakes.provider import call, step
from fakes.rogue import HANDSHAKE, MODERN, Rogue, rogue_child
from fakes.workshop import Workshop, workshop_child


@pytest.fixture
def use(provider):
    """Has the model call one tool through the proxy, and gives the result that it read."""

    def use(proxy, tool, arguments=None, **request):
        provider.will(step(call(tool, arguments)), "Done.")
        response = proxy.post(**request)
        assert response.status_code == 200, response.text
        return provider.results[-1]

    return use


@pytest.fixture
def listed():
    """The names that the proxy offers now."""

    def listed(proxy, key=None, headers=None):
        tools = proxy.request("GET", "/v1/tools?model=team", key, headers).json()["data"]
        return [tool["function"]["name"] for tool in tools]

    return listed


@pytest.fixture
def rogue(cleanup):
    def rogue(era=MODERN, **options):
        server = Rogue(era, **options)
        cleanup.callback(server.stop)
        return server

    return rogue


@pytest.fixture(params=["modern-json", "modern-sse", "handshake-json", "handshake-sse"])
def http_rogue(request, rogue):
    era, form = request.param.split("-")
    return rogue(MODERN if era == "modern" else HANDSHAKE, sse=form == "sse")


@pytest.fixture(params=["modern", "handshake", "stdio"])
def rogue_source(request, rogue):
    if request.param == "stdio":
        return rogue_child()
    return {"url": rogue(MODERN if request.param == "modern" else HANDSHAKE, sse=True).url}


@pytest.fixture
def workshop(serve):
    """The configuration of a real SDK server, by the name of its transport and era."""

    def workshop(kind, **options):
        era = MODERN if "modern" in kind else HANDSHAKE
        if "stdio" in kind:
            return workshop_child(era)
        server = Workshop(era, **options)
        if kind == "sse":
            return {"url": f"{serve(server.sse_app).url}/sse", "transport": "sse"}
        return {"url": f"{serve(server.app).url}/mcp"}

    return workshop
