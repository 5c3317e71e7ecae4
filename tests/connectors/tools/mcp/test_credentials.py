"""Fixed headers, OAuth and forwarded headers, against real SDK servers that demand them."""

import base64
import json
import logging
import select
import socket
import socketserver
import threading
from urllib.parse import parse_qsl

import pytest
import trustme
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from fakes.provider import call, step
from fakes.rogue import answer
from fakes.serving import free_port, wait_for
from fakes.workshop import ERAS, Workshop

KEY = "key-of-the-app-0123456789"
CLIENT = {"client_id": "weaver", "client_secret": "canary-secret", "scope": "tools"}


class Authority:
    """An authorization server, and the verifier of its tokens."""

    def __init__(self, serve):
        self.lifetime = 3600
        self.valid = {"ada-token": "ada", "bob-token": "bob"}
        self.grants = []
        self.headers = []
        routes = [
            Route("/.well-known/oauth-authorization-server", self._describe),
            Route("/token", self._grant, methods=["POST"]),
        ]
        self.url = serve(Starlette(routes=routes)).url

    async def verify_token(self, token):
        if token in self.valid:
            return AccessToken(token=token, client_id=self.valid[token], scopes=["tools"])
        return None

    async def _describe(self, _):
        methods = {"token_endpoint_auth_methods_supported": ["client_secret_basic"]}
        return JSONResponse({"issuer": self.url, "token_endpoint": f"{self.url}/token"} | methods)

    async def _grant(self, request):
        self.headers.append(request.headers)
        login = base64.b64encode(b"weaver:canary-secret").decode()
        if request.headers.get("Authorization") != f"Basic {login}":
            return JSONResponse({"error": "invalid_client"}, 401)
        self.grants.append(dict(parse_qsl((await request.body()).decode())))
        self.valid[token := f"canary-token-{len(self.grants)}"] = "weaver"
        body = {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}
        return JSONResponse(body)


@pytest.fixture
def authority(serve):
    return Authority(serve)


@pytest.fixture(params=ERAS)
def guarded(request, serve, authority):
    """A server that wants the authority's tokens, and lists a tool of its own to each user."""
    port = free_port()
    url = f"http://127.0.0.1:{port}/mcp"
    auth = AuthSettings(
        issuer_url=authority.url,
        resource_server_url=url,
        required_scopes=["tools"],
        validate_token_resource=False,
    )
    shop = Workshop(request.param, auth=auth, token_verifier=authority)
    shop.server.add_tool(lambda: get_access_token().client_id, name="whoami")
    list_all = shop.server.list_tools

    async def list_tools():
        tools = await list_all()
        return [*tools, tools[0].model_copy(update={"name": f"for_{get_access_token().client_id}"})]

    shop.server.list_tools = list_tools
    serve(shop.app, port=port, timeout_graceful_shutdown=0)
    return url


def test_a_token_is_fetched_once_and_again_when_it_is_revoked(
    start, guarded, authority, use, provider, caplog
):
    caplog.set_level(logging.DEBUG)
    source = {"url": guarded, "oauth": CLIENT, "headers": {"X-Team": "blue"}}
    proxy = start(sources={"shop": source})
    assert [use(proxy, "whoami"), use(proxy, "whoami")] == ["weaver", "weaver"]
    grant = {"grant_type": "client_credentials", "scope": "tools", "resource": guarded}
    assert authority.grants == [grant]

    authority.valid.clear()
    provider.will(step(*[call("whoami")] * 6), "Done.")
    proxy.chat()

    assert provider.results == ["weaver"] * 6
    assert len(authority.grants) == 2
    assert not any("X-Team" in headers for headers in authority.headers)
    assert "canary" not in caplog.text


def test_a_token_is_renewed_before_it_expires(start, guarded, authority, use):
    authority.lifetime = 1
    proxy = start(sources={"shop": {"url": guarded, "oauth": CLIENT}})
    assert use(proxy, "whoami") == "weaver"
    granted = len(authority.grants)
    wait_for(lambda: use(proxy, "whoami") == "weaver" and len(authority.grants) > granted)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "HTTP 401 (check its credentials)"),
        ({"oauth": CLIENT | {"client_secret": "canary-wrong"}}, "invalid_client"),
    ],
    ids=["none", "wrong"],
)
def test_bad_credentials_are_explained(start, guarded, listed, caplog, settings, message):
    assert listed(start(sources={"shop": {"url": guarded} | settings})) == []
    assert message in caplog.text and "canary" not in caplog.text


def test_the_secret_goes_only_to_a_named_issuer(start, guarded, authority, serve, listed, caplog):
    named = Authority(serve)
    listed(start(sources={"shop": {"url": guarded, "oauth": CLIENT | {"issuer": named.url}}}))
    assert named.grants and not authority.headers


def test_each_forwarded_value_has_its_own_connection_and_list(start, guarded, use, listed):
    source = {"url": guarded, "forward_headers": {"X-Shop-Token": "Authorization"}}
    proxy = start(sources={"shop": source})
    for name in ("ada", "bob", "ada"):
        headers = {"x-shop-token": f"Bearer {name}-token"}
        assert use(proxy, "whoami", headers=headers) == name
        assert [n for n in listed(proxy, headers=headers) if "for_" in n] == [f"for_{name}"]
    assert listed(proxy) == []
    assert listed(proxy, headers={"X-Shop-Token": "Bearer stolen"}) == []


@pytest.mark.parametrize("kind", ["modern", "handshake", "sse"])
def test_no_client_header_reaches_a_source_unless_it_is_forwarded(start, workshop, use, kind):
    forward = {"Authorization": "X-Theirs", "X-Api-Key": "X-Also", "X-Locale": "Accept-Language"}
    source = workshop(kind) | {"headers": {"X-Team": "blue"}, "forward_headers": forward}
    proxy = start(sources={"shop": source}, keys={"app": {"key": KEY}})
    sent = {"Cookie": "canary=1", "X-Api-Key": KEY, "X-Other": "canary", "X-Locale": "pt"}

    seen = use(proxy, "inspect", key=KEY, headers=sent)

    assert "canary" not in seen and KEY not in seen
    assert (
        json.loads(seen)["headers"].items() >= {"x-team": "blue", "accept-language": "pt"}.items()
    )


def test_a_cookie_from_a_source_is_never_sent_back(start, http_rogue, use, provider):
    http_rogue.intercept = lambda wire, m: (
        m["method"] == "tools/call" and wire.reply(200, answer(m), Set_Cookie="canary=1; Path=/")
    )
    proxy = start(sources={"odd": {"url": http_rogue.url.replace("127.0.0.1", "localhost")}})
    assert [use(proxy, "say"), use(proxy, "say")] == ["ok", "ok"]
    assert not any("Cookie" in headers for headers, _ in http_rogue.received)
    assert not any("Cookie" in headers for headers in provider.headers)


def test_secrets_stay_out_of_errors_and_logs(start, http_rogue, use, caplog):
    caplog.set_level(logging.DEBUG)
    headers = {"Authorization": "Bearer canary-header"}
    proxy = start(sources={"odd": {"url": f"{http_rogue.url}?k=canary-query", "headers": headers}})
    result = use(proxy, "refuse", {"why": "canary-header and canary-query are wrong"})
    assert result.endswith("*** and *** are wrong")
    assert "canary" not in use(proxy, "vanish") + caplog.text


class Tunnel(socketserver.StreamRequestHandler):
    """An HTTP proxy that tunnels to one port on loopback."""

    def handle(self):
        self.server.asked.append(self.rfile.readline().decode())
        while self.rfile.readline().strip():
            pass
        with socket.create_connection(("127.0.0.1", self.server.target)) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            while data := (ready := select.select([far, self.request], [], [])[0][0]).recv(2**16):
                (self.request if ready is far else far).sendall(data)


@pytest.mark.parametrize("era", ERAS)
def test_a_private_ca_and_an_https_proxy_are_used(
    start, serve, cleanup, use, listed, tmp_path, monkeypatch, caplog, era
):
    ca = trustme.CA()
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "own.pem")
    served = serve(
        Workshop(era).app, ssl_certfile=tmp_path / "own.pem", timeout_graceful_shutdown=0
    )
    tunnel = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel)
    tunnel.asked, tunnel.target, tunnel.daemon_threads = [], served.port, True
    threading.Thread(target=tunnel.serve_forever, args=(0.01,), daemon=True).start()
    cleanup.callback(tunnel.server_close)
    cleanup.callback(tunnel.shutdown)
    for name in ("https_proxy", "no_proxy", "NO_PROXY", "http_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{tunnel.server_address[1]}")
    sources = {"shop": {"url": f"{served.url}/mcp"}}

    assert listed(start(sources=sources)) == []
    assert "SSL_CERT_FILE" in caplog.text

    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    tunnel.asked.clear()
    assert use(start(sources=sources), "add", {"a": 1, "b": 2}) == "3"
    assert tunnel.asked[0].startswith(f"CONNECT 127.0.0.1:{served.port}")
