"""PostgreSQL and Redis on loopback, each with a port and a folder of its own."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import redis

from fakes.serving import free_port, wait_for

PASSWORD = "canary-password"


@contextmanager
def _frozen(pid):
    """A server that keeps its connections open and answers nothing."""
    main = psutil.Process(pid)
    main.suspend()
    processes = main.children()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.suspend()
    try:
        yield
    finally:
        for process in (*processes, main):
            with suppress(psutil.NoSuchProcess):
                process.resume()


class Postgres:
    def __init__(self):
        self.port = free_port()
        self._server = f"postgresql://toolweave:{PASSWORD}@127.0.0.1:{self.port}"
        self.url = f"{self._server}/toolweave"
        self._user = "postgres" if os.getuid() == 0 else None  # It refuses to run as root.

    def create(self, folder):
        self._folder = Path(folder)
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(folder, self._user)
        # A linguistic collation, as most real databases have.
        locale = "--locale=C.UTF-8 --locale-provider=icu --icu-locale=en"
        account = "--username=toolweave --auth=scram-sha-256 --pwfile=password"
        self._control("init", "-o", f"{locale} {account} --no-sync")

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self._folder} -c fsync=off -N 200"
        self._control("start", "--log", "log", "-o", options)

    def stop(self):
        """As in a crash."""
        self._control("stop", "--mode", "immediate")

    def frozen(self):
        return _frozen(int((self._folder / "data/postmaster.pid").read_text().split()[0]))

    def empty(self):
        with psycopg.connect(f"{self._server}/postgres", autocommit=True) as connection:
            connection.execute("DROP DATABASE IF EXISTS toolweave (FORCE)")
            connection.execute("CREATE DATABASE toolweave")

    def _control(self, *words):
        pg_ctl = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
        command = [pg_ctl, "--pgdata", "data", "--silent", *words]
        subprocess.run(command, check=True, user=self._user, cwd=self._folder)


class Redis:
    def __init__(self, folder):
        self._folder = folder
        self._port = free_port()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self._port}/0"

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self._port), "--requirepass", PASSWORD]
        self._process = subprocess.Popen(
            ["redis-server", *options, "--save", ""], cwd=self._folder, stdout=subprocess.DEVNULL
        )
        wait_for(self._answers)

    def _answers(self):
        with suppress(redis.ConnectionError), redis.from_url(self.url) as client:
            return client.ping()

    def stop(self):
        self._process.kill()
        self._process.wait()

    def frozen(self):
        return _frozen(self._process.pid)
