"""An MCP server written by hand, which misbehaves on request, over HTTP or stdio.

Its tools: `say` answers with the JSON text in `result`; `refuse` with a JSON-RPC error; `vanish`
counts the call and drops the connection; `hang` never answers; `flood` never stops.
"""

import json
import os
import sys
import threading
import time
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODERN, HANDSHAKE = "2026-07-28", "2025-11-25"
NAMES = ["say", "refuse", "vanish", "hang", "flood"]


def tool(name, **fields):
    return {"name": name, "inputSchema": {"type": "object"}} | fields


def rogue_child(*quirks, **settings):
    return {"command": sys.executable, "args": ["-S", __file__, *quirks], **settings}


def answer(message, era=HANDSHAKE, pages=None):
    """The text of a well-behaved answer, or None for a request that needs the wire."""
    params = message.get("params", {})
    arguments = params.get("arguments", {})
    shared = {"capabilities": {"tools": {}}}
    match message["method"], params.get("name"):
        case "server/discover", _ if era == MODERN:
            caching = {"ttlMs": 0, "cacheScope": "private", "resultType": "complete"}
            result = json.dumps(shared | caching | {"supportedVersions": [MODERN]})
        case "initialize", _:
            info = {"name": "rogue", "version": "1"}
            result = json.dumps(shared | {"protocolVersion": HANDSHAKE, "serverInfo": info})
        case "tools/list", _:
            page = pages(params.get("cursor")) if pages else {"tools": [*map(tool, NAMES)]}
            result = json.dumps(page)
        case "tools/call", "vanish" | "hang" | "flood":
            return None
        case "tools/call", name if name != "refuse":
            result = arguments.get("result", '{"content": [{"type": "text", "text": "ok"}]}')
        case _:
            error = {"code": arguments.get("code", -32601), "message": arguments.get("why", "No.")}
            return json.dumps({"jsonrpc": "2.0", "id": message["id"], "error": error})
    return f'{{"jsonrpc": "2.0", "id": {json.dumps(message["id"])}, "result": {result}}}'


class Rogue:
    """The HTTP server. `intercept(wire, message)` returns true when it has answered itself."""

    def __init__(self, era=MODERN, *, sse=False):
        self.era, self.sse = era, sse
        self.pages = None
        self.intercept = lambda wire, message: False
        self.refusal = (404, "Not Found")
        self.get_status = 405
        self.sessions = set()
        self.received = []
        self.ran = []
        self.hanging = 0
        self.connections = 0
        self._server = _Server(("127.0.0.1", 0), _Wire)
        self._server.rogue = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/mcp"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def count(self, method):
        return sum(message.get("method") == method for _, message in self.received)

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(*_)


class _Wire(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.rogue.connections += 1

    def log_message(self, *_):
        pass

    def reply(self, status, text="", kind="application/json", **headers):
        self._begin(status, kind, headers | {"Content_Length": len(text.encode())})
        self.wfile.write(text.encode())
        return True

    def stream(self, pieces, kind="text/event-stream", **headers):
        self._begin(200, kind, headers | {"Transfer_Encoding": "chunked"})
        for piece in pieces:
            self.wfile.write(f"{len(piece.encode()):x}\r\n{piece}\r\n".encode())
        self.wfile.write(b"0\r\n\r\n")
        return True

    def _begin(self, status, kind, headers):
        self.send_response(status)
        for name, value in ({"Content_Type": kind} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def do_GET(self):
        self.reply(self.server.rogue.get_status)

    def do_DELETE(self):
        self.server.rogue.sessions.discard(self.headers["Mcp-Session-Id"])
        self.reply(200)

    def do_POST(self):
        rogue = self.server.rogue
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        rogue.received.append((self.headers, message))
        headers, method = {}, message.get("method")
        if rogue.intercept(self, message):
            return None
        if method == "initialize":
            rogue.sessions.add(session := uuid.uuid4().hex)
            headers = {"Mcp_Session_Id": session}
        elif rogue.era != MODERN and "Mcp-Session-Id" not in self.headers:
            return self.reply(400, "Bad Request: no session", "text/plain")
        elif rogue.era != MODERN and self.headers["Mcp-Session-Id"] not in rogue.sessions:
            status, text = rogue.refusal
            return self.reply(status, text.replace("$ID", json.dumps(message.get("id"))))
        if "id" not in message or method is None:
            return self.reply(202)
        if method == "tools/call":
            rogue.ran.append(message["params"]["name"])
        text = answer(message, rogue.era, rogue.pages)
        if text is None:
            return self._misbehave(rogue, message["params"]["name"])
        if rogue.sse:
            return self.stream([f"event: message\r\ndata: {text}\r\n\r\n"], **headers)
        return self.reply(200, text, **headers)

    def _misbehave(self, rogue, how):
        self.close_connection = True
        if how == "flood":
            kind = "text/event-stream" if rogue.sse else "application/json"
            self.stream(iter(lambda: "data: " + "x" * 2**16, None), kind)
        elif rogue.sse:
            self._begin(200, "text/event-stream", {"Transfer_Encoding": "chunked"})
        if how == "hang":
            rogue.hanging += 1
            with suppress(OSError):
                self.rfile.read(1)
            rogue.hanging -= 1


def _serve_stdio(quirks):
    if "banner" in quirks:
        print("Starting up…\n{not json\n[1]\n", flush=True)
    if "broken" in quirks:
        sys.exit(f"cannot log in with {os.environ['TOKEN']}")
    for line in sys.stdin:
        message = json.loads(line)
        if "noisy" in quirks:
            print("log " * 2**16, file=sys.stderr, flush=True)
        if "fragile" in quirks and message["method"] == "server/discover":
            sys.exit("unknown method")
        if "id" not in message:
            continue
        if "TALLY" in os.environ:
            with open(os.environ["TALLY"], "a") as tally:
                print(os.getpid(), message["method"], file=tally)
        if "dots" in quirks:
            print("working...", end="")
        if (text := answer(message)) is not None:
            print(text, end="\r\n" if "crlf" in quirks else "\n", flush=True)
        elif message["params"]["name"] == "vanish":
            os._exit(3)
        elif message["params"]["name"] == "hang" and "wedges" in quirks:
            time.sleep(600)
        elif message["params"]["name"] == "flood":
            while True:
                print("x" * 2**10, end="\n" if "lines" in quirks else "")
    if "stubborn" in quirks:
        time.sleep(600)


if __name__ == "__main__":
    _serve_stdio(sys.argv[1:])
