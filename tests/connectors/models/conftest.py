import pytest


@pytest.fixture
def start_with(start, provider):
    """Starts the proxy with these settings on its provider."""

    def start_with(team=None, sources=None, limits=None, **settings):
        providers = {"fake": {"base_url": provider.url} | settings}
        return start(team, providers=providers, sources=sources or {}, limits=limits or {})

    return start_with
