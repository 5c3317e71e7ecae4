import os
import shutil
from pathlib import Path

import pytest
from mcp.server.mcpserver import MCPServer
from mcp_types import ToolAnnotations
from playwright.sync_api import expect, sync_playwright

from fakes.admin import ADMIN_KEY

READS = ToolAnnotations(read_only_hint=True)


@pytest.fixture(scope="session")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, or if the page tries what its policy forbids."""
    faults = []
    with browser.new_context(
        viewport={"width": 1280, "height": 840}, device_scale_factor=1.5
    ) as tab:
        page = tab.new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        yield page
    assert faults == []


@pytest.fixture
def sign_in(page):
    def sign_in(proxy, place="sources", key=ADMIN_KEY):
        page.goto(f"{proxy.url}/console#/{place}")
        page.get_by_label("Admin key").fill(key)
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Sign out ")).to_be_visible()

    return sign_in


@pytest.fixture
def photograph(page):
    def photograph(name):
        if folder := os.environ.get("TOOLWEAVE_SCREENSHOTS"):
            page.locator(".toast").evaluate_all("toasts => toasts.forEach(t => t.remove())")
            for scheme in ("dark", "light"):
                page.emulate_media(color_scheme=scheme)
                path = Path(folder, f"{name}-{scheme}.png")
                page.screenshot(path=path)

    return photograph


@pytest.fixture
def wiki(serve):
    server = MCPServer("wiki", log_level=None)

    @server.tool(annotations=READS, structured_output=False)
    def search(query: str):
        """Search the company wiki, and return the best passages."""
        return "Late deliveries: after 5 days, offer a refund of the shipping fee."

    @server.tool(annotations=READS)
    def read_page(title: str) -> str:
        """Read one wiki page as Markdown."""
        return title

    return f"{serve(server.streamable_http_app()).url}/mcp"


@pytest.fixture
def tickets(serve):
    server = MCPServer("tickets", log_level=None)

    @server.tool(annotations=READS, structured_output=False)
    def search(query: str):
        """Find support tickets by customer, order or text."""
        return "#4182 open: order 7 has not arrived in Lisbon, 6 days after shipping."

    @server.tool()
    def add_comment(ticket: int, text: str) -> str:
        """Add a comment that the customer can read."""
        return "Added."

    @server.tool(structured_output=False)
    def close_ticket(ticket: int):
        """Close a ticket and notify the customer."""
        return f"Closed #{ticket}."

    return f"{serve(server.streamable_http_app()).url}/mcp"
