"""`toolweave serve`."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from functools import partial

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from proxy.api.access import is_loopback
from proxy.app import create_app
from proxy.config.errors import ConfigError
from proxy.config.loading import load_config
from proxy.config.schema import Config
from proxy.logs import log_to_stderr
from proxy.observe.workers import shared_metrics

log = logging.getLogger("toolweave")

BACKLOG = 4096
# Longer than load balancers keep an idle connection, so that they are the ones to close it.
KEEP_ALIVE_SECONDS = 75


def run_server(config: Config, host: str, port: int, workers: int) -> None:
    if not config.keys and not is_loopback(host):
        fix = "add `keys` to the configuration (`toolweave key` prints one), or use 127.0.0.1"
        raise ConfigError([("--host", f"without keys, Toolweave serves loopback only; {fix}")])
    gc.freeze()
    gc.enable()
    listener = listen(host, port)
    log_to_stderr()
    shown = f"[{host}]" if ":" in host else host
    log.info("Serving on http://%s:%d/v1", shown, listener.getsockname()[1])
    if workers > 1:
        log.info("Each of the %d workers has its own MCP sessions and children.", workers)
    settings = server_settings(config, workers)
    if workers > 1:
        supervisor = Multiprocess(settings, [listener])
        with shared_metrics():
            supervisor.run()
        sys.exit(any((process.exitcode or 0) > 0 for process in supervisor.processes))
    # Uvicorn raises the signal again once it has shut down, which would read as a failure.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with suppress(KeyboardInterrupt):
        uvicorn.Server(settings).run([listener])


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if (error.errno or 0) > 0 else "Unknown host"  # type: ignore[arg-type]
        problem = f"cannot listen on {host}:{port} ({cause}); choose another --host or --port"
        raise ConfigError([("", problem)]) from None


def server_settings(config: Config, workers: int) -> uvicorn.Config:
    return uvicorn.Config(
        partial(_start_worker, config),
        factory=True,
        workers=workers,
        lifespan="on",
        ws="none",
        backlog=BACKLOG,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=config.limits.shutdown_seconds,
        timeout_worker_healthcheck=30,
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_config=None,
    )


def _start_worker(config: Config) -> ASGIApp:
    log_to_stderr()
    if sys.platform != "win32":
        import resource

        # Each open stream holds two sockets, and the usual soft limit is 1,024.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_stop_with, args=(parent,), daemon=True).start()
        config = _as_it_is_now(config)
    # Requests make many short-lived containers and few cycles, so collecting often is waste.
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)
    return create_app(config)


def _as_it_is_now(config: Config) -> Config:
    """A worker that is started again must not bring back keys that the file has since lost."""
    try:
        return load_config(config.path) if config.path else config
    except ConfigError as mistake:
        log.error("This worker cannot start, and will try again. %s", mistake)
        time.sleep(2)
        sys.exit(1)


def _stop_with(parent: multiprocessing.process.BaseProcess) -> None:
    """A worker whose supervisor was killed would hold the port for ever."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
