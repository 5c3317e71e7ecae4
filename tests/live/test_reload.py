"""The file, the lock file and the stored entries change under a running proxy."""

import json

import pytest

from fakes.admin import ADMIN_KEY, KEYS, Admin
from fakes.running import RunningProxy
from fakes.serving import run_toolweave, wait_for
from fakes.workshop import Workshop
from proxy.app import create_app
from proxy.config.loading import load_config

APP = {"app": {"key": "app-key"}}


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr("proxy.live.configuration.POLL_SECONDS", 0.03)


def notices(admin):
    return " ".join(admin.get("status")["notices"])


def test_a_saved_file_takes_effect_and_keeps_unchanged_connections(
    start, write_config, serve, shop
):
    workshop = Workshop()
    sources = {"workshop": {"url": f"{serve(workshop.app).url}/mcp", "include": ["add"]}}
    admin = Admin(start(keys=KEYS | APP, sources=sources))
    assert admin.tools() == ["add"]

    def listings():
        return sum(headers.get("mcp-method") == "tools/list" for headers in workshop.headers)

    before = listings()
    write_config(keys=KEYS, sources=sources | {"shop": shop.source("look")})

    wait_for(lambda: admin.tools() == ["add", "look"])
    assert not admin.knows("app-key")
    assert listings() == before > 0


def test_a_swapped_link_is_followed(start, tmp_path):
    admin = Admin(start(keys=KEYS | APP))
    path, target, link = admin.proxy.config_path, tmp_path / "next.yaml", tmp_path / "link"
    target.write_text(path.read_text().replace("app-key", "new-key"))
    link.symlink_to(target)
    link.replace(path)

    wait_for(lambda: admin.knows("new-key"))


def test_a_bad_edit_keeps_the_old_configuration_and_says_why(start, write_config, caplog):
    admin = Admin(start(keys=KEYS | APP))
    path = admin.proxy.config_path
    edits = {"keys: [": "line 1", "kyes: {}": "Did you mean `keys`?", "": "is empty"}
    edits["hook_key: ${NEVER_SET}"] = "NEVER_SET is not set"

    for text, reason in edits.items():
        path.write_text(text)
        wait_for(lambda reason=reason: reason in notices(admin))
        assert admin.knows("app-key") and reason in caplog.text
    path.unlink()
    wait_for(lambda: "cannot be read" in notices(admin))
    assert admin.knows(admin.put("keys/meanwhile", {})["key"])

    write_config(keys=KEYS)
    wait_for(lambda: not admin.knows("app-key"))
    assert notices(admin) == ""


def test_the_lock_file_reloads_and_a_broken_one_holds_up_nothing(
    start, write_config, shop, tmp_path
):
    sources = {"shop": shop.source("look")}
    admin, lock = Admin(start(keys=KEYS | APP, sources=sources)), tmp_path / "toolweave.lock"

    lock.write_text(json.dumps({"version": 1, "sources": {"shop": []}}))
    wait_for(lambda: admin.tools() == [])

    lock.write_text("<<<<<<< HEAD")
    write_config(keys=KEYS, sources=sources)
    wait_for(lambda: not admin.knows("app-key") and "lock file" in notices(admin))
    assert admin.tools() == []

    lock.unlink()
    wait_for(lambda: admin.tools() == ["look"])


def test_a_restarted_worker_reads_the_file_again(write_config, serve):
    first = load_config(write_config(keys=KEYS | APP))
    path = write_config(keys=KEYS)

    served = serve(create_app(first))

    assert not Admin(RunningProxy(served.url, path, served)).knows("app-key")


def test_removing_the_last_key_never_opens_the_proxy(start, write_config):
    admin = Admin(start(keys=KEYS))
    write_config()
    wait_for(lambda: not admin.knows(ADMIN_KEY))

    assert not admin.knows(None)


def test_stored_keys_alone_keep_the_proxy_closed_and_the_last_admin_stays(start):
    Admin(start(keys=KEYS)).put("keys/second", {"type": "admin", "key": "second"})
    proxy = start()

    assert proxy.request("GET", "/v1/models").status_code == 401
    reply = proxy.request("DELETE", "/admin/v1/keys/second", "second")
    assert reply.json()["error"]["code"] == "last_admin_key"


def test_a_setting_that_needs_a_restart_says_so(start, write_config):
    admin = Admin(start(keys=KEYS))
    write_config(keys=KEYS, secret_key="another")

    wait_for(lambda: "`secret_key` takes effect at the next start" in notices(admin))


def test_the_file_wins_a_name_and_the_stored_entry_is_kept(start, write_config, shop):
    admin = Admin(start(keys=KEYS))
    admin.put("sources/shop", shop.source("stored"))

    write_config(keys=KEYS, sources={"shop": shop.source("filed")})
    wait_for(lambda: admin.tools() == ["filed"])
    assert admin.get("sources/shop")["status"]["hides_stored"]
    assert "source `shop` is not in force" in notices(admin)

    write_config(keys=KEYS)
    wait_for(lambda: admin.tools() == ["stored"])

    restarted = Admin(start(keys=KEYS, sources={"shop": shop.source("filed")}))
    restarted.delete("sources/shop")
    assert (restarted.tools(), notices(restarted)) == (["filed"], "")


@pytest.mark.parametrize("name", ["app", "renamed"])
def test_a_key_that_moved_to_the_file_is_revoked_there_for_good(start, write_config, name):
    admin = Admin(start(keys=KEYS))
    admin.put("keys/app", {"key": "app-key"})
    write_config(keys=KEYS | {name: {"key": "app-key"}})
    wait_for(lambda: "key `app` is not in force" in notices(admin))

    write_config(keys=KEYS)

    wait_for(lambda: not admin.knows("app-key"))
    assert not Admin(start(keys=KEYS)).knows("app-key")
    admin.put("keys/app", admin.get("keys/app"))
    assert admin.knows("app-key")


def test_a_key_that_moved_out_of_the_file_survives_a_restarted_worker(start, write_config, serve):
    first = load_config(write_config(keys=KEYS | APP))
    admin = Admin(start(keys=KEYS))
    admin.put("keys/app", APP["app"])

    served = serve(create_app(first))

    assert Admin(RunningProxy(served.url, first.path, served)).knows("app-key")


def test_entries_outlive_what_the_file_takes_from_them(start, write_config, shop, provider):
    providers = {name: {"base_url": provider.url} for name in ("fake", "spare")}
    full = {"keys": KEYS, "providers": providers, "sources": {"filed": shop.source("filed")}}
    first = Admin(start(**full))
    first.put("sources/stored", shop.source("stored"))
    first.put("gateways/mixed", {"model": "@fake/small", "sources": ["filed", "stored"]})
    first.put("gateways/orphan", {"model": "@spare/small"})
    key = first.put("keys/app", {"gateways": ["orphan", "mixed"]})["key"]

    admin = Admin(start(keys=KEYS))

    assert admin.tools("mixed") == ["stored"]
    assert "no source `filed`" in admin.get("gateways/mixed")["status"]["warnings"][0]
    assert "no provider `spare`" in admin.get("gateways/orphan")["status"]["problem"]
    models = admin.proxy.request("GET", "/v1/models", key).json()["data"]
    assert [model["id"] for model in models] == ["mixed"]

    write_config(**full)
    wait_for(lambda: notices(admin) == "")
    assert (admin.tools("mixed"), admin.tools("orphan")) == (["filed", "stored"], [])


def test_commands_see_the_stored_entries(start, shop):
    admin = Admin(start(keys=KEYS))
    admin.put("sources/shop", shop.source("look"))

    assert "look ran" in run_toolweave("call", "look", "--config", admin.proxy.config_path).stdout
