import pytest

from fakes.faces import ResponsesClient

KEYS = {
    "backend": {"key": "unused"},
    "second": {"key": "second"},
    "website": {"key": "public", "type": "public", "gateways": ["team"]},
}


@pytest.fixture
def proxy(start, shop):
    gateways = {name: {"model": "@fake/small", "sources": ["*"]} for name in ("team", "other")}
    gateways["team"]["require_approval"] = ["refund"]
    sources = {"shop": shop.source("view", "refund"), "wiki": shop.source("search", "edit")}
    return start(sources=sources, gateways=gateways, keys=KEYS)


@pytest.fixture
def client(proxy, stream):
    return ResponsesClient(proxy, stream)
