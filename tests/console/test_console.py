"""The console in a real browser, against a real server."""

import json
import re

import pytest
from playwright.sync_api import expect
from tests.console.browser import chromium
from tests.support.server import running_server
from tests.support.traffic import CLIENT, DOWNLOAD, SERVER, flows, port_scan

TOKEN = "a-token-for-the-console-tests"
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def server():
    with running_server() as running:
        yield running


@pytest.fixture
def page(browser, server):
    """Fails the test on a script error, a breach of the page's policy or an outside request."""
    page, faults, requests = browser.new_page(), [], []
    page.on("pageerror", faults.append)
    page.on("console", lambda note: "Failed to load" in note.text or faults.append(note.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(server.url)
    expect(page.get_by_role("status")).to_have_text("Live")
    yield page
    page.close()
    assert faults == []
    assert all(url.startswith(server.url) for url in requests)


def test_it_shows_models_rates_and_explained_incidents(page, server):
    expect(page.locator("#models strong")).to_have_text(["cic", "portable"])
    server.client.post("/classify", json=port_scan(id=MARKUP)).raise_for_status()
    expect(page.locator("#flows")).to_have_text(re.compile("[1-9]"))

    incident = page.locator("details", has_text=f"{CLIENT} → {SERVER}")
    incident.locator("summary").click()
    for text in ("T1046", "tried 100 ports", MARKUP, "(usually "):
        expect(incident.get_by_text(text).first).to_be_visible()
    assert page.locator("main img").count() == 0

    server.client.post("/classify", json=port_scan(150)).raise_for_status()
    expect(incident).to_contain_text("tried 150 ports")
    expect(incident).to_have_attribute("open", "")


def test_a_dropped_file_shows_its_verdicts_as_text(page):
    ordinary = flows(3, DOWNLOAD, 1, port=443)
    records = [*ordinary, {**ordinary[0], "bytes_out": MARKUP}, *port_scan(1, id=MARKUP, at=9e5)]
    transfer = page.evaluate_handle(
        """([text, name]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([text], name));
            return transfer;
        }""",
        [json.dumps(records), MARKUP],
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": transfer})
    verdicts = page.locator("#verdicts")
    expect(verdicts.locator("tbody .badge")).to_have_text(["attack", "unscored", *["benign"] * 3])
    for part in ("h2", "tbody tr:nth-child(1)", "tbody tr:nth-child(2)"):
        expect(verdicts.locator(part)).to_contain_text(MARKUP)
    expect(verdicts).to_contain_text("(usually ")
    assert page.locator("main img").count() == 0


def test_a_file_that_fits_no_bundle_gets_the_services_message(page, tmp_path):
    path = tmp_path / "shopping.csv"
    path.write_text("item,price\ntea,3\n")
    page.set_input_files("#file", path)
    expect(page.locator("#verdicts .error")).to_contain_text("'item', 'price'")


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 375


def test_only_its_own_files_are_served(server):
    assert "default-src 'self'" in server.client.get("/").headers["content-security-policy"]
    for name in ("missing.js", "..%2Fconsole.py"):
        assert server.client.get(f"/console/{name}").status_code == 404


def test_it_asks_for_the_token_and_says_when_the_service_is_gone(browser):
    page = browser.new_page()
    status = page.get_by_role("status")
    with running_server(env={"FLOWSIEVE_TOKEN": TOKEN}) as guarded:
        page.goto(guarded.url)
        for token, outcome in (("wrong", "That token was refused"), (TOKEN, "Live")):
            expect(page.locator("main")).to_be_hidden()
            page.fill("#token", token)
            page.keyboard.press("Enter")
            expect(status).to_have_text(outcome)
        expect(page.locator("#models li")).to_have_count(2)
        assert TOKEN not in page.url
    expect(status).to_contain_text("No answer")
    page.close()
