"""Runs one command in a new virtual bash, inside a sandbox child."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import suppress
from threading import Lock

import msgspec
from bashkit import Bash, BuiltinContext, BuiltinResult, ExecutionProfile, FileSystem

from connectors.json import Json
from connectors.tools.sandbox_child import ask, serve

HOME = "/home/workspace"
KEPT_FOLDERS = (HOME, "/tmp")
MAX_STATEMENTS = 100_000
_A_YEAR = 365 * 86400
_asking = Lock()


class Entry(msgspec.Struct, array_like=True):
    path: str
    kind: str
    mode: int
    data: bytes = b""


class Workspace(msgspec.Struct):
    """What outlives a command. Bashkit's own snapshots would also carry its spent budgets."""

    cwd: str = HOME
    variables: dict[str, str] = {}
    entries: list[Entry] = []


def run(job: Json) -> Json:
    before = zlib.decompress(b64decode(job["workspace"])) if job["workspace"] else b""
    workspace = msgspec.msgpack.decode(before, type=Workspace) if before else Workspace()
    bash = Bash(
        username="workspace",
        cwd=workspace.cwd,
        env=workspace.variables,
        profile=ExecutionProfile.Interactive,
        max_commands=MAX_STATEMENTS,
        max_loop_iterations=MAX_STATEMENTS,
        max_memory=64 * 1024 * 1024,
        timeout_seconds=_A_YEAR,  # Its clock would count waits for tools.
        custom_builtins=dict.fromkeys(job["commands"], _call_tool),
    )
    files = bash.fs()
    _write(files, workspace.entries)
    with suppress(RuntimeError):  # A file has taken its place, and `cd` gets out of there.
        files.mkdir(workspace.cwd, recursive=True)
    for name, folder in job["skills"].items():
        files.mkdir(f"/skills/{name}", recursive=True)
        with suppress(RuntimeError, ValueError, OSError):  # It was deleted since the start.
            bash.mount(f"/skills/{name}", FileSystem.real(folder), read_only=True)
    presets = {
        k: v for k, v in bash.shell_state().variables.items() if k not in workspace.variables
    }

    result = bash.execute_sync(job["command"])

    outcome: Json = {"stdout": result.stdout, "stderr": result.stderr, "code": result.exit_code}
    if result.stdout_truncated:
        outcome["stderr"] += "bash: the output was too long, and its end is missing\n"
    try:
        after = msgspec.msgpack.encode(_left_by(bash, presets))
        if len(after) > max(job["max_bytes"], len(before)):
            raise RuntimeError(f"files and variables may take {job['max_bytes']:,} bytes")
    except RuntimeError as reason:
        outcome["code"] = outcome["code"] or 1
        outcome["stderr"] += f"bash: {reason}, so this command's changes to files were undone\n"
    else:
        if after != (before or msgspec.msgpack.encode(Workspace())):
            outcome["workspace"] = b64encode(zlib.compress(after, 1)).decode()
    return outcome


def _left_by(bash: Bash, presets: dict[str, str]) -> Workspace:
    state, files = bash.shell_state(), bash.fs()
    # Options are variables too, and one script's `set -e` should not bind the next.
    variables = {
        name: value
        for name, value in sorted({**state.env, **state.variables}.items())
        if name not in ("_", "PWD") and not name.startswith("SHOPT_") and presets.get(name) != value
    }
    entries = [e for folder in KEPT_FOLDERS if files.exists(folder) for e in _read(files, folder)]
    return Workspace(state.cwd, variables, entries)


def _call_tool(context: BuiltinContext) -> BuiltinResult:
    stdin = context.stdin if "-" in context.argv else None
    with _asking:
        return BuiltinResult(**ask({"argv": [context.name, *context.argv], "stdin": stdin}))


def _write(files: FileSystem, entries: list[Entry]) -> None:
    for entry in entries:
        if entry.kind == "symlink":
            files.symlink(entry.data.decode(), entry.path)
            continue
        if entry.kind == "directory":
            files.mkdir(entry.path, recursive=True)
        else:
            files.write_file(entry.path, entry.data)
        files.chmod(entry.path, entry.mode)


def _read(files: FileSystem, folder: str) -> Iterator[Entry]:
    if files.stat(folder)["file_type"] != "directory":
        return
    for item in sorted(files.read_dir(folder), key=lambda item: item["name"]):
        path = f"{folder}/{item['name']}"
        kind, mode = item["metadata"]["file_type"], item["metadata"]["mode"]
        if kind == "directory":
            yield Entry(path, kind, mode)
            yield from _read(files, path)
        elif kind == "symlink":
            yield Entry(path, kind, mode, files.read_link(path).encode())
        elif kind == "file":
            yield Entry(path, kind, mode, files.read_file(path))


if __name__ == "__main__":
    serve(run)
