import pytest

from proxy.store import open_store


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def store(url):
    store = await open_store(url)
    yield store
    await store.aclose()


@pytest.fixture
async def other(url):
    """The same store, as another worker or node has it."""
    store = await open_store(url)
    yield store
    await store.aclose()
