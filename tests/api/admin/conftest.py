import pytest

from fakes.admin import KEYS, Admin


@pytest.fixture
def admin(start):
    """Gateway `team`, from the file, offers every source."""
    return Admin(start(keys=KEYS))


@pytest.fixture
def rival(admin, start):
    """A second proxy on the same store, as another worker or node is."""
    return Admin(start(keys=KEYS))
