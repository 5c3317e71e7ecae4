import random
import string

import pytest
from starlette.responses import PlainTextResponse

from fakes.admin import ADMIN_KEY, KEYS, Admin
from fakes.provider import call
from fakes.workshop import Workshop, workshop_child


@pytest.fixture
def callback(serve):
    """Serves any path, and notes the path, query and `X-Token` of each call in `seen`."""

    async def app(scope, receive, send):
        token = dict(scope["headers"]).get(b"x-token", b"").decode()
        served.seen.append((scope["path"], scope["query_string"].decode(), token))
        await PlainTextResponse("Done")(scope, receive, send)

    served = serve(app, lifespan="off")
    served.seen = []
    return served


def functions(**urls):
    return [{"name": name, "callback_url": url} for name, url in urls.items()]


def test_no_reply_log_or_stored_byte_holds_a_secret(start, serve, tmp_path, caplog):
    caplog.set_level("INFO", "toolweave")
    child = workshop_child(env={"TOKEN": "CANARY"}, prefix="child_")
    child["args"].append("postgresql://me:CANARY@db/")
    admin = Admin(start(keys=KEYS, sources={"child": child}))
    url = f"{serve(Workshop().app).url}/mcp?token=CANARY"
    hook = {"name": "f", "callbackUrl": "http://me:CANARY@127.0.0.1/s/CANARY/run?CANARY==#CANARY"}
    oauth = {"client_id": "me", "client_secret": "CANARY"}

    replies = [
        admin.put("sources/mcp", {"url": url, "headers": {"X-Token": "CANARY"}}),
        admin.put("sources/twin", {"url": url, "headers": {"X-Token": "CANARY"}}, 409),
        admin.put("sources/lost", {"url": url.replace("mcp", "CANARY"), "oauth": oauth}, 422),
        admin.put("sources/hook", {"functions": [hook | {"headers": {"X-Token": "CANARY"}}]}),
        admin.put("sources/bad", {"url": "CANARY", "headers": {"X-Token": ["CANARY"]}}, 400),
        admin.put("keys/app", {"key": "CANARY"}),
        *map(admin.get, ("sources", "sources/child", "gateways", "keys", "changes", "status")),
    ]

    assert "CANARY" not in repr(replies) + caplog.text
    assert ADMIN_KEY not in repr(replies) and "key_hash" not in repr(replies)
    assert not any(b"CANARY" in file.read_bytes() for file in tmp_path.glob("toolweave.db*"))


def test_an_edited_reply_keeps_every_secret(admin, callback, provider):
    chance = random.Random(5)
    alphabet = string.ascii_letters + string.digits + "-_"
    tokens = {
        f"f{n}": "".join(chance.choices(alphabet, k=chance.randint(16, 40))) for n in range(9)
    }
    inline = functions(**{name: f"{callback.url}/s/{t}?k={t}" for name, t in tokens.items()})
    for function in inline[1:]:
        function["headers"] = {"X-Token": tokens[function["name"]]}
    admin.put("sources/hooks", {"functions": inline, "headers": {"X-Token": tokens["f0"]}})

    shown = admin.get("sources/hooks")
    assert shown["functions"][0]["callback_url"] == f"{callback.url}/s/***?k=***"
    chance.shuffle(shown["functions"])
    admin.put("sources/hooks", shown | {"prefix": "new_"})
    provider.will(*(call(f"new_{name}") for name in tokens), "Done.")
    admin.proxy.chat(key=ADMIN_KEY)

    assert callback.seen == [(f"/s/{token}", f"k={token}", token) for token in tokens.values()]


def test_a_stored_secret_never_follows_to_a_new_url(admin, serve, callback):
    here, there = f"{serve(Workshop().app).url}/mcp?k=secret", f"{callback.url}/mcp"
    token, mask = {"headers": {"X-Token": "secret"}}, {"headers": {"X-Token": "***"}}
    admin.put("sources/mcp", {"url": here, **token})
    admin.put("sources/all", {"functions": functions(f=here), **token})
    admin.put("sources/own", {"functions": [functions(g=here)[0] | token]})
    oauth = {"client_id": "me", "client_secret": "secret"}
    per_caller = {"forward_headers": {"X-Mine": "X-Mine"}}  # Accepted without a token's issuer.
    admin.put("sources/oauth", {"url": here, "oauth": oauth, **per_caller})
    new_issuer = oauth | {"client_secret": "***", "issuer": callback.url}
    moves = [
        ("oauth", {"url": here, "oauth": new_issuer}, "oauth.client_secret"),
        ("mcp", {"url": there, **mask}, "headers.X-Token"),
        ("mcp", {"url": here.replace("/mcp", "/other"), **mask}, "headers.X-Token"),
        ("mcp", {"url": f"{there}?k=***"}, "url"),
        ("mcp", {"functions_url": there, **mask}, "headers.X-Token"),
        ("copy", admin.get("sources/mcp"), "url"),
        ("all", {"functions": functions(f=here, new=there), **mask}, "headers.X-Token"),
        ("own", {"functions": [functions(g=there)[0] | mask]}, "functions.0.headers.X-Token"),
    ]

    for name, body, field in moves:
        assert admin.put(f"sources/{name}", body, 400)["error"]["param"] == field
    assert callback.seen == []


def test_a_secret_key_is_generated_beside_sqlite(start, shop, tmp_path):
    admin = Admin(start(keys=KEYS, store="sqlite:///toolweave.db", secret_key=None))

    admin.put("sources/shop", shop.source("look"))

    assert (tmp_path / "toolweave.db.key").stat().st_mode & 0o777 == 0o600


def test_nothing_is_saved_while_the_generated_key_cannot_be_used(start, shop, tmp_path):
    (tmp_path / "toolweave.db.key").mkdir()
    admin = Admin(start(keys=KEYS, store="sqlite:///toolweave.db", secret_key=None))

    error = admin.put("sources/shop", shop.source("look"), 409)["error"]

    assert (error["code"], admin.names("sources")) == ("secret_key_needed", [])


def test_the_wrong_secret_key_loses_nothing(start, shop):
    Admin(start(keys=KEYS, secret_key="right")).put("sources/shop", shop.source("look"))

    wrong = Admin(start(keys=KEYS, secret_key="wrong"))
    status = wrong.get("sources/shop")["status"]

    assert (wrong.tools(), status["state"]) == ([], "inactive")
    assert "secret_key" in status["problem"]
    assert Admin(start(keys=KEYS, secret_key="right")).tools() == ["look"]


def test_a_gateways_search_key_is_treated_like_any_secret(admin, callback, tmp_path):
    search = {"service": "brave", "url": f"{callback.url}/search", "api_key": "CANARY"}
    hosted = {"builtin_tools": ["WebSearch"], "shell": False, "allow_networks": ["10.0.0.0/8"]}
    admin.put("gateways/web", {"web_search": search, **hosted})

    shown = admin.put("gateways/web", admin.get("gateways/web") | {"max_steps": 2})

    assert shown.items() >= (hosted | {"web_search": search | {"api_key": "***"}}).items()
    assert not any(b"CANARY" in file.read_bytes() for file in tmp_path.glob("toolweave.db*"))
    shown["web_search"]["url"] = f"{callback.url}/other"
    assert admin.put("gateways/web", shown, 400)["error"]["param"] == "web_search.api_key"
