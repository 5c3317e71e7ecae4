"""Toolweave as a contender: this checkout, with a key and otherwise its defaults."""

import json
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks import content, stores
from benchmarks.contender import Contender
from benchmarks.processes import ROOT, Server, free_port, serving
from benchmarks.rig import Rig
from benchmarks.workloads import KEY, MODEL, Json, Workload

DATABASE = "toolweave.db"


@dataclass
class Toolweave(Contender):
    name = "toolweave"

    workers: int = 1
    #: By default, a new one for each start.
    folder: Path | None = None
    env: dict[str, str] = field(default_factory=dict)
    #: Beyond the workload's own.
    sources: Json = field(default_factory=dict)

    @asynccontextmanager
    async def serve(self, rig: Rig, workload: Workload) -> AsyncIterator[Server]:
        folder, port = self.folder or rig.new_folder(), free_port()
        config = _config(rig, workload)
        config["sources"] |= self.sources
        _write_files(folder, workload)
        module = "benchmarks.launchers.unobserved" if workload.observed == "not" else "proxy"
        command = [sys.executable, "-m", module, "serve", "--port", port, "--workers", self.workers]
        env = dict(self.env)
        if workload.observed == "traced":
            env["OTEL_EXPORTER_OTLP_ENDPOINT"] = rig.url
        start = partial(serving, command, port, folder, env=env, ready="/ready")
        async with AsyncExitStack() as stack:
            if workload.store == "postgresql":
                config |= {"store": stack.enter_context(stores.postgresql()), "secret_key": KEY}
            (folder / "toolweave.yaml").write_text(json.dumps(config))
            if workload.stored_turns:
                async with start():
                    pass  # That made the tables.
                stores.fill(folder / DATABASE, workload.stored_turns)
            yield await stack.enter_async_context(start())


def _config(rig: Rig, workload: Workload) -> Json:
    provider = {"base_url": f"{rig.url}/v1", "api_key": KEY, "api": workload.provider_api}
    gateway = {"model": f"@fake/{MODEL}", "sources": ["*"], **workload.gateway}
    config: Json = {
        "providers": {"fake": provider},
        "sources": {},
        "gateways": {MODEL: gateway},
        "keys": {"benchmark": {"key": KEY}},
    }
    if workload.source:
        config["sources"]["shop"] = source_for(rig, workload)
    if workload.source == "functions":
        config["hook_key"] = KEY
    if workload.documents:
        config["sources"]["handbook"] = {"documents": "handbook"}
    if workload.skills:
        config["skills_dir"], gateway["skills"] = "skills", ["*"]
    if "WebSearch" in workload.gateway.get("builtin_tools", ()):
        config["web_search"] = {"service": "searxng", "url": rig.url}
    return config


def source_for(rig: Rig, workload: Workload) -> Json:
    if workload.source == "stdio":
        command, *args = [*rig.fakes_command, workload.name]
        return {"command": command, "args": args, "cwd": str(ROOT)}
    if workload.source == "functions":
        functions = [
            {
                "name": tool["name"],
                "description": tool["description"],
                "contentFormat": tool["inputSchema"],
                "callbackUrl": rig.source_url(workload),
            }
            for tool in content.tools(workload.tools)
        ]
        return {"functions": functions}
    return {"url": rig.source_url(workload)}


def _write_files(folder: Path, workload: Workload) -> None:
    files = {f"skills/skill-{n}/SKILL.md": content.skill(n) for n in range(workload.skills)}
    files |= {f"handbook/page-{n}.md": content.document(n) for n in range(workload.documents)}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
