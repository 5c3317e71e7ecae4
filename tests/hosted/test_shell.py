import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
from starlette.responses import Response

from fakes.provider import call, step
from fakes.running import client_tool, user
from fakes.serving import wait_for

ALL = {"shell": {"tools": ["*"]}}
SPIN = "jq -n 'last(range(1e12))'"


def sh(command):
    return call("shell", {"command": command})


@pytest.fixture
def bash(run_tool):
    return lambda proxy, command, **body: run_tool(proxy, "shell", {"command": command}, **body)


def shell_children():
    found = []
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            found += [child] if "connectors.tools.shell.child" in child.cmdline() else []
    return found


def test_a_tool_is_a_command_whose_calls_are_reported(start, provider, shop, stream):
    shop.handlers["list_orders"] = lambda _: json.dumps([{"id": n} for n in range(300)])
    schema = {"type": "object", "properties": {"status": {"enum": ["open", "paid"]}}}
    proxy = start(
        {"shell": {"tools": ["list_*"]}},
        sources={"shop": shop.source("list_orders", "view", schema=schema)},
    )
    provider.will(sh("list_orders --status open | jq length"), "300.")

    reply = proxy.post(stream=stream)

    assert provider.tool_names == ["view", "shell"]
    assert provider.results == ["300\n"]
    assert shop.calls[0]["function"]["content"] == {"status": "open"}
    if stream:
        chunks = [json.loads(line[6:]) for line in reply.text.splitlines() if line[6:7] == "{"]
        events = [chunk["servertool"] for chunk in chunks if "servertool" in chunk]
        assert [(event["name"], event["state"]) for event in events] == [
            ("shell", "Created"),
            ("list_orders", "Created"),
            ("list_orders", "Completed"),
            ("shell", "Completed"),
        ]
    else:
        assert [event["name"] for event in reply.json()["servertools"]] == ["shell", "list_orders"]


def test_commands_see_whole_results_and_the_model_a_cut_one(start, shop, bash):
    shop.handlers["big"] = lambda _: "x" * 3_000_000
    proxy = start(ALL, sources={"shop": shop.source("big")})

    assert bash(proxy, "big | wc -c; x=$(big); echo ${#x}") == "3000001\n3000000\n"
    assert bash(proxy, "big") == "x" * 4096 + "\n[cut: the first 4,096 of 3,000,001 characters]"


def test_nothing_of_the_host_is_there(start, bash, tmp_path, provider, monkeypatch):
    monkeypatch.setenv("CANARY", "tweet")
    proxy = start({"shell": {}})

    assert bash(proxy, "pwd; echo $HOME $CANARY") == "/home/workspace\n/home/workspace\n"
    assert "No such file" in bash(proxy, f"cat {tmp_path}/toolweave.yaml")
    assert "network access not configured" in bash(proxy, f"curl {provider.url}")
    assert all("CANARY" not in child.environ() for child in shell_children())


def test_bad_commands_get_short_errors(start, shop, bash):
    shop.handlers["broken"] = lambda _: Response(status_code=500)
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    proxy = start(ALL, sources={"shop": shop.source("view", "broken", schema=schema)})

    for command, expected in [
        ("if x", "syntax error"),
        ("nope", "exit code 127\nbash: line 1: nope: command not found"),
        ("view --m 1", "view: there is no option `--m`. See `view --help`."),
        ("view --n", "`--n` needs a value"),
        ("view --n seven", "Fix its arguments"),
        ("view 7", "neither an `--option value` nor a JSON object"),
        ("tool nope", "there is no `nope`"),
        ("broken", "exit code 1\nbroken: "),
        ("seq 9000; echo bad >&2; exit 3", "exit code 3\nbad\n1\n"),
    ]:
        result = bash(proxy, command)
        assert result.startswith("Error: ") and expected in result
    assert shop.ran == ["broken"]


def test_a_tool_named_like_a_builtin_runs_through_tool(start, provider, shop, bash):
    proxy = start(ALL, sources={"shop": shop.source("echo", "if", "tool", "view")})

    assert (
        bash(proxy, "echo hi; tool echo; tool if; tool tool") == "hi\necho ran\nif ran\ntool ran\n"
    )
    assert "tool echo: Runs echo.\n" in provider.requests[-1]["tools"][0]["function"]["description"]
    assert bash(proxy, "tool | grep -i view") == "view: Runs view.\n"
    assert bash(proxy, "tool echo --help").startswith("Usage: tool echo [OPTIONS]")


def test_arguments_can_come_through_a_pipe(start, shop, bash):
    proxy = start(ALL, sources={"shop": shop.source("view")})

    bash(proxy, """echo '{"a": [1]}' | view --json - --b 'x; $(y)'""")

    assert shop.calls[0]["function"]["content"] == {"a": [1], "b": "x; $(y)"}


def test_access_rules_hold_in_the_shell(start, provider, shop, bash):
    proxy = start(
        ALL | {"require_approval": ["refund"]},
        sources={"shop": shop.source("view", "wipe", "refund", "skip")},
        keys={"app": {"key": "k", "deny_tools": ["wipe"]}},
    )

    command = "wipe; tool wipe; refund; tool refund; skip; wipe --help; tool"
    result = bash(proxy, command, key="k", exclude_tools=["skip"])

    assert result.endswith("\nview: Runs view.\n")
    assert shop.ran == []
    assert provider.tool_names == ["refund", "shell"]


def test_a_key_without_the_shell_gets_its_tools_directly(start, provider, shop, bash):
    keys = {"app": {"key": "k", "deny_tools": ["shell"]}}
    proxy = start(ALL, sources={"shop": shop.source("view")}, keys=keys)

    assert "There is no tool named `shell`" in bash(proxy, "view", key="k")
    assert provider.tool_names == ["view"]


def test_a_tool_in_the_shell_keeps_its_name_and_can_be_forced(start, provider, shop):
    proxy = start({"shell": {"except_tools": ["b"]}}, sources={"shop": shop.source("a", "b", "c")})
    provider.will("Hi.")

    proxy.post(tool_choice={"type": "function", "function": {"name": "a"}})

    assert provider.tool_names == ["a", "b", "shell"]
    assert proxy.post(tools=[client_tool("c")]).json()["error"]["code"] == "tool_name_collision"


def test_the_commands_of_a_step_run_in_order(start, provider):
    proxy = start({"shell": {}})
    first = "set -e; sleep 0.2; mkdir d; cd d; echo 1 > f; n=2; echo 3 > /tmp/g"
    provider.will(step(sh(first), sh("false; echo $n >> f"), sh("cat f /tmp/g; pwd")), "Done.")

    proxy.chat()

    assert provider.results[-1] == "1\n2\n3\n/home/workspace/d\n"


def test_files_follow_their_conversation_to_another_worker(start, provider, bash):
    one, other = start({"shell": {}}), start({"shell": {}})
    script = "printf '\\xff\\0' > b; mkdir e; ln -s b l; echo 'echo ran' > s; chmod +x s"
    provider.will(sh(script), "Saved.", "No shell here.")
    messages = [user("Save")]
    for fields in ({}, {"exclude_tools": ["shell"]}):
        reply = one.post(messages=messages, conversation_token="a", **fields)
        messages += [reply.json()["choices"][0]["message"], user("Next")]

    look = "ls; readlink l; base64 b; ./s"
    assert bash(other, look, messages=messages) == "b\ne\nl\ns\nb\n/wA=\nran\n"
    assert bash(other, "ls", conversation_token="b") == "(no output)"
    assert bash(one, "ls", messages=messages, user="mallory") == "(no output)"


def test_a_deleted_working_folder_does_not_break_the_next_command(start, provider):
    proxy = start({"shell": {}})
    provider.will(step(sh("mkdir d; cd d; rm -rf /home/workspace /tmp"), sh("echo 1 > f; cat f")))
    provider.will("Done.")

    proxy.chat()

    assert provider.results[-1] == "1\n"


def test_changes_past_the_workspace_limit_are_undone(start, provider):
    proxy = start({"shell": {"max_workspace_bytes": 1000}})
    provider.will(step(sh("echo 1 > small"), sh("seq 1000 > big"), sh("ls")), "Done.")

    proxy.chat()

    assert "may take 1,000 bytes" in provider.results[1]
    assert provider.results[2] == "small\n"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("while true; do :; done", "limit exceeded"),
        ("f() { f; }; f", "limit exceeded"),
        ("x=a; while true; do x=$x$x; done", "memory limit exceeded"),
        ("jq -n '[range(1e9)]'", "size limit"),
    ],
)
def test_runaway_commands_end_with_a_clear_result(start, bash, command, expected):
    proxy = start({"shell": {}})

    assert expected in bash(proxy, command)
    assert bash(proxy, "echo fine") == "fine\n"


def test_a_command_is_stopped_at_its_time_limit_and_earlier_files_stay(start, provider):
    proxy = start({"shell": {"timeout": 1}})
    provider.will(step(sh("echo 1 > f"), sh(SPIN), sh("cat f")), "Done.")

    proxy.chat()

    assert "stopped at its time limit of 1 s" in provider.results[1]
    assert provider.results[2] == "1\n"


def test_waits_for_tools_do_not_count(start, shop, bash):
    shop.handlers["slow"] = lambda _: asyncio.sleep(1.2, "at last")
    proxy = start({"shell": {"tools": ["*"], "timeout": 1}}, sources={"shop": shop.source("slow")})

    assert bash(proxy, "slow") == "at last\n"


def test_other_shells_work_while_one_spins_and_a_crash_is_a_result(start, provider, shop, bash):
    proxy = start(ALL, sources={"shop": shop.source("began")})
    provider.will(sh(f"began; {SPIN}"))
    with ThreadPoolExecutor() as pool:
        spinning = pool.submit(proxy.post)
        wait_for(lambda: shop.ran)
        (child,) = shell_children()

        assert bash(proxy, "echo '[1]' | jq length") == "1\n"

        assert not spinning.done()
        provider.will("Sorry.")
        child.kill()
        assert spinning.result().status_code == 200
    assert "ran out of memory or crashed" in provider.results[0]


def test_a_hang_up_ends_the_command_and_a_stop_every_child(start, provider, shop, bash):
    proxy = start(ALL, sources={"shop": shop.source("began", "never")})
    provider.will(sh("began; sleep 20; never"))
    with proxy.openai() as client:
        request = {"model": "team", "messages": [user("Go")], "stream": True}
        with client.chat.completions.create(**request):
            wait_for(lambda: shop.ran)
    wait_for(lambda: not shell_children(), 10)
    bash(proxy, "true")

    proxy.server.stop()

    assert shop.ran == ["began"]
    assert not shell_children()


def test_a_command_makes_a_limited_number_of_calls(start, shop, bash):
    proxy = start(ALL, sources={"shop": shop.source("view")}, limits={"max_calls_per_step": 3})

    assert "a command may make 3 calls" in bash(proxy, "for n in 1 2 3 4; do view; done")
    assert len(shop.calls) == 3


def test_a_repeated_request_runs_no_command_twice(start, provider, shop):
    proxy = start(ALL, sources={"shop": shop.source("pay")})
    both_arrived = asyncio.Barrier(2)

    async def pay(_):
        await both_arrived.wait()
        return sh("pay || pay")

    provider.will(pay, pay, "Paid.")
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda _: proxy.post(headers={"Idempotency-Key": "a"}), "12"))

    assert sorted(reply.status_code for reply in replies) == [200, 409]
    assert shop.ran == ["pay"]
