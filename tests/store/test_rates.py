import time

import pytest

from proxy.store.rates import open_rates

pytestmark = pytest.mark.anyio


async def test_each_bucket_gets_its_rate_in_each_window(monkeypatch):
    rates = open_rates(None)

    async def hit_at(moment, bucket):
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda: moment)
            return await rates.hit("2/minute", bucket)

    assert [await hit_at(moment, "a") for moment in (0, 1, 15)] == [None, None, 45]
    assert [await hit_at(moment, "b") for moment in (30, 31, 32)] == [None, None, 58]
    assert [await hit_at(60, bucket) for bucket in "ab"] == [None, 30]
