"""The many ways in which a server may put an answer on the wire."""

import gzip
import json
import socketserver
import threading
from contextlib import suppress
from itertools import chain, repeat

import pytest

from fakes.serving import wait_for


def completion(text):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return json.dumps({"choices": [choice]}).encode()


def response(body, *headers, length=True):
    lines = [b"HTTP/1.1 200 OK", *headers, *[b"Content-Length: %d" % len(body)] * length]
    return b"\r\n".join([*lines, b"", body])


def chunked(*pieces):
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)
    return response(chunks, b"Transfer-Encoding: chunked", length=False)


HI = completion("Hi.")
GZIP = b"Content-Encoding: gzip"
HANG_UP = None


class Connection(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.connections += 1
        with suppress(OSError):
            while self.rfile.peek():
                head = b"".join(iter(self.rfile.readline, b"\r\n")).decode()
                self.server.heads.append(head)
                self.rfile.read(int(head.partition("Content-Length: ")[2].split()[0]))
                for piece in self.server.pieces():
                    if piece is HANG_UP:
                        return
                    self.wfile.write(piece)
        self.server.closed += 1


@pytest.fixture
def raw():
    """A provider that answers each request with the bytes of `pieces()`."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Connection) as server:
        server.daemon_threads, server.heads, server.connections, server.closed = True, [], 0, 0
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def ask(raw, start):
    """Starts a proxy in front of `raw`, and gives a function that asks it once."""

    def ask(base_url=f"http://{raw.address}/v1", **provider):
        providers = {"fake": {"base_url": base_url, **provider}}
        return start(providers=providers, limits={"max_upstream_bytes": 1_000_000}).post

    return ask


def text(reply):
    return reply.json()["choices"][0]["message"]["content"]


ANSWERS = {
    "a length": ([response(HI)], 1),
    "a byte at a time": ([bytes([byte]) for byte in response(HI)], 1),
    "chunks and a trailer": ([chunked(HI[:9], HI[9:]), b"0\r\nServer-Timing: a\r\n\r\n"], 1),
    "interim answers": ([b"HTTP/1.1 103 Early\r\nContent-Encoding: gzip\r\n\r\n", response(HI)], 1),
    "bare line feeds": ([response(HI).replace(b"\r\n", b"\n")], 1),
    "a Latin-1 header": ([response(HI, b"Server: caf\xe9")], 1),
    "gzip": ([response(gzip.compress(HI + b" " * 600_000), GZIP)], 1),
    "gzip in members": ([response(b"".join(map(gzip.compress, (HI[:9], b"", HI[9:]))), GZIP)], 1),
    "ended by closing": ([response(HI, length=False), HANG_UP], 2),
    "asking to close": ([response(HI, b"Connection: close")], 2),
    "a second answer": ([response(HI) + response(completion("Not yours."))], 2),
}


@pytest.mark.parametrize(("pieces", "connections"), ANSWERS.values(), ids=ANSWERS)
def test_every_framing_is_read_and_only_a_clean_connection_is_used_again(
    raw, ask, pieces, connections
):
    raw.pieces, post = lambda: pieces, ask()
    assert [text(post()), text(post())] == ["Hi.", "Hi."]
    assert raw.connections == connections


FAULTS = {
    "short of its length": (lambda: [response(HI + b"  ")[:-1], HANG_UP], "connection was lost"),
    "without the last chunk": (lambda: [chunked(HI), HANG_UP], "connection was lost"),
    "another protocol": (lambda: [b"SSH-2.0-OpenSSH\r\n"], "not HTTP"),
    "endless headers": (
        lambda: chain([b"HTTP/1.1 200 OK\r\n"], repeat(b"A: b\r\n" * 999)),
        "headers are too long",
    ),
    "endless trailers": (
        lambda: chain([chunked(HI), b"0\r\nA: "], repeat(b"b" * 9999)),
        "headers are too long",
    ),
    "broken gzip": (lambda: [response(HI, GZIP)], "not valid gzip"),
    "a gzip bomb": (
        lambda: [response(gzip.compress(b" " * 20_000_000), GZIP)],
        "max_upstream_bytes",
    ),
}


@pytest.mark.parametrize(("pieces", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_broken_answer_is_an_error_that_names_the_cause(raw, ask, pieces, cause):
    raw.pieces = pieces
    reply = ask()()
    assert reply.status_code == 502
    assert cause in reply.text


def test_an_answer_that_stalls_times_out(raw, ask):
    raw.pieces = lambda: [response(HI)[:-1]]
    assert ask(timeout=0.1)().status_code == 504


def test_an_idle_connection_is_closed(raw, ask, monkeypatch):
    monkeypatch.setattr("connectors.http.wire.KEEP_ALIVE_SECONDS", 0.05)
    raw.pieces, post = lambda: [response(HI)], ask()
    assert text(post()) == "Hi."
    wait_for(lambda: raw.closed)
    assert (text(post()), raw.connections) == ("Hi.", 2)


def test_an_http_proxy_gets_the_whole_url_and_its_own_password(raw, ask, monkeypatch):
    for name in ("http_proxy", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    raw.pieces = lambda: [response(HI)]
    with monkeypatch.context() as patch:
        patch.setenv("HTTP_PROXY", f"ann:pw@{raw.address}")
        post = ask(base_url="http://models.invalid/v1")
    assert text(post()) == "Hi."
    assert raw.heads[0].startswith("POST http://models.invalid/v1/chat/completions HTTP/1.1\r\n")
    assert "Proxy-Authorization: Basic YW5uOnB3\r\n" in raw.heads[0]
