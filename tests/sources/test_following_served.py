"""`flowsieve serve --follow`, as a real process that is stopped, killed and started again."""

import time
from dataclasses import replace

from prometheus_client.parser import text_string_to_metric_families
from tests.feeds.records import PROBE, zeek
from tests.support.server import START_SECONDS, running_server
from tests.support.zeek_logs import append, rows, save, tsv


def scan(first, end):
    probe = replace(PROBE, source="10.0.0.66", destination="10.0.0.9")
    return [
        zeek(replace(probe, destination_port=n + 1, start=probe.start + n / 50)) | {"uid": f"C{n}"}
        for n in range(first, end)
    ]


def records_read(server):
    families = text_string_to_metric_families(server.client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(each.value for each in samples if each.name == "flowsieve_flows_total")


def incident_after(server, records):
    """The one incident, once this process has read so many records and no more."""
    deadline = time.monotonic() + START_SECONDS
    while records_read(server) < records and time.monotonic() < deadline:
        time.sleep(0.2)
    # The metric moves a moment before the records are handed on.
    time.sleep(0.5)
    (incident,) = server.client.get("/incidents").json()["incidents"]
    assert records_read(server) == records
    return incident


def test_a_scan_is_counted_once_over_a_kill_a_restart_and_rotations(tmp_path):
    logs = tmp_path / "logs"
    log = save(logs / "current/conn.log", tsv(scan(0, 300)))
    save(logs / "current/weird.log", b"#fields\tts\tname\n1\tbad_checksum\n")
    options = "--follow", logs, "--state-dir", tmp_path / "state"

    with running_server(*options) as server:
        first = incident_after(server, 300)
        append(log, rows(scan(300, 400)))
        grown = incident_after(server, 400)
        server.process.kill()

    append(log, rows(scan(400, 450)))
    save(logs / "2026-01-01/conn.10:00:00-11:00:00.log.gz", log.read_bytes())
    log.unlink()
    save(logs / "2026-01-01/conn.11:00:00-12:00:00.log.gz", tsv(scan(450, 500)))
    save(log, tsv(scan(500, 600)))
    with running_server(*options) as server:
        after_kill = incident_after(server, 200)

    save(log, tsv(scan(600, 700)))
    with running_server(*options) as server:
        after_truncation = incident_after(server, 100)

    later = grown, after_kill, after_truncation
    assert (first["family"], first["source"]) == ("scan", "10.0.0.66")
    assert {each["id"] for each in later} == {first["id"]}
    assert grown["flows"] - first["flows"] == after_truncation["flows"] - after_kill["flows"] == 100
    # A kill loses the context since its last checkpoint, so the next few flows may look ordinary.
    assert 170 <= after_kill["flows"] - grown["flows"] <= 200
