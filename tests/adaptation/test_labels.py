import csv
import json

import pytest
from tests.support.exporters import as_suricata, to_csv, to_ndjson, to_zeek_log, zeek_flow

from flowsieve import Detector
from flowsieve.cli.main import main
from flowsieve.errors import FlowsieveError
from flowsieve_training.adaptation.labels import NO_LABEL, UNNAMED
from flowsieve_training.adaptation.user_flows import read_user_flows

FLOWS = [zeek_flow(number) for number in range(10)]


@pytest.fixture(scope="module")
def bundle():
    return Detector.load("portable", "cpu").bundles["portable"]


def read(bundle, *paths, **settings):
    """Give each labelled flow's number and what it was taken for."""
    labelled = read_user_flows(bundle, labelled=paths, label_settings=settings)
    names = {0: "benign", UNNAMED: "unnamed"}
    names |= {at: f"{each.name}/{each.family}" for at, each in enumerate(labelled.classes, 1)}
    numbers = (labelled.traffic.flows["bytes_out"] - FLOWS[0]["orig_ip_bytes"]).tolist()
    pairs = zip(numbers, labelled.labels, strict=True)
    return {number: names[label] for number, label in pairs if label != NO_LABEL}


def written(path, content):
    path.write_bytes(content)
    return path


def test_labels_as_people_write_them(bundle, tmp_path):
    labels = {
        "BENIGN": "benign",
        "False Positive": "benign",
        "0.0": "benign",
        "Malicious": "unnamed",
        "1": "unnamed",
        "Scan": "scan/scan",
        "PortScan": "scan/scan",
        "miner": "miner/unknown",
        "lab flood": "lab flood/dos",
        "": None,
    }
    records = [flow | {"Label": label} for flow, label in zip(FLOWS, labels, strict=True)]
    found = read(bundle, written(tmp_path / "flows.csv", to_csv(records)))
    assert found == dict(enumerate(filter(None, labels.values())))


def test_flows_of_any_feed_with_corrected_verdicts_beside_them(bundle, tmp_path):
    verdicts = [
        {"verdict": "benign", "score": 0.9, "attack_type": "scan", "family": "scan"},
        {"verdict": "attack", "score": 0.1},
        {"verdict": "attack", "attack_type": "Miner", "family": "botnet"},
        {"verdict": "unscored"},
    ]
    records = [as_suricata(flow) | each for flow, each in zip(FLOWS, verdicts, strict=False)]
    found = read(bundle, written(tmp_path / "eve.json", to_ndjson(records)))
    assert found == {0: "benign", 1: "unnamed", 2: "Miner/botnet"}


def test_a_label_column_of_ones_own(bundle, tmp_path):
    records = [FLOWS[0] | {"triage": "fine"}, FLOWS[1] | {"triage": "miner"}]
    path = written(tmp_path / "flows.csv", to_csv(records))
    found = read(bundle, path, label_column="triage", benign_label="fine")
    assert found == {0: "benign", 1: "miner/unknown"}
    with pytest.raises(FlowsieveError, match="no label in label"):
        read(bundle, path)


@pytest.fixture
def corrected(tmp_path):
    """Two rows of `classify --output`, changed and reordered in a spreadsheet."""
    log = written(tmp_path / "conn.log", to_zeek_log(FLOWS))
    assert main(["classify", str(log), "--output", str(tmp_path / "all.csv")]) == 0
    rows = list(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    changed = [
        rows[7] | {"verdict": "Attack", "attack_type": "miner", "id": "1.2E+15"},
        rows[2] | {"verdict": "benign"},
    ]
    return written(tmp_path / "corrected.csv", to_csv(changed))


def test_corrected_output_finds_its_flows_even_after_they_move(bundle, corrected, tmp_path):
    expected = {2: "benign", 7: "miner/unknown"}
    assert read(bundle, corrected) == expected
    (tmp_path / "moved").mkdir()
    moved = (tmp_path / "conn.log").rename(tmp_path / "moved/conn.log")
    with pytest.raises(FlowsieveError, match="was not found"):
        read(bundle, corrected)
    assert read(bundle, moved, corrected) == expected


@pytest.mark.parametrize(
    ("flows", "message"),
    [(FLOWS[1:], "record 3 of .* is not the flow"), (FLOWS[:5], "but .* has 5")],
)
def test_a_log_that_changed_since_is_refused(bundle, corrected, tmp_path, flows, message):
    written(tmp_path / "conn.log", to_zeek_log(flows))
    with pytest.raises(FlowsieveError, match=message):
        read(bundle, corrected)


def test_printed_verdicts_follow_their_file_line_for_line(bundle, tmp_path, capfd):
    log = written(tmp_path / "conn.log", to_zeek_log(FLOWS))
    assert main(["classify", str(log)]) == 0
    lines = [
        json.loads(line) | {"verdict": "benign"} for line in capfd.readouterr().out.splitlines()
    ]
    lines[4] |= {"verdict": "attack", "attack_type": "unknown"}
    verdicts = written(tmp_path / "verdicts.ndjson", to_ndjson(lines))
    assert read(bundle, log, verdicts) == dict.fromkeys(range(10), "benign") | {4: "unnamed"}
    with pytest.raises(FlowsieveError, match="which flows it is about"):
        read(bundle, verdicts)
    with pytest.raises(FlowsieveError, match="is not the flow"):
        read(bundle, log, written(verdicts, to_ndjson(lines[::-1])))
