import json
import math
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from tests.support.exporters import zeek_flow
from tests.support.flows import as_csv, lookup, mixed, probe
from tests.support.marked_bundles import constant, write_bundle

from flowsieve import Detector
from flowsieve.detection.bundle import SHIPPED
from flowsieve.errors import BundleError, NoFittingBundleError

DETECTOR = Detector.load("cic")
PLAIN_FLOW = {"protocol": 6, "duration": 1, "packets_out": 2, "bytes_out": 120}


def test_a_lookup_is_benign_and_a_probe_is_a_scan():
    benign, attack = DETECTOR.classify([lookup() | {"Flow ID": "a"}, probe()])
    assert (benign["verdict"], benign["id"], set(benign)) == (
        "benign",
        "a",
        {"verdict", "score", "id"},
    )
    assert (attack["verdict"], attack["attack_type"], attack["family"]) == (
        "attack",
        "PortScan",
        "scan",
    )


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        lambda records: pd.DataFrame(records).astype(str),
        lambda records: pd.DataFrame(records).iloc[:, ::-1].assign(other=object()),
        lambda records: pa.Table.from_pandas(pd.DataFrame(records)),
        lambda records: pa.Table.from_pandas(pd.DataFrame(records)).to_reader(max_chunksize=7),
        lambda records: [{k: np.float64(v) for k, v in each.items()} for each in records],
        iter,
    ],
)
def test_every_kind_of_input_gives_the_same_verdicts(convert):
    records = mixed(30)
    assert list(DETECTOR.classify(convert(records))) == list(DETECTOR.classify(records))


def test_a_file_gives_the_same_verdicts(tmp_path):
    (tmp_path / "flows.csv").write_bytes(as_csv(mixed(30)))
    (verdicts,) = DETECTOR.classify_file(tmp_path / "flows.csv")
    assert list(verdicts) == list(DETECTOR.classify(mixed(30)))


@pytest.mark.parametrize("convert", [list, pd.DataFrame])
@pytest.mark.parametrize(
    ("value", "error"),
    [
        ("abc", "Flow Duration: expected a number, got 'abc'"),
        (None, "Flow Duration: missing"),
        (math.inf, "Flow Duration: expected -1e+06 to 1e+14, got inf"),
        (1e300, "Flow Duration: expected -1e+06 to 1e+14, got 1e+300"),
    ],
)
def test_a_bad_record_is_unscored_and_the_rest_are_scored(convert, value, error):
    verdicts = DETECTOR.classify(convert([lookup(), lookup() | {"Flow Duration": value}, probe()]))
    assert verdicts[1] == {"verdict": "unscored", "error": error}
    assert verdicts.counts() == {"benign": 1, "attack": 1, "unscored": 1, "skipped": 0}


def test_columns_say_what_records_say():
    verdicts = DETECTOR.classify([lookup(), probe(), lookup() | {"Dst Port": 70_000}])
    rows = verdicts.to_arrow().to_pylist()
    counters = ("duration", "packets_out", "packets_back", "bytes_out", "bytes_back")
    assert [rows[0][name] for name in counters] == [0.0234, 1, 1, 75, 136]
    assert list(verdicts) == [
        {name: value for name, value in row.items() if value is not None and name not in counters}
        for row in rows
    ]


def test_a_field_that_no_record_has_is_named_and_not_passed_to_a_coarser_model():
    record = {name: value for name, value in lookup().items() if name != "Dst Port"}
    with pytest.raises(NoFittingBundleError, match="Dst Port"):
        Detector.load().classify(record)


def test_no_flows_give_no_verdicts():
    assert list(DETECTOR.classify([])) == []
    assert list(DETECTOR.classify(pd.DataFrame(mixed(2)).iloc[:0])) == []


def test_stage_two_sees_only_attacks(monkeypatch):
    stages, seen = DETECTOR.bundles["cic"].stages, []
    stage = stages.classify
    monkeypatch.setattr(stages, "classify", lambda rows: seen.append(len(rows)) or stage(rows))
    DETECTOR.classify(mixed(4))
    DETECTOR.classify(mixed(50))
    assert seen == [10]


def test_a_score_of_nan_is_not_benign(tmp_path):
    detector = Detector.load(write_bundle(tmp_path / "marked", 1))
    detector.bundles["marked"].stages.detect = lambda rows, _: (rows * np.nan, rows[:0])
    assert detector.classify(PLAIN_FLOW)[0]["verdict"] == "unscored"


def test_a_weak_type_is_unknown(tmp_path):
    folder = write_bundle(tmp_path / "marked", 1, thresholds={"confidence": 0.9})
    (result,) = Detector.load(folder).classify(PLAIN_FLOW)
    assert (result["attack_type"], result["family"]) == ("unknown", "unknown")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 99, "new": 1}, "newer"),
        ({"inputs": [{"name": "colour"}]}, "no feed gives these inputs: colour"),
        ({"classes": []}, "classes"),
        ({"files": {"binary.onnx": constant(math.nan)}}, "finite"),
        ({"files": {"binary.onnx": b"not a graph"}}, "do not run"),
    ],
)
def test_a_faulty_bundle_is_refused(tmp_path, changes, message):
    with pytest.raises(BundleError, match=message):
        Detector.load(write_bundle(tmp_path / "marked", 1, **changes))


def test_two_bundles_may_not_share_a_name(tmp_path):
    for folder in "ab":
        shutil.copytree(SHIPPED / "cic", tmp_path / folder)
    with pytest.raises(BundleError, match="both named 'cic'"):
        Detector.load(tmp_path)


def test_shipped_bundles_are_small_and_fit_a_gpu():
    for bundle in Detector.load().bundles.values():
        assert sum(file.stat().st_size for file in bundle.folder.iterdir()) < 5e6
        assert not bundle.manifest.cpu_only


def test_telemetry_is_off_before_onnxruntime_loads_and_no_training_library_loads():
    script = """
import json, os, sys
seen = []
sys.addaudithook(lambda event, args: event == "import" and args[0] == "onnxruntime"
                 and seen.append(os.environ.get("ORT_DISABLE_TELEMETRY")))
import flowsieve.http.server, flowsieve.cli.classify
print(json.dumps([seen[0], list(sys.modules)]))
"""
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    setting, modules = json.loads(subprocess.check_output([sys.executable, "-c", script], env=env))
    assert setting == "1"
    assert not {"tensorflow", "keras", "sklearn", "onnx", "flowsieve_training"} & set(modules)


@pytest.mark.parametrize("count", [3, 17_000])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda records: {"hits": {"hits": [{"_source": each} for each in records]}},
        lambda records: [{"result": {"_raw": json.dumps(each)}} for each in records],
        lambda records: [{"conn": each} for each in records],
    ],
    ids=["elasticsearch", "splunk", "zeek-kafka"],
)
def test_records_in_an_envelope_get_the_same_verdicts(wrap, count):
    detector, records = Detector.load("portable", "cpu"), list(map(zeek_flow, range(count)))
    bare, wrapped = (detector.classify(each, context=False) for each in (records, wrap(records)))
    assert len(wrapped) == count
    assert wrapped[:] == bare[:]


def test_lines_of_text_in_an_envelope_are_read():
    line = "2 123456789010 eni-1 10.0.0.5 192.0.2.8 4000 443 6 20 4249 1700000000 1700000060"
    verdicts = Detector.load("portable", "cpu").classify([{"message": line + " ACCEPT OK"}] * 3)
    assert verdicts.to_arrow()["bytes_out"].to_pylist() == [4249] * 3
