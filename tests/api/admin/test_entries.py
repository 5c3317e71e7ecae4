import pytest

from fakes.admin import ADMIN_KEY, KEYS, Admin
from fakes.provider import call
from fakes.running import client_tool
from fakes.serving import free_port, wait_for
from fakes.workshop import Workshop


def test_a_registered_server_is_used_through_a_new_gateway_and_key(admin, serve, provider):
    source = {"url": f"{serve(Workshop().app).url}/mcp", "include": ["add"], "prefix": "w_"}
    registered = admin.put("sources/workshop", source, 201)
    admin.put("gateways/maths", {"model": "@fake/small", "sources": ["workshop"]}, 201)
    key = admin.put("keys/app", {"gateways": ["maths"]}, 201)["key"]
    provider.will(call("w_add", {"a": 2, "b": 3}), "Five.")

    admin.proxy.chat(key=key, model="maths")

    assert provider.results == ["5"]
    [tool] = registered["status"]["tools"]
    assert (tool["name"], tool["own_name"], tool["read_only"]) == ("w_add", "add", True)
    assert admin.proxy.post(key, model="team").status_code == 403
    assert admin.names("gateways") == ["team", "maths"]
    assert admin.get("sources/workshop")["status"]["used_by"] == ["team", "maths"]


def test_entries_are_in_force_from_the_first_request_after_a_restart(admin, start, shop):
    admin.put("sources/shop", shop.source("look"))
    key = admin.put("keys/app", {})["key"]
    admin.proxy.server.stop()

    again = Admin(start(keys=KEYS))

    assert again.knows(key)
    assert again.tools() == ["look"]


def test_a_dry_run_shows_the_tools_and_changes_nothing(admin, shop):
    tried = admin.put("sources/shop?dry_run=true", shop.source("look", "buy"), 200)

    assert [tool["name"] for tool in tried["status"]["tools"]] == ["buy", "look"]
    assert admin.put("keys/app?dry_run=1", {})["key"] == "***"
    assert (admin.names("sources"), admin.tools(), admin.get("changes")["data"]) == ([], [], [])


@pytest.mark.parametrize("query", ["", "?dry_run=true"])
def test_a_collision_is_refused_with_a_preview(admin, shop, query):
    admin.put("sources/wiki", shop.source("search"))

    refusal = admin.put(f"sources/jira{query}", shop.source("search", "assign"), 409)

    assert refusal["error"]["code"] == "tool_name_collision"
    assert all(name in refusal["error"]["message"] for name in ("`team`", "`wiki`", "`jira`"))
    status = refusal["preview"]["status"]
    assert [(each["gateway"], each["tool"]) for each in status["conflicts"]] == [("team", "search")]
    assert [tool["also_in"] for tool in status["tools"]] == [[], ["wiki"]]
    assert admin.tools() == ["search"]
    admin.put("sources/jira", shop.source("search", prefix="jira_"))
    assert admin.tools() == ["jira_search", "search"]


def test_raw_and_reserved_names_are_checked_too(admin, shop):
    admin.put("sources/shop", shop.source("look"))
    raw = {"sources": ["shop"], "parameters": {"tools": [client_tool("look")]}}

    assert admin.put("gateways/raw", raw, 409)["error"]["code"] == "tool_name_collision"
    assert (
        admin.put("sources/x", shop.source("shell"), 409)["error"]["code"] == "reserved_tool_name"
    )


def test_a_gateway_that_is_stopped_already_blocks_no_other_change(start, shop):
    sources = {"one": shop.source("same"), "two": shop.source("same")}
    admin = Admin(start(keys=KEYS, sources=sources))

    admin.put("sources/three", shop.source("other"))

    assert admin.get("gateways/team")["status"]["state"] == "stopped"


def test_a_refused_move_leaves_the_last_known_list_alone(admin, start, serve, shop):
    old, new = serve(Workshop().app), serve(Workshop().app)
    admin.put("sources/shop", shop.source("fail"))
    admin.put("sources/workshop", {"url": f"{old.url}/mcp", "include": ["add"]})
    assert admin.tools() == ["fail", "add"]
    admin.put("sources/workshop", {"url": f"{new.url}/mcp"}, 409)
    admin.proxy.server.stop()
    old.stop()

    assert Admin(start(keys=KEYS)).tools() == ["fail", "add"]


def test_a_source_that_does_not_answer_is_refused(admin):
    error = admin.put("sources/gone", {"url": f"http://127.0.0.1:{free_port()}/mcp"}, 422)["error"]

    assert (error["code"], error["param"]) == ("source_unavailable", "url")
    assert admin.names("sources") == []


def test_probing_finds_a_source_that_has_gone_down(admin, serve):
    workshop = serve(Workshop().app)
    admin.put("sources/workshop", {"url": f"{workshop.url}/mcp"})
    admin.tools()
    workshop.stop()

    wait_for(lambda: admin.get("sources?probe=true")["data"][0]["status"]["state"] == "unavailable")

    assert "`workshop` is unavailable" in admin.get("gateways/team")["status"]["warnings"][0]


def test_a_dry_run_of_unchanged_settings_asks_the_source_again(admin, serve):
    workshop = serve(Workshop().app)
    entry = admin.put("sources/workshop", {"url": f"{workshop.url}/mcp"})
    admin.tools()
    workshop.stop()

    wait_for(lambda: admin.send("PUT", "sources/workshop?dry_run=1", entry).status_code == 422)

    admin.delete("sources/workshop")


BAD_REQUESTS = [
    ("sources/x", {"command": "touch", "args": ["started"]}, "command"),
    ("sources/x", {"documents": "."}, "documents"),
    ("sources/x", {"url": "file:///notes"}, "url"),
    ("sources/x", {"url": "http://127.0.0.1/", "cwd": "."}, "cwd"),
    ("sources/x", {"functions": [], "timeout": "soon"}, "timeout"),
    ("sources/x", {"functions": [], "exlude": []}, "exlude"),
    ("sources/x", {"functions": [{"name": "f"}]}, "functions.0.callback_url"),
    ("sources/x", {"functions": [], "headers": {"A": "b\r\nC: d"}}, "headers.A"),
    ("sources/x", {"functions": [], "headers": {"A": "***"}}, "headers.A"),
    ("sources/x", {"functions": [], "etag": 1}, "etag"),
    ("sources/x?dryrun=true", {"functions": []}, "dryrun"),
    ("sources/x?dry_run", {"functions": []}, "dry_run"),
    ("sources/a%20b", {"functions": []}, "name"),
    ("sources/%20a", {"functions": []}, "name"),
    ("sources/a/b", {"functions": []}, "name"),
    ("sources/", {"functions": []}, "name"),
    ("gateways/x", {"model": "small"}, "model"),
    ("gateways/x.y", {"model": "@nobody/small"}, "model"),
    ("gateways/x", {"sources": ["missing"]}, "sources"),
    ("gateways/x", {"parameters": {"knownToolHandlerName": "odd"}}, "knownToolHandlerName"),
    ("gateways/x", {"parameters": {"n": "one"}}, "n"),
    ("gateways/x", {"builtin_tools": ["WebSearch"]}, "builtin_tools"),
    ("gateways/x", {"skills_dir": "."}, "skills_dir"),
    ("keys/x", {"gateways": ["missing"]}, "gateways"),
    ("keys/x", {"type": "root"}, "type"),
    ("keys/x", {"rate_limit": "fast"}, "rate_limit"),
    ("keys/x", {"key": ADMIN_KEY}, "key"),
    ("keys/x", {"key": "***"}, "key"),
]


def test_a_bad_request_names_its_field_and_changes_nothing(admin):
    errors = [admin.put(path, body, 400)["error"] for path, body, _ in BAD_REQUESTS]

    assert [error["param"] for error in errors] == [field for _, _, field in BAD_REQUESTS]
    assert all(error["param"] in error["message"] for error in errors)
    assert admin.get("status")["revision"] == 0


def test_variables_are_never_expanded(admin, start, provider, monkeypatch):
    monkeypatch.setenv("CANARY", "expanded")
    admin.put("gateways/plain", {"model": "@fake/small", "instructions": "${CANARY} $$"})
    provider.will("Hi")

    start(keys=KEYS).chat(key=ADMIN_KEY, model="plain")

    assert provider.messages[0]["content"] == "${CANARY} $$"


def test_entries_from_the_file_are_read_only(admin):
    assert admin.put("gateways/team", {}, 409)["error"]["code"] == "read_only"
    assert admin.delete("keys/ops", 409)["error"]["code"] == "read_only"
    assert "Did you mean `team`?" in admin.delete("gateways/teem", 404)["error"]["message"]


def test_what_is_in_use_cannot_be_deleted(admin, shop):
    admin.put("sources/shop", shop.source("look"))
    for name in ("one", "two"):
        admin.put(f"gateways/{name}", {"sources": ["shop"]})
    admin.put("keys/app", {"gateways": ["one"]})

    error = admin.delete("sources/shop", 409)["error"]
    assert (error["code"], "gateway `one`, gateway `two`" in error["message"]) == ("in_use", True)
    assert "key `app`" in admin.delete("gateways/one", 409)["error"]["message"]
    assert admin.delete("keys/app?dry_run=true")["deleted"] is False
    for path in ("keys/app", "gateways/one", "gateways/two", "sources/shop"):
        admin.delete(path)
    assert admin.tools() == []


def test_a_key_keeps_its_secret_only_through_the_mask(admin):
    first = admin.put("keys/app", {})["key"]

    edited = admin.put("keys/app", admin.get("keys/app") | {"deny_tools": ["*"]})
    assert (edited["key"], admin.knows(first)) == ("***", True)

    second = admin.put("keys/app", {})["key"]
    assert (admin.knows(first), admin.knows(second)) == (False, True)


def test_two_keys_never_share_a_secret(admin):
    admin.put("keys/middle", {"key": "chosen"})

    for name in ("before", "past"):
        assert "`middle`" in admin.put(f"keys/{name}", {"key": "chosen"}, 400)["error"]["message"]


def test_only_admin_keys_get_in(start):
    proxy = start(keys=KEYS | {"app": {"key": "app-key"}})
    paths = proxy.request("GET", "/admin/v1/openapi.json", ADMIN_KEY).json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]

    for method, path in [*routes, ("GET", "/metrics"), ("GET", "/admin/v1/openapi.json")]:
        statuses = [proxy.request(method, path, key).status_code for key in (None, "app-key")]
        assert statuses == [401, 403], path
