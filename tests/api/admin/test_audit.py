import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from fakes.admin import ADMIN_KEY
from fakes.provider import call, step


@pytest.fixture
def busy(admin, shop, provider):
    """Ana has made one good call and one of an unknown tool, and then Ben a good one."""
    admin.put("sources/shop", shop.source("look"))
    provider.will(step(call("look", {"id": 7}), call("guess")), "Done.", call("look"), "Done.")
    for user in ("ana/ü", "ben"):
        admin.proxy.chat(key=ADMIN_KEY, user=user)
    return admin


def test_calls_come_in_pages_newest_first(busy):
    first = busy.get("calls?limit=2")
    second = busy.get(f"calls?limit=2&after={first['next']}")

    assert [row["user"] for row in first["data"] + second["data"]] == ["ben", "ana/ü", "ana/ü"]
    assert second["next"] is None
    expected = {"key": "ops", "gateway": "team", "source": "shop", "tool": "look", "outcome": "ok"}
    assert first["data"][0].items() >= (expected | {"arguments": None}).items()


def test_calls_are_filtered_and_counted(busy):
    matches = {"tool=look": 2, "user=ben": 1, "outcome=ok&source=shop": 2, "key=other": 0}
    matches |= {"since=2020-01-01": 3, "since=0&until=2020-01-01T00:00:00Z": 0}

    assert {query: len(busy.get(f"calls?{query}")["data"]) for query in matches} == matches
    assert sum(row["calls"] for row in busy.get("calls/counts?step=60&tool=look")["data"]) == 2


def test_usage_totals_every_step(busy):
    tokens = {"prompt_tokens": 40, "completion_tokens": 20, "total_tokens": 60}

    assert busy.get("usage")["data"] == [{"key": "ops", "gateway": "team", "requests": 2, **tokens}]
    assert busy.get("usage?gateway=other")["data"] == []


def test_erasure_takes_one_users_data_and_is_logged_without_the_name(busy):
    assert busy.delete("users/ana%2F%C3%BC") == {"turns": 1, "records": 0, "calls": 2}

    assert [row["user"] for row in busy.get("calls")["data"]] == ["ben"]
    changes = [(c["key"], c["action"], c["kind"], c["name"]) for c in busy.get("changes")["data"]]
    assert changes == [("ops", "erase", "users", ""), ("ops", "put", "sources", "shop")]
    busy.delete("users/", 400)


def test_erasure_leaves_no_copy_in_the_stores_files(admin, shop, provider, tmp_path):
    admin.put("sources/shop", shop.source("look"))
    provider.will(call("look", {"id": "CANARY"}), "Done.")
    admin.proxy.chat(key=ADMIN_KEY, user="CANARY")

    assert admin.delete("users/CANARY")["turns"] == 1

    assert not any(b"CANARY" in file.read_bytes() for file in tmp_path.glob("toolweave.db*"))


def test_metrics_count_the_calls(busy):
    reply = busy.proxy.request("GET", "/metrics", ADMIN_KEY)

    assert reply.headers["content-type"].startswith("text/plain")
    assert 'tool="look"' in reply.text.replace("tool_name=", "tool=")


def test_a_bad_query_names_its_parameter(admin):
    for query in (
        *("calls?limit=0", "calls?limit=many", "calls?after=junk", "calls?since=yesterday"),
        *("calls?outcome=fine", "calls?tol=look", "calls?user=%00", "usage?user=ana"),
        *("calls/counts?since=0&step=1", "changes?kind=odd", "status?verbose=1"),
    ):
        name = query.replace("&", "?").rpartition("?")[2].partition("=")[0]
        assert admin.get(query, 400)["error"]["param"] == name


def test_the_openapi_document_is_valid_and_true_of_every_reply(busy):
    document = busy.get("openapi.json")
    validate(document)
    names = {"sources": "shop", "gateways": "team", "keys": "ops"}

    for path, methods in document["paths"].items():
        if "get" in methods:
            route = path.removeprefix("/admin/v1/")
            reply = busy.get(route.format(name=names.get(route.partition("/")[0])))
            schema = methods["get"]["responses"]["200"]["content"]["application/json"]["schema"]
            Draft202012Validator(schema | {"components": document["components"]}).validate(reply)
    assert "Stdio" not in repr(document["paths"]["/admin/v1/sources/{name}"]["put"])
