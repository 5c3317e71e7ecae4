"""Reads the `mcp.json` of Claude Desktop, Cursor and VS Code as sources."""

import os
import re
from pathlib import Path
from typing import Any

from connectors.json import Json
from proxy.config.errors import ConfigError, suggestion
from proxy.config.files import read_file
from proxy.config.loading import expand

# What an editor shows or asks, which says nothing about the server.
_EDITOR_KEYS = {"autoApprove", "alwaysAllow", "description", "dev", "gallery", "version", "name"}
_RENAMED = {"serverUrl": "url", "disabledTools": "exclude"}
_TRANSPORTS = ("stdio", "http", "streamablehttp", "sse")


def read_mcp_json(path: Path) -> dict[str, Json]:
    data = read_file(path, as_json=True)
    try:
        sources: dict[str, Json] = {}
        for label, server in _servers(data).items():
            if not isinstance(server, dict):
                raise ConfigError([(label, "expected an object with a `command` or a `url`")])
            if server.get("disabled") or server.get("enabled") is False:
                continue
            name = re.sub(r"[^\w.-]+", "_", label.strip()).lstrip(".-")
            if name in sources:
                raise ConfigError([(label, f"reads as `{name}`, like another server; rename it")])
            sources[name] = _source(label, server, path.absolute())
        return dict(expand(sources))
    except ConfigError as error:
        raise ConfigError(error.problems, str(path)) from None


def _servers(data: Any) -> Json:
    if isinstance(data, dict):
        data = data.get("mcp", data)  # VS Code's settings.json
    keys = [key for key in ("mcpServers", "servers") if isinstance(data, dict) and key in data]
    if len(keys) != 1 or not isinstance(data[keys[0]] or {}, dict):
        raise ConfigError([("", "expected one object named `mcpServers` or `servers`")])
    return data[keys[0]] or {}


def _source(label: str, server: Json, path: Path) -> Json:
    kind = str(server.get("type") or server.get("transport") or "http")
    transport = re.sub(r"[-_\s]", "", kind.lower())
    if transport not in _TRANSPORTS:
        fix = suggestion(kind, ("stdio", "http", "sse"))
        raise ConfigError([(f"{label}.type", f"unknown transport. {fix}")])
    read = {"type", "transport", "disabled", "enabled", *_EDITOR_KEYS}
    source = {
        _RENAMED.get(key, key): _with_our_variables(value, f"{label}.{key}", path)
        for key, value in server.items()
        if key not in read and value not in (None, {}, [])
    }
    return source | ({"transport": "sse"} if transport == "sse" else {})


def _with_our_variables(value: Any, place: str, path: Path) -> Any:
    """Rewrite the editors' `${…}` forms as ours. Any other dollar sign is text, as it is there."""
    if isinstance(value, dict):
        return {k: _with_our_variables(v, f"{place}.{k}", path) for k, v in value.items()}
    if isinstance(value, list):
        return [_with_our_variables(item, place, path) for item in value]
    workspace = path.parent.parent if path.parent.name in (".vscode", ".cursor") else path.parent
    known = {
        "workspaceFolder": str(workspace),
        "workspaceFolderBasename": workspace.name,
        "userHome": str(Path.home()),
        "pathSeparator": os.sep,
        "/": os.sep,
    }

    def rewrite(match: re.Match[str]) -> str:
        name = match[1]
        if name is None:
            return "$$"
        if name.startswith("input:"):
            fix = "replace it with `${env:NAME}` and set that variable"
            raise ConfigError([(place, f"`{match[0]}` asks the editor's user; {fix}")])
        if name in known:
            return known[name].replace("$", "$$")
        return f"${{{name.removeprefix('env:')}}}"

    return re.sub(r"\$\{([^}]+)\}|\$", rewrite, value) if isinstance(value, str) else value
