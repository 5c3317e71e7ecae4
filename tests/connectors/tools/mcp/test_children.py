"""Servers that the proxy starts itself."""

import json
import shlex

import psutil
import pytest

from fakes.rogue import rogue_child
from fakes.serving import wait_for
from fakes.workshop import workshop_child


@pytest.fixture
def tally(tmp_path):
    """Each request that a rogue child got, with that child's process id."""

    def tally():
        return [line.split() for line in tally.path.read_text().splitlines()]

    tally.path = tmp_path / "tally"
    tally.env = {"TALLY": str(tally.path)}
    tally.pids = lambda: list(dict.fromkeys(int(pid) for pid, _ in tally()))
    return tally


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("quirk", ["banner", "noisy", "dots", "crlf", "fragile"])
def test_an_untidy_child_works(start, use, quirk):
    proxy = start(sources={"odd": rogue_child(quirk)})
    assert [use(proxy, "say"), use(proxy, "say")] == ["ok", "ok"]


def test_one_child_serves_the_list_and_the_first_key(start, use, tally):
    proxy = start(sources={"odd": rogue_child(env=tally.env, cache_duration=0.1)})
    use(proxy, "say")
    wait_for(lambda: tally()[-1][1] == "tools/list")
    use(proxy, "say")
    assert len(tally.pids()) == 1


def test_a_child_that_dies_in_a_call_is_replaced_and_the_call_is_not_repeated(start, use, tally):
    proxy = start(sources={"odd": rogue_child(env=tally.env)})
    result = use(proxy, "vanish")
    assert "exited with 3" in result and "outcome is unknown" in result
    assert use(proxy, "say") == "ok"
    assert [method for _, method in tally()].count("tools/call") == 2


def test_a_child_killed_between_calls_is_replaced(start, use, tally, caplog):
    proxy = start(sources={"odd": rogue_child(env=tally.env)})
    use(proxy, "say")
    psutil.Process(tally.pids()[0]).kill()
    wait_for(lambda: is_gone(tally.pids()[0]))
    assert use(proxy, "say") == "ok"


def test_a_wedged_child_is_replaced_and_a_slow_one_is_not(start, use, listed, tally, monkeypatch):
    monkeypatch.setattr("connectors.tools.mcp.connection.PATIENCE_SECONDS", 1)
    slow = rogue_child(timeout=0.5, prefix="slow_", env={"TALLY": f"{tally.path}-slow"})
    proxy = start(sources={"odd": rogue_child("wedges", env=tally.env, timeout=0.5), "slow": slow})
    wait_for(lambda: {"say", "slow_say"} <= set(listed(proxy)))

    assert "timed out" in use(proxy, "slow_hang")
    assert "timed out" in use(proxy, "hang")

    wait_for(lambda: is_gone(tally.pids()[0]))
    wait_for(lambda: use(proxy, "say") == "ok")
    tally.path = tally.path.with_name("tally-slow")
    assert not is_gone(tally.pids()[-1]) and tally()[-1][1] == "ping"


@pytest.mark.parametrize("quirks", [[], ["lines"]], ids=["one-line", "many-lines"])
def test_endless_output_is_refused(start, use, quirks):
    proxy = start(sources={"odd": rogue_child(*quirks)}, limits={"max_upstream_bytes": 200_000})
    assert "more than 200,000 bytes" in use(proxy, "flood")
    assert use(proxy, "say") == "ok"


@pytest.mark.parametrize(
    "script",
    ["{}; true", "trap '' TERM; {}; true", "exec 3<&0; {} <&3 &"],
    ids=["wrapper", "ignores-term", "wrapper-exits"],
)
def test_no_process_outlives_the_proxy(start, use, tally, script):
    child = rogue_child("stubborn")
    command = script.format(shlex.join([child["command"], *child["args"]]))
    proxy = start(sources={"odd": {"command": "sh", "args": ["-c", command], "env": tally.env}})
    assert use(proxy, "say") == "ok"
    proxy.server.stop()
    wait_for(lambda: all(map(is_gone, tally.pids())), 5)


def test_a_child_gets_a_minimal_environment_and_its_own(start, use, listed, monkeypatch, tmp_path):
    monkeypatch.setenv("CANARY", "chirp")
    (tmp_path / "work").mkdir()
    proxy = start(sources={"shop": workshop_child(env={"PORT": 80}, cwd="work")})
    wait_for(lambda: listed(proxy))

    seen = json.loads(use(proxy, "inspect", {"unused": "${CANARY}"}))

    assert seen["env"]["PORT"] == "80" and "PATH" in seen["env"]
    assert "chirp" not in json.dumps(seen)
    assert seen["cwd"] == str(tmp_path / "work")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"command": "no-such-program"}, "`no-such-program` was not found (install it"),
        ({"command": "no-such-program --token abc"}, "put its arguments in `args`"),
        ({"command": __file__}, "could not be started (Permission denied)"),
        (rogue_child(cwd="missing"), "`cwd` is not a folder"),
        (rogue_child("broken", env={"TOKEN": "canary-token"}), "cannot log in with ***"),
    ],
    ids=["missing", "with-arguments", "not-executable", "cwd", "crashes"],
)
def test_a_child_that_cannot_start_is_explained(start, listed, caplog, source, message):
    assert listed(start(sources={"odd": source})) == []
    assert message in caplog.text
    assert "canary-token" not in caplog.text and "Traceback" not in caplog.text
