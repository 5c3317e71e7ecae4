"""A pytest plugin: runs the tests that use a store, each on an empty PostgreSQL database."""

from tempfile import TemporaryDirectory

import pytest
from interop.cluster.servers import Postgres, Redis

SERVER = Postgres()


def pytest_generate_tests(metafunc):
    if "store_url" in metafunc.fixturenames:
        metafunc.parametrize("store_url", [SERVER.url], ids=["postgres"])


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if "store_url" in item.fixturenames]


@pytest.fixture(scope="session")
def postgres():
    with TemporaryDirectory() as folder:
        SERVER.create(folder)
        SERVER.start()
        yield SERVER
        SERVER.stop()


@pytest.fixture(autouse=True)
def empty_database(postgres):
    postgres.empty()


@pytest.fixture
def redis(tmp_path, cleanup):
    server = Redis(tmp_path)
    server.start()
    cleanup.callback(server.stop)
    return server
