import pytest
from playwright.sync_api import expect
from tests.console.browser import chromium

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a breach of the page's policy or an outside request."""
    page, faults, requests = browser.new_page(), [], []
    page.on("pageerror", faults.append)
    page.on("console", lambda note: "Failed to load" in note.text or faults.append(note.text))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert faults == []
    assert all(url.startswith(("http://127.0.0.1:", "file:", "data:", "blob:")) for url in requests)
