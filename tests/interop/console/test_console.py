"""The console, in a real browser, over real MCP servers."""

import asyncio
import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from fakes.admin import ADMIN_KEY, KEYS, Admin
from fakes.provider import call, failure, step
from fakes.serving import free_port, wait_for
from proxy.app import create_app
from proxy.config.loading import load_config

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def fill(page, **fields):
    for label, text in fields.items():
        page.get_by_label(label.replace("_", " "), exact=True).fill(text)


def sees(page, text):
    expect(page.get_by_text(text).first).to_be_visible()


def is_on(page, title):
    expect(page.get_by_role("heading", level=1)).to_have_text(title)


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def test_an_admin_takes_a_server_from_registration_to_its_calls(
    page, sign_in, photograph, start, provider, wiki, tickets
):
    proxy = start(keys=KEYS, sources={"wiki": {"url": wiki}}, gateways={})
    sign_in(proxy)

    follow(page, "Register source")
    fill(page, Name="tickets", URL=tickets)
    press(page, "Add header")
    fill(page, Header_name="Authorization", Header_value="Bearer canary")
    press(page, "Test connection")
    sees(page, "Close a ticket and notify the customer.")
    sees(page, "also in wiki")
    assert Admin(proxy).names("sources") == ["wiki"]
    photograph("source")
    press(page, "Register source")
    is_on(page, "tickets")

    follow(page, "Gateways")
    sees(page, "No gateways yet")
    photograph("empty")
    follow(page, "Create gateway")
    fill(page, Name="support", Model="@fake/small", Ask_before_running="close_*")
    page.get_by_role("checkbox", name="wiki").check()
    page.get_by_role("checkbox", name="tickets").check()
    sees(page, "Tool search comes from both source wiki and source tickets.")
    photograph("gateway")
    press(page, "Create gateway")
    sees(page, "Not saved.")
    page.get_by_role("checkbox", name="tickets").uncheck()
    press(page, "Create gateway")
    is_on(page, "support")

    follow(page, "Sources")
    follow(page, "tickets")
    expect(page.get_by_label("Header value")).to_have_value("")
    fill(page, Prefix="tickets_")
    press(page, "Save")
    sees(page, "tickets_search")
    follow(page, "Gateways")
    follow(page, "support")
    page.get_by_role("checkbox", name="tickets").check()
    sees(page, "needs approval")
    page.get_by_text("Built-ins, skills").click()
    page.get_by_role("checkbox", name="DateTime").check()
    sees(page, "get_date_time")
    photograph("hosted")
    press(page, "Save")
    sees(page, "Gateway support is saved.")

    follow(page, "Keys")
    follow(page, "Issue key")
    fill(page, Name="helpdesk")
    page.get_by_role("checkbox", name="support").check()
    press(page, "Issue key")
    secret = page.get_by_label("Secret", exact=True).input_value()
    photograph("key")
    press(page, "Done")
    is_on(page, "helpdesk")
    assert secret not in page.content()

    follow(page, "Playground")
    press(page, "Use an example")
    provider.will(
        step(call("tickets_search", {"query": "order 7"}), call("search", {"query": "late"})),
        call("show_on_map", {"city": "Lisbon"}),
        "Order 7 is 6 days late on its way to Lisbon, so the customer is due the shipping fee.",
    )
    say(page, "What is going on with order 7, and what do we owe the customer?")
    expect(page.get_by_role("article", name="tickets_search")).to_contain_text("#4182 open")
    page.get_by_label("Result of show_on_map").fill("The map shows Lisbon.")
    page.keyboard.press("Enter")
    sees(page, "the customer is due the shipping fee")
    assert [result[:5] for result in provider.results] == ["#4182", "Late ", "The m"]
    sees(page, "3 steps · 45 tokens")
    provider.will(call("tickets_close_ticket", {"ticket": 4182}), "It is closed.")
    say(page, "I have refunded it. Close the ticket.")
    sees(page, "waiting for you")
    photograph("playground")
    press(page, "Approve")
    sees(page, "It is closed.")
    assert provider.results[-1] == "Closed #4182."

    follow(page, "Calls")
    provider.will(step(call("read_page", {"title": "Refunds"}), call("read_page")), "Done.")
    proxy.chat(key=secret, model="support", user="ana")
    expect(page.get_by_role("row").filter(has_text="helpdesk")).to_have_count(2)
    expect(page.get_by_role("img", name="Calls by outcome")).to_be_visible()
    photograph("calls")
    page.get_by_label("Outcome", exact=True).select_option("invalid")
    expect(page.locator("tbody tr")).to_have_count(1)
    follow(page, "Usage")
    expect(page.get_by_role("row").filter(has_text="helpdesk")).to_contain_text("30")
    photograph("usage")

    follow(page, "Changes")
    fill(page, User="ana")
    press(page, "Erase their data")
    press(page, "Erase")
    sees(page, "Erased 1 turn, 0 records and 2 calls.")
    sees(page, "a user's data")
    photograph("changes")

    follow(page, "Sources")
    sees(page, "the store")
    photograph("sources")
    follow(page, "tickets")
    press(page, "Delete")
    press(page, "Delete")
    sees(page, "is used by gateway support")
    follow(page, "Keys")
    follow(page, "helpdesk")
    press(page, "Revoke")
    press(page, "Revoke")
    is_on(page, "Keys")
    assert not Admin(proxy).knows(secret)


def test_the_keyboard_alone_issues_a_key(page, start):
    proxy = start(keys=KEYS)

    def tab_to(locator):
        expect(locator).to_be_visible()
        for _ in range(30):
            if locator.evaluate("element => element === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail("Tab never got there.")

    page.goto(f"{proxy.url}/console/")
    tab_to(page.get_by_label("Admin key"))
    page.keyboard.type(f"{ADMIN_KEY}\n")
    for link in ("Keys", "Issue key"):
        sees(page, "No sources yet" if link == "Keys" else "the file")
        tab_to(page.get_by_role("link", name=link, exact=True))
        page.keyboard.press("Enter")
    is_on(page, "Issue key")
    expect(page.get_by_role("heading", level=1)).to_be_focused()
    tab_to(page.get_by_label("Name"))
    page.keyboard.type("backend")
    tab_to(page.get_by_role("checkbox", name="team"))
    page.keyboard.type(" \n")
    expect(page.get_by_label("Secret", exact=True)).to_be_focused()
    page.keyboard.press("Escape")

    is_on(page, "backend")
    assert Admin(proxy).get("keys/backend")["gateways"] == ["team"]


def test_markup_from_tools_models_and_users_is_shown_as_text(page, sign_in, start, shop, provider):
    source = shop.source(MARKUP, "look")
    source["functions"][1]["description"] = MARKUP
    shop.handlers["look"] = lambda _: MARKUP
    proxy = start(keys=KEYS, sources={"shop": source}, audit={"arguments": True})
    provider.will(call("look", {"at": MARKUP}), f"It says {MARKUP}")
    sign_in(proxy, "playground")
    fill(page, User=MARKUP)
    say(page, MARKUP)
    sees(page, f"It says {MARKUP}")

    for place, title in (
        ("playground", "Playground"),
        ("sources/shop", "shop"),
        ("calls", "Calls"),
    ):
        page.evaluate("place => location.hash = `#/${place}`", place)
        is_on(page, title)
        sees(page, MARKUP)
        expect(page.locator("main img, main b")).to_have_count(0)


def test_the_policy_lets_no_string_become_markup(page, start):
    page.goto(f"{start(keys=KEYS).url}/console")
    attempt = "() => { try { document.body.innerHTML = '<b>x</b>' } catch (e) { return e.name } }"

    assert page.evaluate(attempt) == "TypeError"


def test_signing_in_says_what_is_wrong(page, photograph, start):
    page.goto(f"{start(keys=KEYS | {'app': {'key': 'app-key'}}).url}/console")
    for key, message in (("app-key", "not of type admin"), ("wrong", "This key is not known.")):
        fill(page, Admin_key=key)
        press(page, "Sign in")
        sees(page, message)
    photograph("sign-in")


def test_a_proxy_without_keys_says_how_to_get_a_console(page, start):
    page.goto(f"{start().url}/console")
    fill(page, Admin_key="anything")
    press(page, "Sign in")
    sees(page, "Add a key of type admin, and restart.")


def test_a_revoked_admin_is_signed_out(page, sign_in, start):
    admin = Admin(start(keys=KEYS))
    sign_in(admin.proxy, key=admin.put("keys/second", {"type": "admin"})["key"])
    admin.delete("keys/second")
    sees(page, "Your key is no longer known.")


def test_mistakes_show_beside_their_field_and_keep_the_form(page, sign_in, photograph, start, wiki):
    sign_in(start(keys=KEYS), "sources/+new")
    fill(page, Name="wiki", URL=f"http://127.0.0.1:{free_port()}/mcp", Timeout="soon")
    press(page, "Test connection")
    expect(page.get_by_label("Timeout")).to_have_attribute("aria-invalid", "true")
    fill(page, Timeout="5")
    press(page, "Test connection")
    sees(page, "could not list its tools")
    photograph("unreachable")

    press(page, "Edit as JSON")
    fill(page, Settings_as_JSON='{"url": ')
    press(page, "Register source")
    sees(page, "not valid JSON")
    fill(page, Settings_as_JSON=f'{{"url": "{wiki}", "rename": {{"search": "find"}}}}')
    press(page, "Edit as a form")
    expect(page.get_by_label("URL")).to_have_value(wiki)
    press(page, "Register source")
    is_on(page, "wiki")
    expect(page.get_by_text("find", exact=True)).to_be_visible()


def test_another_admins_edit_is_never_overwritten(page, sign_in, start):
    admin = Admin(start(keys=KEYS))
    admin.put("gateways/support", {"instructions": "First."})
    sign_in(admin.proxy, "gateways/support")
    fill(page, Instructions="Mine.")
    admin.put("gateways/support", {"instructions": "Theirs."})
    press(page, "Save")
    sees(page, "has been changed since you read it")
    expect(page.get_by_label("Instructions")).to_have_value("Mine.")

    press(page, "Discard mine and load theirs")
    expect(page.get_by_label("Instructions")).to_have_value("Theirs.")


def test_leaving_an_edited_form_asks_first(page, sign_in, start):
    sign_in(start(keys=KEYS), "keys/+new")
    fill(page, Name="backend")
    with page.expect_event("dialog") as question:
        page.once("dialog", lambda dialog: dialog.dismiss())
        follow(page, "Calls")

    assert question.value.message == "Leave without saving?"
    expect(page).to_have_url(re.compile(r"#/keys/\+new$"))
    expect(page.get_by_label("Name")).to_have_value("backend")


def test_a_running_call_shows_at_once_and_can_be_stopped(page, sign_in, start, shop, provider):
    shop.handlers["slow"] = lambda _: asyncio.sleep(60)
    provider.will(call("slow"), failure(400, "Too long."), "Back again.")
    sign_in(start(keys=KEYS, sources={"shop": shop.source("slow")}), "playground")

    say(page, "One")
    expect(page.get_by_role("article", name="slow")).to_contain_text("running")
    press(page, "Stop")
    sees(page, "cut short")
    say(page, "Two")
    sees(page, "Too long.")
    say(page, "Three")
    sees(page, "Back again.")


def test_a_refused_file_and_a_lost_proxy_are_reported(page, sign_in, photograph, start, wiki):
    proxy = start(keys=KEYS, sources={"wiki": {"url": wiki}})
    proxy.config_path.write_text("gatways: {}")
    admin = Admin(proxy)
    wait_for(lambda: admin.get("status")["notices"])
    sign_in(proxy, "sources/wiki")
    sees(page, "Did you mean gateways?")
    photograph("file")

    proxy.server.stop()
    follow(page, "Calls")
    sees(page, "Toolweave did not answer.")


def test_the_theme_follows_the_system_until_it_is_chosen(page, sign_in, start):
    page.emulate_media(color_scheme="dark")
    sign_in(start(keys=KEYS))
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 18, 23)")
    press(page, "Theme: system")
    page.reload()
    sees(page, "Theme: light")
    expect(page.locator("body")).to_have_css("background-color", "rgb(247, 247, 249)")


def test_no_page_is_wider_than_a_phone(page, sign_in, photograph, start, wiki):
    page.set_viewport_size({"width": 390, "height": 800})
    sign_in(start(keys=KEYS, sources={"wiki": {"url": wiki}}))
    for title in ("Gateways", "Keys", "Playground", "Calls", "Usage", "Changes", "Sources"):
        follow(page, title)
        is_on(page, title)
        expect(page.locator(".loading")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    photograph("phone")


def test_it_works_under_a_load_balancers_prefix(page, sign_in, serve, write_config):
    app = create_app(load_config(write_config(keys=KEYS)))

    async def balancer(scope, receive, send):
        if scope["type"] == "http":
            scope["path"] = scope["path"].partition("/tools")[2] or "/elsewhere"
        await app(scope, receive, send)

    sign_in(SimpleNamespace(url=f"{serve(balancer).url}/tools"), "gateways")
    sees(page, "@fake/small")
