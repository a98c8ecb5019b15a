"""The empty console, signing in, dropped files and reports."""

import csv
import gzip
import io
import json

import httpx
import pytest
from playwright.sync_api import expect
from tests.console.browser import button, downloaded
from tests.support import packets
from tests.support.server import running_server
from tests.support.traffic import CLIENT, DOWNLOAD, SERVER, flows, port_scan

from flowsieve.cli.main import main

TOKEN = "a-token-for-the-console-tests"
MARKUP = "</script><!--<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def server():
    """Nothing that these tests do may leave a trace in it."""
    limits = "--max-body-mb", "2", "--max-records", "20000"
    with running_server(*limits, env={"FLOWSIEVE_TOKEN": TOKEN}) as running:
        yield running
        assert running.client.get("/incidents").json()["total"] == 0
        assert running.client.get("/leads").json()["total"] == 0
        assert running.output_path.read_text() == ""


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def analyse(server, *bodies, **query):
    files = [("file", (f"{number}.log", body)) for number, body in enumerate(bodies)]
    return server.client.post("/analyse", files=files, params=query)


def test_signing_in_and_out_and_trying_the_sample(page, server):
    page.goto(server.url)
    for wrong in ("wrong", "пароль 🔑", "x" * 40_000):
        sign_in(page, wrong)
        expect(page.get_by_role("alert")).to_have_text("That token was refused")
        page.reload()
    sign_in(page, TOKEN)
    expect(page.get_by_role("region", name="Connect a feed")).to_contain_text("--follow")
    assert TOKEN not in page.url
    button(page, "Try the sample").click()
    page.get_by_role("navigation", name="Findings").get_by_text("Incidents").click(timeout=90_000)
    page.get_by_role("link", name="Beacon", exact=True).click()
    expect(page.locator(".chart canvas")).to_have_count(3)
    button(page, "Sign out").click()
    page.reload()
    expect(page.get_by_label("Token")).to_be_focused()
    sign_in(page, TOKEN)
    expect(page.get_by_role("status")).to_have_text("No flows yet")
    page.context.set_offline(True)
    expect(page.get_by_role("status")).to_contain_text("No answer")


def test_dropped_files_are_shown_as_text_and_their_verdicts_downloaded(page, server):
    ordinary = flows(3, DOWNLOAD, 1, port=443, id="=1+1")
    files = {
        "scan.log": lines(port_scan(id=MARKUP)),
        "<img src=x>.log": lines([*ordinary, {**ordinary[0], "bytes_out": MARKUP}]),
        "shopping.csv": b"item,price\ntea,3\n",
    }
    page.goto(server.url)
    sign_in(page, TOKEN)
    expect(page.get_by_text("Drop or choose files")).to_be_visible()
    transfer = page.evaluate_handle(
        """(files) => {
            const transfer = new DataTransfer();
            for (const [name, text] of files) transfer.items.add(new File([text], name));
            return transfer;
        }""",
        [(name, body.decode()) for name, body in files.items()],
    )
    page.dispatch_event("main", "drop", {"dataTransfer": transfer})
    expect(page.get_by_role("alert")).to_contain_text("shopping.csv: the fields ('item', 'price')")
    expect(page.locator(".row")).to_contain_text([CLIENT])
    page.get_by_role("link", name="Verdicts").click()
    for text in (MARKUP, f"→ {SERVER}:", "2026-01-01 00:00:0", "(usually "):
        expect(page.locator("tbody tr").first).to_contain_text(text)
    expect(page.locator("tr", has_text="Unscored")).to_contain_text("<img src=x>.log, record 4")
    assert page.locator("main img").count() == 0
    *verdicts, failed = csv.DictReader(io.StringIO(downloaded(page, "Download verdicts")))
    assert (failed["verdict"], failed["error"][:13]) == ("unscored", "shopping.csv:")
    assert len(verdicts) == 104
    assert {(each["source"], each["id"]) for each in verdicts} == {
        (CLIENT, MARKUP),
        (CLIENT, "'=1+1"),
    }


def test_a_failed_file_counts_for_nothing_and_a_second_drop_is_like_the_first(server):
    scan = lines(port_scan())
    cut_short = gzip.compress(lines(port_scan(19_000, source="10.0.0.7", id="x" * 200)))[:-20]
    first, second = (analyse(server, scan, cut_short, b"").json() for _ in range(2))
    assert [each["source"] for each in first["incidents"]] == [CLIENT]
    assert first["incidents"] == second["incidents"]
    assert [each["name"] for each in first["files"]] == ["0.log", "2.log"]
    (error,) = first["errors"]
    assert error.startswith("1.log: ")
    assert "(after " in error


def test_a_capture_is_analysed(server):
    pytest.importorskip("nfstream")
    probes = (packets.tcp(CLIENT, SERVER, 40_000, port, packets.SYN) for port in range(1, 200))
    frames = [(packets.START + n / 100, packets.ethernet(each)) for n, each in enumerate(probes)]
    (found,) = analyse(server, packets.pcap(frames)).json()["incidents"]
    assert (found["family"], found["source"]) == ("scan", CLIENT)


def test_what_is_refused(server):
    for body in (b"x" * 3_000_000, gzip.compress(lines(port_scan(20_001)))):
        refused = analyse(server, body)
        assert refused.status_code == 413
        assert "classify --report" in refused.json()["detail"]
    assert analyse(server, b"", export="pdf").status_code == 400
    assert server.client.post("/analyse", json=port_scan()).status_code == 400
    stranger = httpx.post(f"{server.url}/analyse", files={"file": b""}, trust_env=False)
    assert stranger.status_code == 401


@pytest.mark.parametrize("command", ["classify", "hunt"])
def test_a_report_is_one_page_that_needs_no_server(page, tmp_path, command):
    log, report = tmp_path / "flows.log", tmp_path / "report.html"
    other = port_scan(source="fd00::7", destination="fd00::9", at=5)
    log.write_bytes(lines(port_scan(id=MARKUP) + other))
    assert main([command, str(log), "--report", str(log)]) == 1
    assert main([command, str(log), str(tmp_path / "gone"), "--report", str(report)]) == 1
    page.context.set_offline(True)
    page.goto(report.as_uri())
    expect(page.get_by_role("alert")).to_contain_text("gone: No such file")
    expect(page.locator(".row")).to_have_count(2)
    for network, host in {"fd00::/16": "fd00::7", "10.0.0.64/30": CLIENT}.items():
        page.get_by_label("Host or network").fill(network)
        page.keyboard.press("Enter")
        expect(page.locator(".row .main")).to_have_text([host])
    page.locator(".row .main").click()
    page.get_by_role("region", name="Incidents").locator(".main").click()
    expect(page.get_by_role("region", name="Typical flows")).to_contain_text(MARKUP)
    expect(page.locator(".chart canvas").first).to_be_visible()
    assert button(page, "Dismiss").count() == page.locator("main img").count() == 0
