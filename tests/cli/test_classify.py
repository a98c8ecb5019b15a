"""`flowsieve classify` on files. Most tests call it in this process, which is far quicker."""

import csv
import gzip
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from tests.feeds import captures
from tests.feeds.records import DOWNLOAD, FLOWS, PROBE, portable, zeek
from tests.support.exporters import to_csv, to_ndjson, to_parquet

from flowsieve.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"
COMMAND = [Path(sys.executable).with_name("flowsieve"), "classify"]
RECORDS = [zeek(flow) | {"uid": f"C{number}"} for number, flow in enumerate(FLOWS)]
SCAN = [zeek(replace(PROBE, destination_port=n, start=PROBE.start + n / 99)) for n in range(1, 400)]


@pytest.fixture
def save(tmp_path):
    def write(body, name="flows.log"):
        (tmp_path / name).write_bytes(body)
        return tmp_path / name

    return write


@pytest.fixture
def classify(capfd):
    def run(*arguments):
        status = main(["classify", *map(str, arguments)])
        out, err = capfd.readouterr()
        return status, [json.loads(line) for line in out.splitlines()], err

    return run


def test_each_record_gets_the_line_that_python_gives(classify, save):
    records = [*RECORDS, RECORDS[0] | {"orig_pkts": "many"}]

    status, lines, err = classify(save(to_ndjson(records)))

    assert (status, lines) == (0, list(portable().classify(records)))
    assert "flows.log, record 4: orig_pkts: expected a number" in err


@pytest.mark.parametrize("name", ["zeek-conn.log", "suricata-eve.ndjson", "plain.csv"])
def test_the_examples_show_ordinary_flows_and_a_scan(classify, name):
    _, lines, _ = classify(EXAMPLES / name)

    assert [line.get("family") or line["verdict"] for line in lines[-5:]] == (
        ["benign"] * 3 + ["scan"] * 2
    )


def test_a_file_that_fails_does_not_stop_the_others(classify, save):
    status, lines, err = classify("nowhere.csv", save(b"a,b\n1,2\n", "odd"), save(to_csv(RECORDS)))

    assert (status, len(lines)) == (1, 3)
    assert "nowhere.csv: No such file" in err
    assert "odd: the fields ('a', 'b') match no known feed" in err


def test_a_model_that_does_not_fit_is_named(classify, save):
    status, lines, err = classify(save(to_csv(RECORDS)), "--model", "cic")

    assert (status, lines) == (1, [])
    assert "zeek records" in err


def test_only_attacks_are_explained(classify, save):
    _, lines, _ = classify(save(to_csv(RECORDS)), "--explain")

    assert ["explanation" in line for line in lines] == [False, False, True]
    assert {reason["field"] for reason in lines[2]["explanation"]} <= set(RECORDS[0])


def test_a_scan_is_one_incident_unless_its_source_is_allowed(classify, save):
    log = save(to_ndjson(SCAN))

    _, (incident,), _ = classify(log, "--incidents")
    _, allowed, _ = classify(log, "--incidents", "--allow", PROBE.source)

    assert (incident["family"], incident["source"]) == ("scan", PROBE.source)
    assert (incident["flows"], allowed) == (len(SCAN), [])


READ_BACK = {
    "out.ndjson": lambda path: list(map(json.loads, path.read_text().splitlines())),
    "out.jsonl.gz": lambda path: list(map(json.loads, gzip.decompress(path.read_bytes()).split())),
    "out.csv": lambda path: list(csv.DictReader(path.read_text().splitlines())),
    "out.parquet": lambda path: pq.read_table(path).to_pylist(),
}


@pytest.mark.parametrize("name", READ_BACK)
def test_output_has_endpoints_beside_verdicts(classify, save, tmp_path, name):
    inputs = save(to_csv(RECORDS)), save(to_parquet([vars(DOWNLOAD)]), "more")

    assert classify(*inputs, "--output", tmp_path / name)[:2] == (0, [])

    rows = READ_BACK[name](tmp_path / name)
    assert [(row["verdict"], row["source"], int(row["record"])) for row in rows] == [
        ("benign", DOWNLOAD.source, 1),
        ("benign", FLOWS[1].source, 2),
        ("attack", PROBE.source, 3),
        ("benign", DOWNLOAD.source, 1),
    ]
    assert (rows[0]["id"], int(rows[0]["destination_port"])) == ("C0", 443)
    assert str(rows[0]["start"]).replace("T", " ").startswith("2026-01-01 10:00:00")


def test_text_in_a_csv_output_is_never_a_formula(classify, save, tmp_path):
    hostile = RECORDS[0] | {"uid": "=1+1", "id.orig_h": '@SUM(A1),"x"'}

    classify(save(to_ndjson([hostile])), "--output", tmp_path / "out.csv")

    (row,) = READ_BACK["out.csv"](tmp_path / "out.csv")
    assert (row["id"], row["source"]) == ("'=1+1", '\'@SUM(A1),"x"')


def test_output_never_replaces_an_input_under_any_name(classify, save, tmp_path):
    log = save(to_csv(RECORDS))
    (tmp_path / "same.csv").hardlink_to(log)

    status, _, err = classify(log, "--output", tmp_path / "same.csv")

    assert (status, log.read_bytes()) == (1, to_csv(RECORDS))
    assert "is one of the inputs" in err


def test_an_earlier_output_survives_a_run_that_reads_nothing(classify, save, tmp_path):
    earlier = save(b"kept", "out.csv")

    assert classify("nowhere.csv", "--output", earlier)[0] == 1
    assert (earlier.read_bytes(), list(tmp_path.iterdir())) == (b"kept", [earlier])


def test_ambiguous_dates_are_reported_where_times_are_used(classify, save):
    log = save(to_csv([RECORDS[0] | {"ts": "05/07/2024 10:00"}]))

    _, (line,), err = classify(log, "--output", "-")

    assert "start" not in line
    assert "'05/07/2024 10:00', are unreadable or ambiguous" in err


@pytest.mark.parametrize(
    "pack", [captures.to_pcap, lambda frames: gzip.compress(captures.to_pcapng(frames))]
)
def test_a_capture_is_metered_ipv6_included(classify, save, pack):
    pytest.importorskip("nfstream")

    status, lines, _ = classify(save(pack(captures.REFUSED_AND_UNANSWERED)))

    assert status == 0
    assert [(line["verdict"], line["source"], line["destination_port"]) for line in lines] == [
        ("attack", "203.0.113.9", 23),
        ("attack", "2001:db8::9", 22),
    ]


def test_a_damaged_capture_gives_what_it_can_and_fails(classify, save):
    pytest.importorskip("nfstream")
    damaged = captures.to_pcap(captures.REFUSED_AND_UNANSWERED) + b"\xff" * 64

    status, lines, err = classify(save(damaged))

    assert (status, len(lines)) == (1, 2)
    assert "damaged near byte" in err


@pytest.mark.parametrize("pack", [to_parquet, lambda records: gzip.compress(to_csv(records))])
def test_standard_input(pack):
    done = subprocess.run([*COMMAND, "-"], input=pack(RECORDS), capture_output=True, check=True)

    assert [json.loads(line)["id"] for line in done.stdout.splitlines()] == ["C0", "C1", "C2"]


def test_a_terminal_gets_a_summary_that_records_cannot_steer(save):
    log = save(to_ndjson([*RECORDS, zeek(PROBE) | {"id.orig_h": "\x1b[2J[red]"}]))
    screen, terminal = pty.openpty()
    with subprocess.Popen([*COMMAND, log], stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        # Linux reports the end of a terminal's output as an error.
        with os.fdopen(screen, "rb", buffering=0) as stream, suppress(OSError):
            while piece := stream.read(1 << 16):
                shown += piece

    text = shown.decode()
    assert process.returncode == 0
    assert "4 zeek records" in text
    assert "50.0%" in text
    assert "\\x1b[2J[red]" in text
    assert '"verdict"' not in text
