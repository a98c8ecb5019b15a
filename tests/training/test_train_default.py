"""The default recipe from files to verdicts, on synthetic CICFlowMeter records."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from tests.support.flows import Packet, as_csv, lookup, measure, probe

from flowsieve import Detector
from flowsieve.cli.main import main
from flowsieve.detection.bundle import Bundle
from flowsieve.errors import BundleError
from flowsieve_training.core.registry import TrainingDataError
from flowsieve_training.datasets.split import row_hashes
from flowsieve_training.export.bundle import write_bundle
from flowsieve_training.export.parity import check_parity
from flowsieve_training.export.replay import read_replay
from flowsieve_training.fitting import fit
from flowsieve_training.models.default.layers import Weights, build_network, probabilities
from flowsieve_training.recipe import load_recipe
from flowsieve_training.training import train

QUICK = {"epochs": 4, "both.model.batch_size": 64, "replay_rows": 20}
QUICK_OPTIONS = [word for key, value in QUICK.items() for word in ("--set", f"{key}={value}")]


def exchange(variant, port, sizes, gap):
    packets = [
        Packet(number * (gap + 13 * variant), number % 2 == 0, size + variant % 9, 32, "PA", 502)
        for number, size in enumerate(sizes)
    ]
    return measure(packets, port)


def flood(variant):
    return exchange(variant, 80, [300, 11_000] * 3, 900)


def guessing(variant):
    return exchange(variant, 22, [40, 60] * 12, 400_000)


def labelled(variants):
    kinds = {"BENIGN": lookup, "Portscan": probe, "DoS Hulk": flood}
    return [make(n) | {"Label": label} for n in variants for label, make in kinds.items()]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for name, start in (("north", 0), ("north-corrected", 1), ("south", 2)):
        (root / name).mkdir()
        (root / name / "flows.csv").write_bytes(as_csv(labelled(range(start, 450, 3))))
    return root


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    return train(load_recipe("default").overridden(QUICK), [data], tmp_path_factory.mktemp("out"))


def evaluated(capsys, *arguments):
    assert main(["evaluate", "--json", *map(str, arguments)]) == 0
    printed = capsys.readouterr()
    return json.loads(printed.out), printed.err


def test_the_bundle_names_known_attacks_and_not_a_new_one(run):
    detector = Detector.load(run.bundle.folder)
    results = list(detector.classify([lookup(7), probe(7), flood(7)]))
    assert [each.get("attack_type") for each in results] == [None, "PortScan", "DoS Hulk"]
    confidence = run.bundle.stage_2(detector.classify([guessing(0)]).flows.features).max()
    assert confidence < run.bundle.manifest.thresholds.confidence


def test_the_bundle_describes_itself(run):
    manifest = run.bundle.manifest
    assert len(manifest.inputs) == 36
    assert not manifest.cpu_only
    assert list(manifest.profile.benign["destination_port"]) == [53] * 101
    assert manifest.results["test"]["flows"] == len(run.split.test)
    assert "| PortScan | scan |" in (run.bundle.folder / "README.md").read_text()


def test_replay_has_every_class_and_no_real_row(run):
    features, labels = read_replay(run.bundle)
    assert set(labels) == {0, 1, 2}
    for part in (run.split.train, run.split.validation, run.split.test):
        real = part.features_for(run.bundle.manifest.inputs)
        assert not np.isin(row_hashes(features), row_hashes(real)).any()


@pytest.mark.parametrize("stage", ["binary", "multiclass"])
def test_the_shipped_networks_rebuild_in_keras(stage):
    bundle = Detector.load("cic").bundles["cic"]
    scaled = bundle.scaler(read_replay(bundle)[0][::10])
    network = build_network(Weights.from_graph(onnx.load(bundle.folder / f"{stage}.onnx")))
    rebuilt = probabilities(np.asarray(network(scaled)), stage)
    assert rebuilt == pytest.approx(getattr(bundle, stage)(scaled), abs=1e-4)


@pytest.mark.parametrize("stage", ["binary", "multiclass"])
def test_a_network_with_the_layer_names_of_earlier_bundles_rebuilds(run, stage):
    graph = getattr(run.trained, stage).graph
    earlier = onnx.load_from_string(graph.SerializeToString().replace(b"ramps.", b"steps."))
    assert earlier != graph
    assert Weights.from_graph(earlier).graph(stage) == Weights.from_graph(graph).graph(stage)


@pytest.mark.parametrize("stage", ["binary", "multiclass"])
def test_cic_ignores_the_last_digits_of_its_scaler(stage):
    """A GPU rounds the logarithm differently. The flows are drawn as the GPU benchmark's are."""
    bundle, random = Detector.load("cic").bundles["cic"], np.random.default_rng(0)
    quantiles = bundle.manifest.profile.overall
    columns = [random.choice(quantiles[given.name], 5000) for given in bundle.manifest.inputs]
    scaled = bundle.scaler(np.stack(columns, axis=1, dtype=np.float32))
    errors = random.integers(-4, 5, scaled.shape) * np.spacing(np.maximum(np.abs(scaled), 1))
    graph = getattr(bundle, stage)
    assert np.abs(graph((scaled + errors).astype(np.float32)) - graph(scaled)).max() < 1e-4


def test_the_seed_and_not_the_test_rows_decides_the_weights(run):
    recipe = run.trained.recipe
    again = fit(recipe, replace(run.split, test=run.split.train))
    assert again.binary.graph == run.trained.binary.graph
    assert again.multiclass.graph == run.trained.multiclass.graph


def test_a_time_budget_stops_training_and_one_attack_class_is_enough(run):
    recipe = run.trained.recipe.overridden({"epochs": 500, "time_budget": 0.001})
    trained = fit(
        recipe, replace(run.split, train=run.split.train.take(run.split.train.labels < 2))
    )
    assert trained.budget_limited
    assert len(trained.binary.model.history.curves["loss"]) == 1
    assert [attack.name for attack in trained.classes] == ["DoS Hulk"]


def test_benign_flows_alone_are_refused(run):
    benign = run.split.train.take(run.split.train.labels == 0)
    with pytest.raises(TrainingDataError, match="and 0 attacks"):
        fit(run.trained.recipe, replace(run.split, train=benign))


def test_a_graph_that_differs_from_its_model_leaves_the_old_bundle(run, tmp_path):
    out = shutil.copytree(run.bundle.folder, tmp_path / "bundle")
    manifest = run.bundle.manifest
    files = {name: (out / name).read_bytes() for name in manifest.files}
    weights = Weights.from_graph(run.trained.binary.graph)
    kernel, bias = weights.dense[-1]
    wrong = replace(weights, dense=(*weights.dense[:-1], (-kernel, bias)))
    files["binary.onnx"] = wrong.graph("binary").SerializeToString()
    features = run.split.test.features_for(manifest.inputs)
    with pytest.raises(BundleError, match="binary stage differs"):
        write_bundle(out, manifest, files, lambda new: check_parity(new, run.trained, features))
    assert Bundle.load(out).manifest == manifest
    assert list(tmp_path.iterdir()) == [out]


def test_a_folder_of_other_files_is_not_overwritten(data, capsys):
    assert main(["train", "default", "--data", str(data), "--out", str(data / "south")]) == 1
    assert "flows.csv, which is no part of a bundle" in capsys.readouterr().err


def test_evaluate_warns_of_training_files_and_finds_the_test_part(run, data, capsys):
    results, warning = evaluated(capsys, run.bundle.folder, "--data", data / "south")
    assert results["flows"] == 450
    assert "built from south/flows.csv" in warning
    results, _ = evaluated(capsys, run.bundle.folder, "--data", data, "--test-part")
    assert results == run.bundle.manifest.results["test"]
    assert main(["evaluate", str(run.bundle.folder), "--data", str(data / "south"), "--test-part"])


def test_evaluate_counts_mistakes_without_tensorflow(run, tmp_path):
    records = [*labelled([1]), lookup(2) | {"Label": "Bot"}, probe(2) | {"Label": "BENIGN"}]
    (tmp_path / "flows.csv").write_bytes(as_csv(records))
    script = "import sys, flowsieve.cli.main as m; m.main(); assert 'tensorflow' not in sys.modules"
    arguments = ["evaluate", run.bundle.folder, "--data", tmp_path, "--json"]
    results = json.loads(subprocess.check_output([sys.executable, "-c", script, *arguments]))
    assert (results["binary"]["missed"], results["binary"]["false_positives"]) == (1, 1)
    assert results["end_to_end"]["classes"]["PortScan"]["precision"] == 0.5
    assert results["multiclass"]["classes"]["Bot"]["recall"] == 0


def test_evaluate_leaves_out_a_network_with_its_corrected_release(run, data, capsys):
    results, _ = evaluated(capsys, run.bundle.folder, "--data", data, "--leave-out", "data-set")
    rounds = {name: (each["attacks"], each["recall"]) for name, each in results["rounds"].items()}
    assert rounds == {"north": (600, 1), "south": (300, 1)}


def test_train_prints_results_and_puts_left_out_families_in_the_card(data, tmp_path, capsys):
    arguments = ["--data", str(data), "--out", str(tmp_path / "mine"), "--leave-out", "family"]
    assert main(["train", "default", *arguments, *QUICK_OPTIONS]) == 0
    assert "DoS Hulk" in capsys.readouterr().out
    card = (tmp_path / "mine" / "README.md").read_text()
    assert "| dos | 450 |" in card
    assert "| scan | 450 |" in card


def test_the_shipped_bundle_meets_its_goals_on_each_test_part(shared, capsys):
    sets = ("cicids2017", "cicids2017-corrected", "cse-cic-ids2018", "cic-ddos2019")
    folders = [shared / "data" / name for name in sets]
    results, _ = evaluated(capsys, "cic", "--data", *folders, "--test-part")
    for name in sets:
        assert results["sources"][name]["recall"] >= 0.998
        assert results["sources"][name]["false_positive_rate"] <= 0.004
    assert results["unknown_share"] <= 0.02
