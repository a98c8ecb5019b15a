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
from tests.support import zeek_logs
from tests.support.exporters import to_csv, to_ndjson, to_parquet
from tests.support.zeek_logs import conn, ssl, tsv

from flowsieve import Pipeline
from flowsieve.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"
COMMAND = [Path(sys.executable).with_name("flowsieve"), "classify"]
RECORDS = [zeek(flow) | {"uid": f"C{number}"} for number, flow in enumerate(FLOWS)]
# The third record is a lone SYN, which is an attack only when it is judged alone.
ALONE = "--no-context"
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


def at_a_terminal(*arguments):
    screen, terminal = pty.openpty()
    options = {"stdout": terminal, "stderr": terminal, "stdin": subprocess.DEVNULL}
    with subprocess.Popen([COMMAND[0], *arguments], **options) as process:
        os.close(terminal)
        shown = b""
        # Linux reports the end of a terminal's output as an error.
        with os.fdopen(screen, "rb", buffering=0) as stream, suppress(OSError):
            while piece := stream.read(1 << 16):
                shown += piece
    assert process.returncode == 0
    return shown.decode()


def test_each_record_gets_the_line_that_python_gives(classify, save):
    records = [*RECORDS, RECORDS[0] | {"orig_pkts": "many"}]

    status, lines, err = classify(save(to_ndjson(records)))

    assert (status, lines) == (0, list(Pipeline(portable()).classify(records)))
    assert "flows.log, record 4: orig_pkts: expected a number" in err


def test_a_file_that_fails_does_not_stop_the_others(classify, save):
    status, lines, err = classify("nowhere.csv", save(b"a,b\n1,2\n", "odd"), save(to_csv(RECORDS)))

    assert (status, len(lines)) == (1, 3)
    assert "nowhere.csv: No such file" in err
    assert "odd: the fields ('a', 'b') match no known feed" in err


@pytest.mark.parametrize(
    ("body", "cause"),
    [(to_parquet(RECORDS), "only text logs"), (b"a,b\n1,2\n", "no known feed"), (b"a\r1\r", "LF")],
    ids=["parquet", "unknown", "CR"],
)
def test_a_file_that_cannot_be_followed_is_not_waited_for(classify, save, body, cause):
    status, _, err = classify("--follow", save(body))

    assert status == 1
    assert cause in err


@pytest.mark.parametrize("option", ["--incidents", "--alerts=stdout"])
def test_incidents_need_the_context(classify, save, option):
    status, _, err = classify(save(to_csv(RECORDS)), "--no-context", option)

    assert status == 1
    assert "remembers nothing" in err


def test_alerts_carry_the_site_and_no_server_is_disturbed(classify, save, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWSIEVE_STATE_DIR", str(tmp_path / "state"))
    alerts = tmp_path / "alerts.ndjson"

    _, lines, _ = classify(save(to_ndjson(SCAN)), "--alerts", f"file:{alerts}", "--site", "york")

    sent = [json.loads(line) for line in alerts.read_text().splitlines()]
    assert len(lines) == len(SCAN)
    assert {(each["family"], each["site"]) for each in sent} == {("scan", "york")}
    assert not (tmp_path / "state").exists()


def test_a_small_file_needs_no_compiler(save):
    script = (
        "import sys; from flowsieve.cli.main import main;"
        "sys.exit(main(sys.argv[1:]) or 'numba' in sys.modules)"
    )
    command = [sys.executable, "-c", script, "classify", "--incidents", save(tsv(SCAN[:100]))]

    assert subprocess.run(command, capture_output=True).returncode == 0


def test_a_model_that_does_not_fit_is_named(classify, save):
    status, lines, err = classify(save(to_csv(RECORDS)), "--model", "cic")

    assert (status, lines) == (1, [])
    assert "zeek records" in err


def test_only_attacks_are_explained(classify, save):
    _, lines, _ = classify(save(to_csv(RECORDS)), "--explain", ALONE)

    assert ["explanation" in line for line in lines] == [False, False, True]
    assert {reason["field"] for reason in lines[2]["explanation"]}


def test_a_scan_is_one_incident_unless_its_source_is_allowed(classify, save):
    log = save(to_ndjson(SCAN))

    _, (incident,), _ = classify(log, "--incidents")
    _, allowed, _ = classify(log, "--incidents", "--allow", PROBE.source)

    assert (incident["family"], incident["source"]) == ("scan", PROBE.source)
    assert 0.9 * len(SCAN) < incident["flows"] <= len(SCAN)
    assert allowed == []


READ_BACK = {
    "out.ndjson": lambda path: list(map(json.loads, path.read_text().splitlines())),
    "out.jsonl.gz": lambda path: list(map(json.loads, gzip.decompress(path.read_bytes()).split())),
    "out.csv": lambda path: list(csv.DictReader(path.read_text().splitlines())),
    "out.parquet": lambda path: pq.read_table(path).to_pylist(),
}


@pytest.mark.parametrize("name", READ_BACK)
def test_output_has_endpoints_beside_verdicts(classify, save, tmp_path, name):
    inputs = save(to_csv(RECORDS)), save(to_parquet([vars(DOWNLOAD) | {"start": 2e9}]), "more")

    assert classify(*inputs, "--output", tmp_path / name, ALONE)[:2] == (0, [])

    rows = READ_BACK[name](tmp_path / name)
    assert [(row["verdict"], row["source"], int(row["record"])) for row in rows] == [
        ("benign", DOWNLOAD.source, 1),
        ("benign", FLOWS[1].source, 2),
        ("attack", PROBE.source, 3),
        ("benign", DOWNLOAD.source, 1),
    ]
    assert (rows[0]["id"], int(rows[0]["destination_port"])) == ("C0", 443)
    counters = ("duration", "packets_out", "packets_back", "bytes_out", "bytes_back")
    assert [float(rows[0][name]) for name in counters] == [3, 12, 17, 1900, 16_400]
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


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("conn.log", to_ndjson(RECORDS)),
        ("conn.log.gz", gzip.compress(to_ndjson(RECORDS))),
        ("conn.gz", to_ndjson(RECORDS)),
        ("flows.csv", to_csv(RECORDS)),
        ("flows.parquet", to_parquet(RECORDS)),
        ("labelled.csv", b"verdict,model,file,record,label\nbenign,portable,a,1,scan\n"),
        ("picture.txt", b"\x89PNG\xff\xfe"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_output_never_replaces_a_file_of_the_users(classify, save, name, body):
    theirs = save(body, name)

    status, _, err = classify("--output", theirs, save(to_csv(RECORDS)))

    assert (status, theirs.read_bytes()) == (1, body)
    assert "not an earlier output" in err


@pytest.mark.parametrize("name", READ_BACK)
def test_an_earlier_output_is_replaced_only_by_a_run_that_succeeds(classify, save, tmp_path, name):
    output, one = tmp_path / name, save(to_csv(RECORDS[:1]), "one")
    assert classify(save(to_csv(RECORDS)), "nowhere.csv", "--output", output)[0] == 1
    assert len(READ_BACK[name](output)) == 3

    status, _, err = classify(one, "nowhere.csv", "--output", output)
    assert (status, len(READ_BACK[name](output))) == (1, 3)
    assert "was kept" in err

    assert classify(one, "--output", output)[0] == 0
    assert (len(READ_BACK[name](output)), len(list(tmp_path.iterdir()))) == (1, 3)


def test_a_feed_with_no_flows_is_a_failure(classify, save):
    alert = {"timestamp": "2026-01-01T10:00:00.000000+0000", "event_type": "alert"}

    status, lines, err = classify(save(to_ndjson([alert] * 2)))

    assert (status, lines) == (1, [{"verdict": "skipped"}] * 2)
    assert "No flows were found in 2 records" in err


def test_a_folder_gives_a_line_for_each_flow_that_says_where_it_is(classify, tmp_path):
    late = zeek_logs.save(tmp_path / "a/conn.log.gz", tsv([conn(2, 9000)]))
    early = zeek_logs.save(tmp_path / "b/conn.log", tsv([conn(0), conn(1)]))
    zeek_logs.save(tmp_path / "b/ssl.log", tsv([ssl(0, 0)], "ssl"))
    classify(early, "--output", tmp_path / "verdicts.csv")

    status, lines, err = classify(tmp_path)

    assert (status, err) == (0, f"Not read as flow logs: {tmp_path / 'verdicts.csv'}\n")
    assert [(line["file"], line["record"], line["id"]) for line in lines] == [
        (str(early), 1, "C0"),
        (str(early), 2, "C1"),
        (str(late), 1, "C2"),
    ]


@pytest.mark.parametrize("options", [[], ["--output", "-"]])
def test_no_control_character_is_printed(capfd, save, options):
    hostile = "\x9b2J\x1b\x7f\u202e\xe9"
    log = save(to_ndjson([RECORDS[0] | {"uid": hostile}]))

    main(["classify", str(log), *options])
    main(["classify", f"nowhere{hostile}"])

    out, err = capfd.readouterr()
    assert json.loads(out)["id"] == hostile
    assert (out + err).replace("\n", "").isprintable()


def test_ambiguous_dates_are_reported(classify, save):
    log = save(to_csv([RECORDS[0] | {"ts": "05/07/2024 10:00"}]))

    _, (line,), err = classify(log, "--output", "-")

    assert "start" not in line
    assert "flows.log: ts: some start times are" in err


@pytest.mark.parametrize(
    "pack", [captures.to_pcap, lambda frames: gzip.compress(captures.to_pcapng(frames))]
)
def test_a_capture_is_metered_ipv6_included(classify, save, pack):
    pytest.importorskip("nfstream")

    status, lines, _ = classify(save(pack(captures.REFUSED_AND_UNANSWERED)))

    assert status == 0
    assert [(line["source"], line["destination_port"], line["packets_back"]) for line in lines] == [
        ("203.0.113.9", 23, 1),
        ("2001:db8::9", 22, 0),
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

    text = at_a_terminal("classify", log, ALONE)

    assert "4 zeek records" in text
    assert "50.0%" in text
    assert "\\x1b[2J[red]" in text
    assert '"verdict"' not in text
