"""Bundles of other recipes, for which `adapt` moves the threshold only."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from tests.support.linear_bundles import linear_bundle

from flowsieve import Detector
from flowsieve.cli.main import main
from flowsieve.schema import Input
from flowsieve_training.adaptation.threshold import flows_needed, threshold_for


@pytest.mark.parametrize("count", [flows_needed(0.01), 500, 5000])
def test_the_rate_is_near_the_budget_on_later_traffic_nine_times_in_ten(count):
    samples = np.random.default_rng(0).random((400, count), np.float32)
    true_rates = np.array([1 - threshold_for(0.01, scores, 0) for scores in samples])
    assert (true_rates > 0.015).mean() < 0.1
    assert (true_rates > 0.02).mean() < 0.04
    assert 0.002 < true_rates.mean() < 0.0105


def test_equal_scores_fall_on_one_side_and_the_threshold_is_not_lowered():
    assert threshold_for(0.1, np.full(100, 0.7, np.float32), 0.5) > np.float32(0.7)
    assert threshold_for(0.1, np.full(100, 0.1, np.float32), 0.5) == 0.5
    assert threshold_for(0.1, np.ones(100, np.float32), 0.5) > 1


def sizes(mean, count, seed=0):
    return np.random.default_rng(seed).normal(mean, 1, count)


@pytest.fixture
def adapt(tmp_path):
    """Run the command on a bundle that calls a size from 5 up an attack. Attacks are near 12."""
    training = {"benign": sizes(0, 500)[:, None], "attacks": sizes(12, 500)[:, None]}
    linear_bundle(tmp_path / "old", (Input(name="size"),), {"size": 1}, -5, **training)

    def run(columns, *options, mode="--benign", out="new"):
        table = pa.table(columns)
        pyarrow.csv.write_csv(table.append_column("again", table[0]), tmp_path / "log.csv")
        paths = [tmp_path / "old", mode, tmp_path / "log.csv", "--out", tmp_path / out]
        return main(["adapt", *map(str, paths), *options])

    return run


def flagged(folder, values):
    return Detector.load(folder).classify(pa.table({"size": values})).is_attack.mean()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_threshold_moves_and_the_old_bundle_stays(adapt, tmp_path, capsys):
    old = contents(tmp_path / "old")
    assert adapt({"size": sizes(4, 20_000)}) == 0
    assert contents(tmp_path / "old") == old
    assert contents(tmp_path / "new")["binary.onnx"] == old["binary.onnx"]
    later = sizes(4, 50_000, seed=1)
    assert flagged(tmp_path / "old", later) > 0.1
    assert 0 < flagged(tmp_path / "new", later) <= 0.002
    assert flagged(tmp_path / "new", sizes(12, 1000)) == 1
    printed = capsys.readouterr().out
    assert "False alarms a day" in printed
    assert "Only the threshold moves" in printed
    assert "Too few" not in printed


def test_a_high_cost_in_recall_writes_nothing_unless_forced(adapt, tmp_path, capsys):
    log = {"size": sizes(8.5, 20_000)}
    assert adapt(log) == 1
    assert "nothing was written" in capsys.readouterr().err
    assert {path.name for path in tmp_path.iterdir()} == {"old", "log.csv"}
    assert adapt(log, "--force") == 0
    estimate = json.loads((tmp_path / "new/manifest.json").read_text())["results"]["adaptation"]
    lost = 1 - flagged(tmp_path / "new", sizes(12, 5000, seed=1))
    assert estimate["recall_cost"] == pytest.approx(lost, abs=0.05)
    assert "Written although" in (tmp_path / "new/README.md").read_text()


def test_too_few_flows_are_reported_and_cost_little_recall(adapt, tmp_path, capsys):
    assert adapt({"size": [*sizes(4, 300), 13]}) == 0
    assert "Too few flows to support --max-fpr 0.001" in capsys.readouterr().out
    assert flagged(tmp_path / "new", sizes(12, 5000)) > 0.98


def test_labelled_attacks_may_lower_the_threshold(adapt, tmp_path):
    columns = {"size": [*sizes(-1, 1000), *sizes(4, 50)], "kind": ["ok"] * 1000 + ["flood"] * 50}
    options = "--label", "kind", "--benign-label", "ok", "--max-fpr", "1%"
    assert adapt(columns, *options, mode="--data") == 0
    assert flagged(tmp_path / "new", sizes(4, 1000)) > 0.95
    assert flagged(tmp_path / "new", sizes(-1, 5000, seed=1)) < 0.02


@pytest.mark.parametrize(
    ("columns", "out", "message"),
    [
        ({"size": [1.0]}, "old", "left as it is"),
        ({"size": [1.0]}, "old/inside", "left as it is"),
        ({"size": [1.0]}, ".", "no part of a bundle"),
        ({"size": ["abc"]}, "new", "expected a number, got 'abc'"),
        ({"weight": [1.0]}, "new", "log.csv"),
    ],
)
def test_mistakes_are_named(adapt, capsys, columns, out, message):
    assert adapt(columns, out=out) == 1
    assert message in capsys.readouterr().err
