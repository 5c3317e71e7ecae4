"""Reads the `mcp.json` of Claude Desktop, Cursor and VS Code as sources."""

import os
import re
import shlex
from collections.abc import Container
from pathlib import Path
from typing import Any

from connectors.json import Json
from proxy.config.errors import ConfigError, suggestion
from proxy.config.files import read_file
from proxy.config.loading import expand

# What an editor shows or asks, which says nothing about the server.
_EDITOR_KEYS = {"autoApprove", "alwaysAllow", "description", "dev", "gallery", "version", "name"}
_KIND_KEYS = ("type", "transport", "transportType")
_RENAMED = {
    "serverUrl": "url",
    "httpUrl": "url",
    "tools": "include",
    "disabledTools": "exclude",
}
_VARIABLE = re.compile(r"/|(env|input):.*|[A-Za-z_]\w*(:-.*)?")
_COMMENT_KEY = re.compile(r"//.*|[_$]*comments?")
_TRANSPORTS = ("stdio", "http", "streamablehttp", "sse")


def read_mcp_json(path: Path) -> dict[str, Json]:
    data = read_file(path, as_json=True)
    try:
        sources: dict[str, Json] = {}
        for label, server in _servers(data).items():
            if _COMMENT_KEY.fullmatch(label) and not isinstance(server, dict):
                continue
            if not isinstance(server, dict):
                raise ConfigError([(label, "expected an object with a `command` or a `url`")])
            if server.get("disabled") or server.get("enabled") is False:
                continue
            name = re.sub(r"[^\w.-]+", "_", label.strip())[-64:].lstrip(".-")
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
    kind = str(next(filter(None, map(server.get, _KIND_KEYS)), "http"))
    transport = re.sub(r"[-_\s]", "", kind.lower())
    if transport not in _TRANSPORTS:
        fix = suggestion(kind, ("stdio", "http", "sse"))
        raise ConfigError([(f"{label}.type", f"unknown transport. {fix}")])
    read = {*_KIND_KEYS, "disabled", "enabled", *_EDITOR_KEYS}
    source = {
        _RENAMED.get(key, key): value
        for key, value in server.items()
        if key not in read and not _COMMENT_KEY.fullmatch(key) and value not in (None, "", {}, [])
    }
    if "envFile" in source:
        fix = "is not read; give each variable under `env`, as `${env:NAME}`"
        raise ConfigError([(f"{label}.envFile", fix)])
    env = source.pop("env", None)
    if env and "command" in source:
        source["env"] = _as_variables(env)
    source |= _command_line(source)
    # `mcp-remote` and its like expand `${NAME}` in their arguments themselves, from their `env`.
    own = env if isinstance(env, dict) else ()
    source = {
        key: _with_our_variables(value, f"{label}.{key}", path, own if key == "args" else ())
        for key, value in source.items()
    }
    return source | ({"transport": "sse"} if transport == "sse" else {})


def _as_variables(env: Any) -> Any:
    if not isinstance(env, dict):
        return env
    return {k: str(v) if isinstance(v, float) else v for k, v in env.items() if v is not None}


def _command_line(source: Json) -> Json:
    """Cursor takes a whole command line as `command`. A path with spaces stays one."""
    line = source.get("command")
    if "args" in source or not isinstance(line, str) or not re.match(r"[\w.-]+ +\S", line):
        return {}
    try:
        command, *args = shlex.split(line)
    except ValueError:
        return {}
    return {} if "\\" in line or os.path.exists(line) else {"command": command, "args": args}


def _with_our_variables(value: Any, place: str, path: Path, kept: Container[str]) -> Any:
    """Rewrite the editors' `${…}` forms as ours. Any other dollar sign is text, as it is there."""
    if isinstance(value, dict):
        return {k: _with_our_variables(v, f"{place}.{k}", path, kept) for k, v in value.items()}
    if isinstance(value, list):
        return [_with_our_variables(item, place, path, kept) for item in value]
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
        if name is None or name in kept or not _VARIABLE.fullmatch(name):
            return match[0].replace("$", "$$")
        if name.startswith("input:"):
            fix = "replace it with `${env:NAME}` and set that variable"
            raise ConfigError([(place, f"`{match[0]}` asks the editor's user; {fix}")])
        if name in known:
            return known[name].replace("$", "$$")
        return f"${{{name.removeprefix('env:')}}}"

    return re.sub(r"\$\{([^}]+)\}|\$", rewrite, value) if isinstance(value, str) else value
