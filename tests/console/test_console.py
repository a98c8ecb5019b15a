"""A morning's triage in a real browser, against a real server with invented incidents."""

import csv
import io
import json
import re
import subprocess
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect
from tests.console.browser import button, downloaded
from tests.support.incident_records import START, Clock, incident, lead
from tests.support.server import running_server
from tests.support.traffic import port_scan

from flowsieve.incidents.changes import Changes
from flowsieve.incidents.store import Store, state_root

MARKUP = "<img src=x onerror=alert(1)>'\"$(id)"
LONG_ADDRESS = "fd00:1234:5678:9abc:def0:1234:5678:9abc"
TUNNEL = {"family": "botnet", "attack_type": "dns-tunnel"}
INCIDENTS = [
    incident(0, ["10.1.0.1"], ["203.0.113.7"], [53], severity="critical", name=MARKUP, **TUNNEL),
    incident(1, [LONG_ADDRESS], ["2001:db8::1"], name="a" * 60 + ".test", flows=1_234_567),
    incident(2, [], [], [], severity="medium"),
    *(incident(n, [f"10.2.0.{n}"]) for n in (3, 4, 5)),
    *(incident(n, [f"10.3.0.{n}"], ["10.3.1.1"]) for n in (6, 7)),
    *(incident(n, [f"10.4.0.{n % 2}"], family="scan", severity="low") for n in range(8, 68)),
]
INCIDENTS[0]["evidence"]["sensor_alerts"] = {MARKUP: 2}


def id_of(number):
    return f"{number:016x}"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, clock = tmp_path_factory.mktemp("state"), Clock(time.time() - 8 * 3600)
    with closing(Store(state_root(folder), clock=clock)) as store:
        store.commit(Changes(INCIDENTS, [lead(0, "10.1.0.1", 0.3, factors=[MARKUP])]))
        clock.now = time.time()
        store.commit()
    with running_server("--state-dir", folder) as running:
        yield running


def rows(page):
    return page.locator(".row")


def triage_of(server, number):
    found = server.client.get(f"/incidents/{id_of(number)}").json()
    return found["triage"], found["note"]


def test_the_front_page_leads_to_a_host_and_its_evidence_and_text_stays_text(page, server):
    page.goto(server.url)
    expect(page.locator(".tile", has_text="Critical")).to_contain_text("1")
    expect(page.locator(".tile", has_text="Without an address")).to_contain_text("1")
    expect(rows(page).first).to_contain_text("10.1.0.1")
    rows(page).first.get_by_role("link").click()
    expect(page.get_by_role("region", name="Names")).to_contain_text(MARKUP)
    expect(page.get_by_role("region", name="Leads")).to_contain_text(MARKUP)
    # It went quiet last night.
    expect(rows(page).first).to_contain_text(re.compile("Critical.*closed"))
    page.get_by_role("link", name="DNS tunnel").click()
    assert page.url == f"{server.url}/#/incidents/{id_of(0)}"
    expect(page.locator(".chart canvas")).to_have_count(3)
    expect(page.locator("figure", has_text="sensor's alerts")).to_contain_text(MARKUP)
    for tool in ("Wireshark", "Zeek", "Zeek JSON", "Splunk", "Elastic"):
        button(page, tool).click()
        expect(page.locator("pre")).to_contain_text("203.0.113.7")
        expect(page.locator("pre")).not_to_contain_text("$(id)")
    page.goto(f"{server.url}/#/leads/{id_of(0)}")
    expect(page.get_by_role("region", name="Why it ranks here")).to_contain_text(MARKUP)
    assert page.locator("main img").count() == 0


def test_the_zeek_filter_finds_the_incidents_flows_alone(page, server):
    page.goto(f"{server.url}/#/incidents/{id_of(3)}")
    button(page, "Zeek").click()
    expect(page.locator("pre")).to_contain_text("zeek-cut ts uid id.orig_h id.resp_h id.resp_p")
    ends = [("10.2.0.3", 22), ("10.2.0.30", 22), ("10.2.0.3", 222)]
    lines = [f"{START}\tC1\t{source}\t10.0.0.9\t{port}\ttcp\n" for source, port in ends]
    awk = page.locator("pre").inner_text().partition("|")[2]
    assert subprocess.check_output(awk, shell=True, input="".join(lines), text=True) == lines[0]


def test_filters_pages_and_groups_are_in_the_url_and_in_exports(page, server):
    page.goto(f"{server.url}/#/incidents")
    page.get_by_label("Host or network").fill("10.4.0.0/16")
    page.keyboard.press("Enter")
    expect(page.locator(".pager")).to_contain_text("60 incidents")
    page.get_by_role("link", name="Next").click()
    expect(rows(page)).to_have_count(10)
    assert len(list(csv.DictReader(io.StringIO(downloaded(page, "Export CSV"))))) == 60
    page.get_by_role("link", name="Previous").click()
    expect(rows(page)).to_have_count(50)
    page.get_by_label("Group").select_option("host")
    page.reload()
    expect(page.locator("summary")).to_have_text([re.compile(r"10\.4\.0\.\d30\sincidents")] * 2)
    page.get_by_label("Severity").select_option("critical")
    expect(page.get_by_text("No incident matches.")).to_be_visible()
    page.goto(f"{server.url}/#/incidents?since=2026-01-01T00:02&until=2026-01-02T00:00&family=scan")
    expect(rows(page)).to_have_count(8)
    assert json.loads(downloaded(page, "Export JSON"))["total"] == 8
    page.goto(f"{server.url}/#/incidents?host=pc")
    expect(page.get_by_role("alert")).to_contain_text("host: ")


def test_triage_by_keyboard(page, server):
    page.goto(f"{server.url}/#/incidents?host=10.2.0.0/24&triage=new")
    expect(rows(page)).to_have_count(3)
    page.keyboard.type("ja")
    expect(rows(page)).to_have_count(2)
    assert triage_of(server, 5) == ("acknowledged", "")
    expect(rows(page).first.locator(".main")).to_be_focused()
    page.keyboard.type("xjx")
    page.get_by_label("Note").fill(MARKUP)
    page.keyboard.press("Tab")
    page.keyboard.press("c")
    expect(rows(page)).to_have_count(0)
    assert triage_of(server, 3) == triage_of(server, 4) == ("confirmed", MARKUP)
    button(page, "Undo").press("Enter")
    expect(rows(page)).to_have_count(2)
    assert triage_of(server, 3) == ("new", "")


def test_a_dismissal_offers_an_entry_that_is_listed_and_can_be_removed(page, server):
    entry = "source=10.3.0.6+destination=10.3.1.1+port=22+family=brute-force"
    page.goto(f"{server.url}/#/incidents/{id_of(6)}")
    button(page, "Dismiss").click()
    dialog = page.get_by_role("dialog")
    page.keyboard.type("a dead account")
    dialog.get_by_role("checkbox").check()
    expect(dialog.locator("textarea")).to_have_value(entry)
    expect(dialog.get_by_label("Expires after")).to_have_value("30")
    dialog.locator("textarea").fill("port=x")
    button(dialog, "Dismiss and allow").click()
    expect(dialog.get_by_role("alert")).to_contain_text("not a port")
    assert triage_of(server, 6) == ("new", "")
    dialog.locator("textarea").fill(entry)
    dialog.get_by_label("Expires after").select_option("7")
    button(dialog, "Dismiss and allow").click()
    expect(page.get_by_role("region", name="Triage")).to_contain_text("Dismissed, allowed")
    assert triage_of(server, 6) == ("false-positive", "a dead account")
    (kept,) = server.client.get("/allow").json()["entries"]
    assert kept["expires"][:10] == time.strftime("%F", time.gmtime(time.time() + 7 * 86400))

    page.get_by_role("link", name=entry).click()
    expect(page.locator("tbody")).to_contain_text("a dead account")
    assert entry in downloaded(page, "Export CSV")
    button(page, f"Remove {entry}").click()
    expect(page.locator("tbody")).to_have_count(0)
    assert server.client.get(f"/incidents/{id_of(6)}").json()["allowed_by"] is None


def test_a_growing_incident_keeps_focus_selection_and_what_is_typed(page, server):
    def scan(ports):
        server.client.post("/classify", json=port_scan(ports, source="10.5.0.1")).raise_for_status()

    scan(100)
    (found,) = server.client.get("/incidents?host=10.5.0.1").json()["incidents"]
    page.goto(f"{server.url}/#/incidents/{found['id']}")
    page.get_by_label("Note").fill("half a thou")
    button(page, "Confirm").focus()
    page.locator(".reason").evaluate(
        "({ firstChild: text }) => getSelection().setBaseAndExtent(text, 0, text, 8)"
    )
    focused = page.evaluate_handle("() => document.activeElement")
    scan(300)
    expect(page.locator(".reason")).not_to_have_text(found["reason"])
    assert page.evaluate("() => String(getSelection())") == "10.5.0.1"
    assert (
        focused.evaluate("(node) => node === document.activeElement && node.textContent")
        == "Confirm"
    )
    expect(page.get_by_label("Note")).to_have_value("half a thou")


_BROKEN_OR_OFF_SCREEN = """() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), faults = [];
    while (walker.nextNode()) {
        const text = walker.currentNode, range = new Range();
        range.selectNode(text);
        if (range.getBoundingClientRect().right > innerWidth) faults.push(text.data);
        for (const found of text.data.matchAll(/(?<![\\w:])\\d[\\d,.]*\\d(?![\\w:])/g)) {
            range.setStart(text, found.index);
            range.setEnd(text, found.index + found[0].length);
            if (range.getClientRects().length > 1) faults.push(found[0]);
        }
    }
    return faults;
}"""


def test_every_view_fits_a_phone(page, server):
    page.set_viewport_size({"width": 360, "height": 700})
    for view, sign in {
        "": "Your hosts with incidents",
        "incidents": "1,234,567",
        f"incidents/{id_of(1)}": "(usually 57 to 3,430)",
        f"hosts/{LONG_ADDRESS}": "Usual peers",
        "leads": "steady intervals",
        "allow": "Add an entry",
        "service": "portable",
    }.items():
        page.goto(f"{server.url}/#/{view}")
        expect(page.get_by_text(sign).first).to_be_visible()
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360, view
        assert page.evaluate(_BROKEN_OR_OFF_SCREEN) == [], view


@pytest.mark.parametrize("header", [{"Origin": "https://foreign.test"}, {"Host": "foreign.test"}])
def test_a_foreign_page_cannot_send_files(server, header):
    assert server.client.post("/analyse", files={"file": b""}, headers=header).status_code == 403


def test_only_its_own_files_are_served(server):
    assert "default-src 'self'" in server.client.get("/").headers["content-security-policy"]
    for name in ("missing.js", "..%2Fconsole.py", "vendor/..%2F..%2Fconsole.py"):
        assert server.client.get(f"/console/{name}").status_code == 404
