import pytest

from fakes.apis import FAKES


@pytest.fixture
def models(serve):
    """Serves a strict fake provider of an API. `settings` is its part of the configuration."""

    def models(api):
        fake = FAKES[api]()
        fake.settings = {"base_url": f"{serve(fake.app).url}/v1", "api": api}
        return fake

    return models


@pytest.fixture
def over(start, models, shop):
    """Starts gateway `team`, with the tools `find` and `view`, over a provider of this API."""

    def over(api, team=None, settings=None, **sections):
        model = models(api)
        providers = {"fake": model.settings | (settings or {})}
        sections = {"sources": {"shop": shop.source("find", "view")}} | sections
        return start(team, providers=providers, **sections), model

    return over
