import pytest

from fakes.workshop import ERAS, MODERN, Workshop


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=ERAS, ids=["modern-client", "handshake-client"])
def era(request):
    return request.param


@pytest.fixture(params=ERAS, ids=["modern-source", "handshake-source"])
def source_era(request):
    return request.param


@pytest.fixture
def open_workshop(serve):
    """Serves a workshop, whose `source` is its configuration."""

    def open_workshop(era=MODERN, **settings):
        workshop = Workshop(era)
        workshop.served = serve(workshop.app)
        workshop.source = {"url": f"{workshop.served.url}/mcp", **settings}
        return workshop

    return open_workshop
