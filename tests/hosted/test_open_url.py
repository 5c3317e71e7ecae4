"""Every URL here leads to the test's own site, and every name to a fake resolver."""

import gzip
import socket
from ipaddress import ip_network

import aiohttp
import pytest
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from connectors.tools.builtins.addresses import AddressGuard
from fakes.site import FakeSite

ALLOWED = {"builtin_tools": ["OpenUrl"], "allow_networks": ["127.0.0.1/32"]}
REFUSED = (
    "Error: `open_url` failed: it leads to an address that is not public, which is not allowed."
)
PAGE = """<html><head><title>Menu</title><meta name="robots" content="all"><script>x()</script>
</head><body><h1>Caf&eacute;</h1><p>See <a href="more">more</a>.</p></body></html>"""


@pytest.fixture
def site(serve):
    return FakeSite(serve, {"/": HTMLResponse(PAGE)})


@pytest.fixture
def inner_site(serve):
    """A second site, on a loopback address that `ALLOWED` leaves out."""
    with socket.create_server(("127.0.0.2", 0)) as listener:
        listener.setblocking(False)
        yield listener.getsockname()[1]
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """The addresses that each name gives in turn."""
    names = {}

    class Resolver(aiohttp.ThreadedResolver):
        async def resolve(self, host, port=0, family=0):
            if not names.get(host):
                raise socket.gaierror(socket.EAI_NONAME, "unknown")
            found = {"hostname": host, "host": names[host].pop(0), "port": port}
            return [found | {"family": socket.AF_INET, "proto": 0, "flags": 0}]

    monkeypatch.setattr(aiohttp.connector, "DefaultResolver", Resolver)
    return names


@pytest.fixture
def open_url(run_tool):
    return lambda proxy, url: run_tool(proxy, "open_url", {"url": url})


def test_a_page_comes_as_markdown_and_other_text_as_it_is(start, site, open_url):
    site.pages["/old"] = RedirectResponse("/")
    site.pages["/data"] = JSONResponse({"a": "<b>"})
    site.pages["/latin"] = Response(b"caf\xe9", media_type="text/plain; charset=iso-8859-1")
    proxy = start(ALLOWED)

    page = open_url(proxy, f"{site.url}/old")

    assert page == f"title: Menu\n\n# Café\n\nSee [more]({site.url}/more)."
    assert open_url(proxy, f"{site.url}/data") == '{"a":"<b>"}'
    assert open_url(proxy, f"{site.url}/latin") == "café"


@pytest.mark.parametrize(
    "meta",
    ['<meta charset="gbk">', '<META http-equiv=Content-Type content="text/html; charset=GBK">'],
)
def test_a_page_is_read_in_the_character_set_that_it_declares(start, site, open_url, meta):
    body = f"<html><head>{meta}</head><body>退货政策</body></html>".encode("gbk")
    site.pages["/"] = Response(body, headers={"Content-Type": "text/html"})

    assert open_url(start(ALLOWED), site.url) == "退货政策"


def test_what_cannot_be_read_gets_a_short_error(start, site, open_url):
    zipped = {"Content-Encoding": "gzip"}
    site.pages |= {
        "/big": HTMLResponse("x" * 5_000_001),
        "/bomb": HTMLResponse(gzip.compress(b"x" * 20_000_000), headers=zipped),
        "/image": Response(b"\x89PNG", media_type="image/png"),
        "/loop": RedirectResponse("/loop"),
        "/file": RedirectResponse("file:///nothing"),
    }
    proxy = start(ALLOWED)

    for url, expected in [
        (f"{site.url}/big", "larger than 5 MB"),
        (f"{site.url}/bomb", "larger than 5 MB"),
        (f"{site.url}/image", "only text can be read"),
        (f"{site.url}/loop", "redirects 10 times"),
        (f"{site.url}/file", "not a web address"),
        (f"{site.url}/missing", "answered 404"),
        ("http://unknown.test/", "host name was not found"),
        *((url, "starts with http") for url in ("file:///nothing", "site.test", "http://[", "")),
    ]:
        result = open_url(proxy, url)
        assert result.startswith("Error: ") and expected in result


def test_no_spelling_of_loopback_is_reached(start, site, names, open_url):
    proxy = start({"builtin_tools": ["OpenUrl"]})
    named = ["localhost", "site.test", "0x7f.0.0.1", "0x7f000001"]
    names |= {name: ["127.0.0.1"] for name in named}

    for host in ["127.0.0.1", "[::ffff:127.0.0.1]", "[::ffff:7f00:1]", "a@127.0.0.1", *named]:
        assert open_url(proxy, f"http://{host}:{site.port}/") == REFUSED
    for host in ["2130706433", "127.1", "0177.0.0.1", "127.0.0.1.", "１２７.０.０.１"]:
        assert open_url(proxy, f"http://{host}:{site.port}/").startswith("Error: ")
    assert site.requests == []


def test_each_redirect_is_judged(start, site, inner_site, names, open_url):
    names["inner.test"] = ["127.0.0.2"]
    site.pages["/a"] = RedirectResponse(f"http://127.0.0.2:{inner_site}/")
    site.pages["/b"] = RedirectResponse(f"http://inner.test:{inner_site}/")
    proxy = start(ALLOWED)

    assert open_url(proxy, f"{site.url}/a") == open_url(proxy, f"{site.url}/b") == REFUSED


def test_a_name_that_changes_its_address_is_judged_again(start, site, inner_site, names, open_url):
    names["shifty.test"] = ["127.0.0.1", "127.0.0.2"]
    site.pages["/a"] = RedirectResponse(f"http://shifty.test:{inner_site}/")
    proxy = start(ALLOWED)

    assert open_url(proxy, f"http://shifty.test:{site.port}/a") == REFUSED
    assert len(site.requests) == 1


def test_which_addresses_count_as_public():
    """Only the rule is asked. No socket is made."""
    guard = AddressGuard([ip_network("10.1.0.0/16")])
    refused = ["0.0.0.0", "10.2.0.1", "172.16.0.1", "192.168.0.1", "169.254.0.1", "100.64.0.1"]
    refused += ["224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1%1", "fc00::1", "fec0::1"]
    refused += ["ff02::1", "::ffff:10.2.0.1", "::10.2.0.1", "64:ff9b::a02:1", "2002:a02:1::", "1.1"]
    allowed = ["10.1.2.3", "::ffff:10.1.2.3", "11.0.0.1", "2600::1", "64:ff9b::b00:1"]

    assert [host for host in refused + allowed if guard.allows(host)] == allowed
