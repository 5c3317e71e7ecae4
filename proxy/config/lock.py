"""The lock file: the tool definitions that an admin has accepted, by source."""

import json
from pathlib import Path

from connectors.json import Json
from proxy.config.errors import ConfigError
from proxy.config.schema import Config

#: Source name → tool name → MCP definition.
Lock = dict[str, dict[str, Json]]


def lock_path(config: Config) -> Path:
    return config.folder / "toolweave.lock"


def read_lock(config: Config) -> Lock:
    path = lock_path(config)
    try:
        sources = json.loads(path.read_bytes())["sources"]
        return {name: {tool["name"]: tool for tool in tools} for name, tools in sources.items()}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        problem = f"is not a readable lock file ({error}); restore it, or delete it and lock again"
        raise ConfigError([("", problem)], str(path)) from None


def write_lock(config: Config, lock: Lock) -> None:
    sources = {name: [tools[tool] for tool in sorted(tools)] for name, tools in lock.items()}
    text = json.dumps({"version": 1, "sources": sources}, indent=2, sort_keys=True)
    # A running proxy watches the file, and must never see half of it.
    partial = lock_path(config).with_suffix(".lock.new")
    try:
        partial.write_text(f"{text}\n", encoding="utf-8")
        partial.replace(lock_path(config))
    except OSError as error:
        problem = f"cannot be written ({error.strerror}); check that its folder is writable"
        raise ConfigError([("", problem)], str(lock_path(config))) from None
