"""Providers behind a company's proxy and certificate authority."""

import select
import socket
import socketserver
import threading

import pytest
import trustme


@pytest.fixture
def private(provider, serve, tmp_path):
    """The provider's HTTPS URL, under the authority in `ca.pem`."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    provider.otherwise = "Hi."
    return f"{serve(provider.app, ssl_certfile=tmp_path / 'server.pem').url}/v1"


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n")).decode()
        self.server.heads.append(head)
        port = int(head.split()[1].rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port)) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@pytest.fixture
def tunnel(monkeypatch):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads, server.heads = True, []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        for name in ("https_proxy", "no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HTTPS_PROXY", f"http://ann:pw@127.0.0.1:{server.server_address[1]}")
        yield server
        server.shutdown()


def test_an_unknown_authority_is_refused_with_the_fix(start_with, provider, private):
    reply = start_with(base_url=private).post()
    assert (reply.status_code, provider.requests) == (502, [])
    assert "SSL_CERT_FILE" in reply.text


@pytest.mark.parametrize("no_proxy", ["", "127.0.0.1"])
def test_a_private_authority_works_through_the_proxy_and_past_it(
    start_with, private, tunnel, tmp_path, monkeypatch, stream, no_proxy
):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("NO_PROXY", no_proxy)
    proxy = start_with(base_url=private, api_key="key-123456")
    assert proxy.chat(stream=stream).choices[0].message.content == "Hi."
    assert len(tunnel.heads) == (0 if no_proxy else 1)
    for head in tunnel.heads:
        assert "Proxy-Authorization: Basic YW5uOnB3" in head
        assert "key-123456" not in head
