from functools import partial

import pytest

from fakes.admin import KEYS, Admin


@pytest.fixture
def start(start, store_url):
    """Only SQLite has a place for a generated key."""
    return start if store_url.startswith("sqlite") else partial(start, secret_key="shared")


@pytest.fixture
def admin(start):
    """Gateway `team`, from the file, offers every source."""
    return Admin(start(keys=KEYS))


@pytest.fixture
def rival(admin, start):
    """A second proxy on the same store, as another worker or node is."""
    return Admin(start(keys=KEYS))
