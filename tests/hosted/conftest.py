import os

import pytest

from fakes.provider import call


@pytest.fixture
def run_tool(provider):
    """Has the model make one call, and gives the result that it read."""

    def run_tool(proxy, name, arguments=None, key=None, **body):
        provider.will(call(name, arguments), "Done.")
        reply = proxy.post(key, **body)
        assert reply.status_code == 200, reply.text
        assert reply.json()["choices"][0]["message"]["content"] == "Done."
        return provider.results[-1]

    return run_tool


@pytest.fixture
def write_files(tmp_path):
    """Writes text or bytes by path, beside the test's configuration."""

    def write_files(files):
        for name, data in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data.encode() if isinstance(data, str) else data)

    return write_files


@pytest.fixture
def catalog_path():
    """A JSON file of real servers' tool lists: each server's name, and its tools."""
    return os.environ.get("TOOLWEAVE_CATALOG") or pytest.skip("no TOOLWEAVE_CATALOG")
