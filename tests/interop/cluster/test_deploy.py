"""The settings in config/deploy, with the variables that its compose file sets."""

import shutil
from pathlib import Path

import yaml

from fakes.provider import call
from fakes.serving import wait_for

DEPLOY = Path(__file__).parents[3] / "config/deploy"


def test_a_source_registered_on_one_node_serves_on_the_other(
    tmp_path, spawn, store_url, redis, provider, shop
):
    compose = yaml.safe_load((DEPLOY / "compose.yaml").read_text("utf-8"))
    env = {name: f"{name}-{'x' * 32}" for name in compose["services"]["first"]["environment"]}
    env |= {"STORE": store_url, "RATE_LIMIT_STORE": redis.url, "MODEL_BASE_URL": provider.url}
    path = Path(shutil.copy(DEPLOY / "settings/toolweave.yaml", tmp_path))
    first, second = spawn(path, env=env), spawn(path, env=env)
    provider.will(call("view"), "Done.")

    gateway = {"model": "@main/small", "sources": ["shop"]}
    for entry, body in (("sources/shop", shop.source("view")), ("gateways/team", gateway)):
        assert first.request("PUT", f"/admin/v1/{entry}", env["ADMIN_KEY"], json=body).is_success

    wait_for(lambda: "view" in second.request("GET", "/v1/tools?model=team", env["ADMIN_KEY"]).text)
    assert second.chat(key=env["BACKEND_KEY"]).choices[0].message.content == "Done."
    assert shop.ran == ["view"]
