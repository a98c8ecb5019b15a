"""`train` and `evaluate` on a user's own table: nothing is lost, or left out in silence."""

import json

import pytest
from tests.support.labelled_table import LABEL_OPTIONS, labelled_records, write_csv

from flowsieve.cli.main import main
from flowsieve.detection.bundle import read_manifest


def train(table, out, *options):
    arguments = ["--data", table, "--out", out, "--set", "steps.4.enabled=false", *options]
    return main(["train", "naive-bayes", *map(str, arguments), *LABEL_OPTIONS])


@pytest.mark.parametrize(
    "command", [["train", "default", "--out", "new"], ["evaluate", "cic"], ["compare", "svm"]]
)
def test_a_report_never_replaces_the_data(command, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = write_csv(tmp_path / "flows.csv", labelled_records())
    before = table.read_bytes()
    assert main([*command, "--data", "flows.csv", "--report", "flows.csv", *LABEL_OPTIONS]) == 1
    assert "flows.csv exists and is not an earlier output" in capsys.readouterr().err
    assert table.read_bytes() == before
    assert list(tmp_path.iterdir()) == [table]


def test_a_report_replaces_an_earlier_one_and_makes_its_folder(tmp_path):
    table, report = write_csv(tmp_path / "flows.csv", labelled_records()), tmp_path / "new/r.html"
    for name in ("first", "second"):
        assert train(table, tmp_path / name, "--report", report) == 0
        assert f"flowsieve report: {name}" in report.read_text()


@pytest.mark.parametrize("name", ["own-thousands.csv", "own-cr.csv"])
def test_a_spreadsheets_table_keeps_every_column_and_row(name, shared, tmp_path):
    assert train(shared / "cases" / "more" / name, tmp_path / "own") == 0
    manifest = read_manifest(tmp_path / "own")
    numbers = [given.name for given in manifest.inputs if given.vocabulary is None]
    assert numbers == ["duration", "packets", "bytes"]
    assert not manifest.results["test"]["left_out"]


def test_each_column_left_out_is_named_with_its_reason(tmp_path, capsys):
    records = labelled_records()
    for number, record in enumerate(records):
        record |= {"id": number, "Src IP": 3221225984 + number % 7, "dst_host": f"pc{number % 3}"}
        record |= {"peer": f"192.0.2.{number % 5}", "ticket": f"T{number}", "comment": ""}
    table = write_csv(tmp_path / "flows.csv", records)
    assert train(table, tmp_path / "own", "--set", 'data.ignore=["noise"]') == 0
    printed = " ".join(capsys.readouterr().out.split())
    card = (tmp_path / "own" / "README.md").read_text().replace("\\", "")
    for columns, reason in {
        "noise": "in data.ignore",
        "id": "named like an identifier",
        "Src IP, dst_host": "named like an address",
        "peer": "holds addresses or times",
        "ticket": "text that seldom repeats",
        "comment": "empty",
        "protocol": "dropped by the shared step drop-constant",
    }.items():
        assert f"{columns} {reason}" in printed
        assert f"| {columns} | {reason} |" in card


def test_a_table_with_addresses_gives_incidents_with_hosts(tmp_path, capsys):
    sweep = {"src_ip": "10.0.0.9", "service": "other", "verdict": "sweep"}
    records = [sweep | {"dst_ip": f"10.0.1.{n}", "size": 40 + n % 20} for n in range(1, 250)]
    usual = {"src_ip": "10.0.0.2", "dst_ip": "10.0.0.1", "service": "http", "verdict": "ok"}
    records += [usual | {"size": 900 + n} for n in range(250)]
    table, bundle = write_csv(tmp_path / "flows.csv", records), tmp_path / "own"
    assert train(table, bundle, "--set", 'data.families={sweep="scan"}') == 0
    assert [given.name for given in read_manifest(bundle).inputs] == ["service", "size"]
    capsys.readouterr()
    assert main(["classify", str(table), "--model", str(bundle), "--incidents"]) == 0
    (incident,) = map(json.loads, capsys.readouterr().out.splitlines())
    assert (incident["family"], incident["source"]) == ("scan", "10.0.0.9")
