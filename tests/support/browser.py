"""A real Chromium, for the tests of the explorer and of the review page.

Playwright keeps an event loop in the test's thread until the module ends. So in a module that uses `page`,
call anything that starts a loop of its own through `aside`.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.needs import need
from tools.node import ROOT, prepare

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MS = 120_000
DESKTOP = {"width": 1280, "height": 900}
PHONE = {"width": 390, "height": 844}
MOST_TABS = 200


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    chromium = need("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=QUIET) as browser,
    ):
        yield browser


@pytest.fixture
def errors():
    """The page's console errors. A test that expects some takes them out with `allow_status`."""
    found = []
    yield found
    assert found == []


@pytest.fixture
def page(browser, errors):
    """At the width of a desktop. The test fails if it logs an error, opens a dialog or asks another host."""
    with open_page(browser, errors) as page:
        yield page


@contextmanager
def open_page(browser, errors):
    requests = []
    with browser.new_context(viewport=DESKTOP) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("dialog", lambda dialog: errors.append(dialog.message) or dialog.dismiss())
        yield page
    assert {url.split("/")[2].partition(":")[0] for url in requests} == {"127.0.0.1"}


def allow_status(errors, status):
    errors[:] = [error for error in errors if f"status of {status}" not in error]


def aside(function, *args, **keys):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args, **keys).result()


def tab_to(page, target):
    """Press Tab, or Shift and Tab if the target comes earlier, until it has the focus."""
    way = """target => target === document.activeElement ? "here" : !target.isConnected ? "gone"
        : target.compareDocumentPosition(document.activeElement) & Node.DOCUMENT_POSITION_FOLLOWING
        ? "Shift+Tab" : "Tab"
    """
    target.wait_for()
    element = target.element_handle()
    for _ in range(MOST_TABS):
        match element.evaluate(way):
            case "here":
                return
            case "gone":
                element = target.element_handle()
            case key:
                page.keyboard.press(key)
    pytest.fail("the Tab key does not reach it")


def press(page, target, key="Enter"):
    tab_to(page, target)
    page.keyboard.press(key)


def click(page, name):
    press(page, page.get_by_role("button", name=name, exact=True))


def check_access(page):
    """Fails if axe finds anything serious on the page as it is now, or if the page scrolls sideways."""
    if not page.evaluate("'axe' in window"):
        prepare()
        page.evaluate((ROOT / "node_modules/axe-core/axe.min.js").read_text())
    found = page.evaluate(
        "axe.run({ resultTypes: ['violations'], preload: false }).then(all => all.violations)"
    )
    serious = {
        each["id"]: [(node["html"][:200], node["failureSummary"]) for node in each["nodes"][:3]]
        for each in found
        if each["impact"] in ("serious", "critical")
    }
    assert not serious, serious
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
