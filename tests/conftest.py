from contextlib import ExitStack, suppress

import httpx
import pytest
import yaml
from sqlalchemy import NullPool, create_engine

from fakes.provider import FakeProvider
from fakes.running import RunningProxy
from fakes.serving import Served, free_port, toolweave, wait_for
from fakes.shop import FakeShop
from proxy.app import create_app
from proxy.config.loading import load_config


@pytest.fixture(autouse=True)
def patient_first_lists(monkeypatch):
    """On a loaded machine, a source can take longer to start than requests wait for it."""
    monkeypatch.setattr("proxy.core.feed.FIRST_LIST_SECONDS", 30)


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(cleanup):
    """Serves an ASGI app on loopback until the test ends."""

    def serve(app, **options):
        served = Served(app, **options)
        cleanup.callback(served.stop)
        return served

    return serve


@pytest.fixture
def provider(serve):
    fake = FakeProvider()
    fake.url = f"{serve(fake.app).url}/v1"
    return fake


@pytest.fixture
def shop(serve):
    fake = FakeShop()
    fake.url = f"{serve(fake.app).url}/"
    return fake


@pytest.fixture(params=[False, True], ids=["unstreamed", "streamed"])
def stream(request):
    return request.param


@pytest.fixture
def store_url():
    """A SQLite file beside the test's configuration."""
    return "sqlite:///toolweave.db"


@pytest.fixture
def url(store_url, tmp_path):
    """The same store, from any folder."""
    return store_url.replace("sqlite:///", f"sqlite:///{tmp_path}/")


@pytest.fixture
def database(url):
    return create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)


@pytest.fixture
def write_config(tmp_path, provider, store_url):
    """Writes a file with provider `fake`, and gateway `team` over every source.

    `team` adds to that gateway's settings; other arguments are top-level keys.
    """

    def write_config(team=None, **sections):
        config = {
            "providers": {"fake": {"base_url": provider.url}},
            "gateways": {"team": {"model": "@fake/small", "sources": ["*"]} | (team or {})},
            "store": store_url,
        }
        if not store_url.startswith("sqlite"):
            config["secret_key"] = "shared"
        config |= sections
        path = tmp_path / "toolweave.yaml"
        path.write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
        return path

    return write_config


@pytest.fixture
def start(write_config, serve):
    """Starts the proxy in a thread. Takes what `write_config` takes."""

    def start(team=None, **sections):
        path = write_config(team, **sections)
        served = serve(create_app(load_config(path)))
        return RunningProxy(served.url, path, served)

    return start


@pytest.fixture
def spawn(cleanup):
    """Starts `toolweave serve` as a process, from a file that `write_config` wrote."""

    def spawn(path, *args, env=None):
        port = free_port()
        log = cleanup.enter_context(path.with_suffix(".log").open("a"))
        process = toolweave(
            "serve", "--config", path, "--port", port, *args, env=env, stdout=log, stderr=log
        )
        cleanup.callback(process.wait, 60)
        cleanup.callback(process.terminate)
        proxy = RunningProxy(f"http://127.0.0.1:{port}", path, process)

        def is_up():
            assert process.poll() is None, proxy.log_path.read_text()
            with suppress(httpx.TransportError):
                return proxy.request("GET", "/health").is_success

        wait_for(is_up, 60)
        return proxy

    return spawn
