"""The other proxies: how each is installed, and the settings that suit it best."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from pathlib import Path

from benchmarks.client import Client
from benchmarks.contender import Contender
from benchmarks.processes import LAUNCHERS, ROOT, Server, free_port, serving
from benchmarks.rig import Rig
from benchmarks.workloads import KEY, MODEL, Json, Workload

HOME = Path(os.environ.get("TOOLWEAVE_PEERS", "~/.cache/toolweave-peers")).expanduser().resolve()
#: Portkey has no setting for its address, and would listen on every interface.
LOOPBACK = ROOT / "tests" / "interop" / "loopback.cjs"


class Peer(Contender):
    title: str
    package: str
    version: str

    @property
    def home(self) -> Path:
        return HOME / self.name

    def install(self) -> None:
        """Into a folder of its own, unless this version is there already."""
        receipt = self.home / f"installed-{self.version}"
        if not receipt.exists():
            self.home.mkdir(parents=True, exist_ok=True)
            for command in self._installation():
                subprocess.run(command, cwd=self.home, check=True)
            receipt.touch()

    def _installation(self) -> list[list[str]]:
        pip = ["uv", "pip"] if shutil.which("uv") else [sys.executable, "-m", "pip"]
        python = str(self.home / "bin" / "python")
        wanted = ["--quiet", f"{self.package}=={self.version}"]
        if pip[0] == "uv":
            install = [*pip, "install", "--python", python, "--compile-bytecode", *wanted]
        else:
            install = [*pip, "--python", python, "install", *wanted]
        return [[sys.executable, "-m", "venv", "--without-pip", "."], install]


def _hosted_tools(workload: Workload, **fields: str) -> Json:
    tool = {"type": "mcp", "server_label": "shop", "require_approval": "never", **fields}
    return {"tools": [tool]} if workload.source else {}


class LiteLlm(Peer):
    name, title, package, version = "litellm", "LiteLLM", "litellm[proxy]", "1.108.22"

    def can_run(self, workload: Workload) -> bool:
        return workload.face == "chat"

    def serve(self, rig: Rig, workload: Workload) -> AbstractAsyncContextManager[Server]:
        model = {"model": f"openai/{MODEL}", "api_base": f"{rig.url}/v1", "api_key": KEY}
        config: Json = {
            "model_list": [{"model_name": MODEL, "litellm_params": model}],
            "general_settings": {"master_key": KEY, "disable_spend_logs": True},
        }
        if workload.source:
            server = {"url": rig.source_url(workload), "transport": "http"}
            if workload.source == "mcp":
                server["protocol_version"] = "2026-07-28"
            config["mcp_servers"] = {"shop": server}
        folder, port = rig.new_folder(), free_port()
        (folder / "config.yaml").write_text(json.dumps(config))
        bundled = (
            "MODEL_COST_MAP ANTHROPIC_BETA_HEADERS AUTOROUTER_PRESETS BLOG_POSTS POLICY_TEMPLATES"
        )
        env = {f"LITELLM_LOCAL_{name}": "True" for name in bundled.split()} | {
            "LITELLM_TELEMETRY_DISABLED": "true",
            "HF_HUB_OFFLINE": "1",
            "LITELLM_MODE": "PRODUCTION",
            "LITELLM_LOG": "ERROR",
        }
        options = f"--config config.yaml --host 127.0.0.1 --port {port} --keepalive_timeout 75"
        command = [self.home / "bin" / "litellm", *options.split()]
        return serving(command, port, folder, env=env, ready="/health/liveliness")

    def client(self, rig: Rig, workload: Workload, url: str) -> Client:
        fields = _hosted_tools(workload, server_url="litellm_proxy/mcp/shop")
        return Client(url, replace(workload, fields=fields))


class Portkey(Peer):
    name, title, package, version = "portkey", "Portkey", "@portkey-ai/gateway", "1.15.2"
    checks_keys = False  # It passes the caller's key on to the provider.
    warm_up = 6  # Node compiles hot code as it goes.

    def _installation(self) -> list[list[str]]:
        # Its streams fail on later versions of this library.
        manifest = {
            "dependencies": {self.package: self.version},
            "overrides": {"@hono/node-server": "1.14.1"},
        }
        (self.home / "package.json").write_text(json.dumps(manifest))
        return [["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"]]

    def can_run(self, workload: Workload) -> bool:
        return workload.source is None

    def serve(self, rig: Rig, workload: Workload) -> AbstractAsyncContextManager[Server]:
        port = free_port()
        script = self.home / "node_modules" / self.package / "build" / "start-server.js"
        command = ["node", "-r", LOOPBACK, script, "--headless", f"--port={port}"]
        return serving(command, port, rig.new_folder(), env={"NODE_ENV": "production"}, ready="/")

    def client(self, rig: Rig, workload: Workload, url: str) -> Client:
        headers = {"x-portkey-provider": "openai", "x-portkey-custom-host": f"{rig.url}/v1"}
        return Client(url, workload, headers)


class Smg(Peer):
    name, title, package, version = "smg", "SMG", "smg", "1.13.0"

    def can_run(self, workload: Workload) -> bool:
        return workload.face == "chat"

    def serve(self, rig: Rig, workload: Workload) -> AbstractAsyncContextManager[Server]:
        folder, port = rig.new_folder(), free_port()
        options = (
            f"launch --backend openai --worker-urls {rig.url} --api-key {KEY} --log-level warn"
            f" --host 127.0.0.1 --port {port} --disable-tokenizer-autoload --history-backend none"
            f" --prometheus-host 127.0.0.1 --prometheus-port {free_port()}"
        )
        if workload.source:
            server = {"name": "shop", "protocol": "streamable", "url": rig.source_url(workload)}
            (folder / "mcp.yaml").write_text(json.dumps({"servers": [server]}))
            options += " --mcp-config-path mcp.yaml"
        command = [self.home / "bin" / "smg", *options.split()]
        return serving(command, port, folder, env={"HF_HUB_OFFLINE": "1"}, ready="/readiness")

    def client(self, rig: Rig, workload: Workload, url: str) -> Client:
        if workload.source:  # It runs tools on this API only.
            workload = replace(workload, face="responses", fields=_hosted_tools(workload))
        return Client(url, workload)


class FastMcp(Peer):
    name, title, package, version = "fastmcp", "FastMCP", "fastmcp", "4.2.12"

    def _installation(self) -> list[list[str]]:
        environment, install = super()._installation()
        return [environment, [*install, "uvloop", "httptools"]]

    def can_run(self, workload: Workload) -> bool:
        return workload.face == "mcp"

    def serve(self, rig: Rig, workload: Workload) -> AbstractAsyncContextManager[Server]:
        port = free_port()
        script = [self.home / "bin" / "python", LAUNCHERS / "fastmcp_proxy.py"]
        command = [*script, rig.source_url(workload), port, f"/mcp/{MODEL}", KEY]
        return serving(command, port, rig.new_folder(), env={"FASTMCP_CHECK_FOR_UPDATES": "off"})


PEERS = {peer.name: peer for peer in (LiteLlm(), Portkey(), Smg(), FastMcp())}
