"""A real browser, as the fixtures `browser` and `page`."""

import contextlib
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from tests.needs import program

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
LOOPBACK = {"127.0.0.1", "localhost", "::1"}
LOCAL_SCHEMES = {"file", "data", "blob", "about"}


@pytest.fixture(scope="module")  # while Playwright runs, no other test can start an event loop
def browser():
    path = program("chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=FLAGS) as chromium,
    ):
        yield chromium


@pytest.fixture
def page(browser):
    with watched_page(browser) as page:
        yield page


@contextlib.contextmanager
def watched_page(browser, **options):
    """Fails on any error in the console, and on any request that would leave this machine.

    A test that provokes errors looks at `page.problems`, and then clears it.
    """
    problems = []

    def refuse(route):
        problems.append(f"a request to {route.request.url}")
        route.abort()

    def on_console(message):
        if message.type == "error":
            problems.append(message.text)

    with browser.new_context(**options) as context:
        context.route(_is_foreign, refuse)
        page = context.new_page()
        page.problems = problems
        page.on("console", on_console)
        page.on("pageerror", lambda error: problems.append(str(error)))
        yield page
        assert not problems


def _is_foreign(url):
    parts = urlsplit(url)
    return parts.scheme not in LOCAL_SCHEMES and parts.hostname not in LOOPBACK
