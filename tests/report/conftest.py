import shutil

import pytest

_OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        pytest.skip("needs Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_OFFLINE)


@pytest.fixture
def show(browser):
    """Open markup in the browser. It must run no script, fetch nothing, and fit the window."""
    page, events = browser.new_page(), []
    page.route("**/*", lambda route: (events.append(route.request.url), route.abort()))
    for event in ("console", "pageerror"):
        page.on(event, lambda what: events.append(str(what)))

    def open_page(html, width=1100):
        page.set_viewport_size({"width": width, "height": 900})
        page.set_content(html)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("script, img, a, iframe, link, [onerror], [onmouseover]").count() == 0
        return page

    yield open_page
    page.close()
    assert events == []
