import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
from prometheus_client.parser import text_string_to_metric_families

from fakes.provider import call, failure, step
from fakes.serving import wait_for

KEYS = {"ops": {"key": "k", "type": "admin"}}
TURNS = "gen_ai_server_request_duration_seconds_count"
STEPS = "gen_ai_client_operation_duration_seconds_count"
CALLS = "gen_ai_execute_tool_duration_seconds_count"


def scraped(proxy, name, *labels):
    """A metric's totals by these labels."""
    reply = proxy.request("GET", "/metrics", "k").raise_for_status()
    totals = Counter()
    for family in text_string_to_metric_families(reply.text):
        for sample in family.samples:
            if sample.name == name:
                totals[tuple(sample.labels[label] for label in labels)] += sample.value
    return totals


def test_turns_steps_tokens_and_calls_are_counted(start, provider, shop, stream):
    proxy = start(sources={"shop": shop.source("buy")}, keys=KEYS)
    provider.will(step(call("buy"), call("buy", "{")), "Done.")

    proxy.chat(key="k", stream=stream)

    assert scraped(proxy, TURNS, "gateway", "api", "error_type") == {("team", "chat", ""): 1}
    assert scraped(proxy, STEPS, "gen_ai_provider_name", "gen_ai_request_model") == {
        ("fake", "small"): 2
    }
    assert scraped(proxy, STEPS, "gen_ai_operation_name") == {("chat",): 2}
    assert scraped(proxy, "gen_ai_client_token_usage_sum", "gen_ai_token_type") == {
        ("input",): 20,
        ("output",): 10,
    }
    assert scraped(proxy, CALLS, "gateway", "source", "gen_ai_tool_name", "error_type") == {
        ("team", "shop", "buy", ""): 1,
        ("team", "shop", "buy", "invalid"): 1,
    }


def test_invented_names_do_not_become_labels(start, provider, shop):
    proxy = start(sources={"shop": shop.source("buy")}, keys=KEYS)
    provider.will(step(*(call(f"made_up_{n}") for n in range(20))), "Done.")
    provider.otherwise = lambda body: failure(404, code=body["model"])

    proxy.chat(key="k")
    for n in range(60):
        proxy.post("k", model=f"@fake/made-up-{n}")

    assert scraped(proxy, CALLS, "gen_ai_tool_name") == {("_OTHER",): 20}
    assert scraped(proxy, STEPS, "gateway", "gen_ai_request_model") == {
        ("team", "small"): 2,
        ("@fake", "_OTHER"): 60,
    }
    assert scraped(proxy, TURNS, "error_type")["_OTHER",] == 10


def test_any_worker_gives_the_totals_of_all_even_dead_ones(write_config, spawn, provider, tmp_path):
    provider.otherwise = "Hello."
    (scratch := tmp_path / "scratch").mkdir()
    proxy = spawn(write_config(keys=KEYS), "--workers", 2, env={"TMPDIR": str(scratch)})

    def workers_that_served():
        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(lambda _: proxy.post("k").is_success, range(8)))
        lines = proxy.log_path.read_text().splitlines()
        workers = {json.loads(line)["worker"] for line in lines if "/chat/completions" in line}
        return len(workers) == 2 and workers

    victim = psutil.Process(min(wait_for(workers_that_served, 60)))
    victim.kill()
    wait_for(lambda: not victim.is_running())

    for _ in range(5):
        assert scraped(proxy, TURNS) == {(): len(provider.requests)}
    proxy.server.terminate()
    proxy.server.wait(60)
    assert list(scratch.iterdir()) == []
