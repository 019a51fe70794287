import shutil
from contextlib import contextmanager

import pytest


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium)
        yield launched
        launched.close()


@pytest.fixture
def show(browser):
    with showing(browser) as open_page:
        yield open_page


@pytest.fixture(scope="module")
def show_for_module(browser):
    """Open a page that several tests read, since one with charts takes seconds to load."""
    with showing(browser) as open_page:
        yield open_page


@contextmanager
def showing(browser):
    context = browser.new_context(offline=True)
    context.set_default_timeout(0)  # a busy machine is no failure; pytest-timeout still ends a hang
    problems = []

    def open_page(path):
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body.drawn")
        return page

    yield open_page
    context.close()
    assert problems == []
