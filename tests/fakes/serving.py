"""Runs ASGI apps and `toolweave` itself on loopback."""

import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import uvicorn

import proxy


def wait_for(condition, seconds=30):
    """Poll until `condition()` is truthy, and return its value. The limit only ends a hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return value


def free_port():
    """A port that a server can ask for, and that no test running meanwhile is given."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            listener.accept()[0].close()  # Closing first leaves the port in TIME_WAIT.
    return address[1]


class Served:
    """An ASGI app on a loopback port, in a thread of its own."""

    def __init__(self, app, port=0, **options):
        listener = socket.create_server(("127.0.0.1", port))
        self.port = listener.getsockname()[1]
        self.url = f"{'https' if 'ssl_certfile' in options else 'http'}://127.0.0.1:{self.port}"
        defaults = {"log_config": None, "proxy_headers": False, "timeout_graceful_shutdown": 1}
        self._server = uvicorn.Server(
            uvicorn.Config(app, ws="none", access_log=False, **defaults | options)
        )
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        wait_for(lambda: self._server.started or not self._thread.is_alive())
        assert self._server.started, "the app failed to start"

    def stop(self):
        self._server.should_exit = True
        self._thread.join(30)


def toolweave(*args, env=None, **options):
    """Start the command from the same package that the tests import."""
    path = str(Path(proxy.__file__).parent.parent)
    return subprocess.Popen(
        [sys.executable, "-m", "proxy", *map(str, args)],
        env=os.environ | {"PYTHONPATH": path, "COLUMNS": "200"} | (env or {}),
        text=True,
        **options,
    )


def run_toolweave(*args, input=None, **options):
    """Run the command to its end. `stdout` holds both of its output streams."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with toolweave(*args, **pipes, **options) as process:
        try:
            output, _ = process.communicate(input, timeout=120)
        finally:
            process.kill()
    return subprocess.CompletedProcess(args, process.returncode, output)
