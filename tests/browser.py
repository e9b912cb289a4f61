import os
import shutil

import pytest

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def show(browser):
    """Open a file. The test fails if the page asks for anything else, or logs an error."""
    page = browser.new_page(offline=True)
    opened, requested, errors = [], [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)

    def show(path):
        opened.append(path.as_uri())
        page.goto(path.as_uri())
        return page

    yield show
    page.close()
    assert not errors
    assert [url for url in requested if not url.startswith("data:")] == opened
