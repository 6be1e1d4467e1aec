import os
import shutil

import pytest

OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
LOCAL_URL_PREFIXES = ("file:", "data:", "blob:", "http://127.0.0.1:")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS)


@pytest.fixture
def page(browser):
    """A tab in a new context. The test fails if a script throws or a non-local URL is requested."""
    context, errors = browser.new_context(viewport={"width": 1400, "height": 860}), []
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("request", lambda request: request.url.startswith(LOCAL_URL_PREFIXES) or errors.append(request.url))
    yield context.new_page()
    context.close()
    assert not errors
