"""Each tool of four published servers, called by the model in a conversation."""

import json
import os
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from fakes.provider import call
from fakes.serving import free_port, wait_for

LOOPBACK = Path(__file__).parents[1] / "loopback.cjs"


@pytest.fixture
def check(start, provider, stream):
    """Runs (tool, arguments, text expected in the result) in order; they must cover the list."""

    def check(source, *steps):
        proxy = start({"max_steps": 50}, sources={"real": source})
        wait_for(lambda: proxy.request("GET", "/v1/tools?model=team").json()["data"], 60)
        provider.will(*(call(tool, arguments) for tool, arguments, _ in steps), "Done.")

        assert proxy.chat(stream=stream).choices[0].message.content == "Done."

        for (tool, _, expected), result in zip(steps, provider.results, strict=True):
            assert expected in result, tool
            assert result.startswith("Error:") == expected.startswith("Error:"), result
        assert set(provider.tool_names) == {tool for tool, _, _ in steps}

    return check


@pytest.fixture(params=["stdio", "streamableHttp", "sse"])
def everything(request, cleanup):
    if request.param == "stdio":
        return {"command": "mcp-server-everything"}
    port = free_port()
    env = {"PATH": os.environ["PATH"], "PORT": str(port), "NODE_OPTIONS": f"--require {LOOPBACK}"}
    process = subprocess.Popen(["mcp-server-everything", request.param], env=env)
    cleanup.callback(process.wait)
    cleanup.callback(process.kill)

    def is_up():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    wait_for(is_up, 60)
    if request.param == "sse":
        return {"url": f"http://127.0.0.1:{port}/sse", "transport": "sse"}
    return {"url": f"http://127.0.0.1:{port}/mcp"}


def test_server_everything(check, everything):
    # That one runs only as an MCP task.
    source = everything | {"exclude": ["simulate-research-query"]}
    inline = {"data": "data:text/plain;base64,aGk=", "name": "hi.gz", "outputType": "resource"}
    check(
        source,
        ("echo", {"message": "olá 😀"}, "olá 😀"),
        ("get-sum", {"a": 2, "b": 3}, "is 5"),
        ("get-env", {}, "PATH"),
        ("get-tiny-image", {}, "[image: image/png]"),
        ("get-annotated-message", {"messageType": "success"}, "successfully"),
        ("get-resource-links", {"count": 2}, "](demo://resource/"),
        ("get-resource-reference", {"resourceType": "Text"}, "plaintext resource"),
        ("get-resource-reference", {"resourceType": "Blob"}, "resource](demo://resource/"),
        ("get-structured-content", {"location": "Chicago"}, '"temperature"'),
        ("gzip-file-as-resource", inline, "[application/gzip resource]"),
        ("toggle-simulated-logging", {}, "Started"),
        ("toggle-subscriber-updates", {}, "Started"),
        ("trigger-long-running-operation", {"duration": 0.2, "steps": 2}, "completed"),
        ("trigger-elicitation-request", {}, "Error: the tool asked the user for input"),
        ("trigger-url-elicitation", {"url": "http://127.0.0.1/"}, "Error: the tool asked the user"),
    )


def test_server_filesystem(check, tmp_path):
    (root := tmp_path / "files").mkdir()
    (root / "dot.png").write_bytes(b"\x89PNG")
    note, moved = {"path": str(root / "a/note.txt")}, {"path": str(root / "moved.txt")}
    folder = {"path": str(root)}
    check(
        {"command": "mcp-server-filesystem", "args": [str(root)]},
        ("list_allowed_directories", {}, str(root)),
        ("create_directory", {"path": str(root / "a")}, "created"),
        ("write_file", note | {"content": "one"}, "wrote"),
        ("edit_file", note | {"edits": [{"oldText": "one", "newText": "two"}]}, "+two"),
        ("move_file", {"source": note["path"], "destination": moved["path"]}, "moved"),
        ("read_file", moved, "two"),
        ("read_text_file", moved, "two"),
        ("read_multiple_files", {"paths": [moved["path"]]}, "two"),
        ("read_media_file", {"path": str(root / "dot.png")}, "[image: image/png]"),
        ("list_directory", folder, "[FILE] moved.txt"),
        ("list_directory_with_sizes", folder, "3 B"),
        ("directory_tree", folder, '"moved.txt"'),
        ("search_files", folder | {"pattern": "*.txt"}, "moved.txt"),
        ("get_file_info", moved, "size: 3"),
        ("read_text_file", {"path": str(tmp_path / "toolweave.yaml")}, "Error: Access denied"),
    )
    assert (root / "moved.txt").read_text() == "two"


def test_server_memory(check, tmp_path):
    people = [{"name": n, "entityType": "person", "observations": []} for n in ("Ada", "Bob")]
    knows = {"relations": [{"from": "Ada", "to": "Bob", "relationType": "knows"}]}
    ada = {"entityName": "Ada"}
    check(
        {"command": "mcp-server-memory", "env": {"MEMORY_FILE_PATH": str(tmp_path / "graph")}},
        ("create_entities", {"entities": people}, "Ada"),
        ("create_relations", knows, "knows"),
        ("add_observations", {"observations": [ada | {"contents": ["weaves"]}]}, "weaves"),
        ("search_nodes", {"query": "weaves"}, "Ada"),
        ("open_nodes", {"names": ["Bob"]}, "Bob"),
        ("delete_observations", {"deletions": [ada | {"observations": ["weaves"]}]}, "deleted"),
        ("delete_relations", knows, "deleted"),
        ("delete_entities", {"entityNames": ["Bob"]}, "deleted"),
        ("read_graph", {}, "Ada"),
    )
    assert json.loads((tmp_path / "graph").read_text()) == {"type": "entity", **people[0]}


def test_mcp_server_git(check, tmp_path):
    repo = tmp_path / "repo"
    subprocess.run(["git", "init", "-qb", "main", repo], check=True)
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    (repo / "note.txt").write_text("one\n")
    for command in (["add", "."], ["commit", "-qm", "Begin"]):
        subprocess.run(["git", *who, *command], cwd=repo, check=True)
    (repo / "note.txt").write_text("two\n")
    steps = [
        ("git_status", {}, "note.txt"),
        ("git_diff_unstaged", {}, "+two"),
        ("git_create_branch", {"branch_name": "side"}, "side"),
        ("git_checkout", {"branch_name": "side"}, "side"),
        ("git_add", {"files": ["note.txt"]}, "staged"),
        ("git_reset", {}, "reset"),
        ("git_add", {"files": ["note.txt"]}, "staged"),
        ("git_diff_staged", {}, "+two"),
        ("git_commit", {"message": "Say two"}, "committed"),
        ("git_log", {}, "Say two"),
        ("git_show", {"revision": "HEAD"}, "+two"),
        ("git_diff", {"target": "main"}, "-one"),
        ("git_branch", {"branch_type": "local"}, "* side"),
    ]
    check(
        {"command": "mcp-server-git", "args": ["--repository", str(repo)]},
        *((tool, arguments | {"repo_path": str(repo)}, text) for tool, arguments, text in steps),
    )
