"""One default bundle, adapted to a log and then again to labelled flows, as a user would."""

import shutil

import numpy as np
import pytest
from tests.support.exporters import to_csv

from flowsieve import Detector
from flowsieve.cli.main import main
from flowsieve.detection.drift import Drift
from flowsieve_training.datasets.split import row_hashes
from flowsieve_training.export.replay import read_replay

HOME = "147.32.81.167"
FIELDS = ("size", "messages", "wait", "gap")
# The monitor is new to the bundle, and resembles a flood. The miner resembles benign traffic.
TYPICAL = {
    "benign": (4000, 30, 5, 10),
    "flood": (200, 300, 0.5, 1),
    "sweep": (60, 2, 0.05, 30),
    "monitor": (30, 2400, 0.1, 1),
    "miner": (24_000, 30, 150, 10),
}


def flows(kind, seed, count):
    values = np.random.default_rng(seed).lognormal(np.log(TYPICAL[kind]), 0.25, (count, 4))
    label = "benign" if kind == "monitor" else kind
    return [dict(zip(FIELDS, row, strict=True), kind=label) for row in values.round(4).tolist()]


def site_traffic(seed, count):
    records = flows("benign", seed, count * 4 // 5) + flows("monitor", seed, count // 5)
    return [records[row] for row in np.random.default_rng(seed).permutation(count)]


def miners(seed):
    return flows("miner", seed, 60)


def write_csv(path, records):
    path.write_bytes(to_csv(records))
    return path


def run(*arguments):
    assert main(list(map(str, arguments))) == 0


def classify(folder, records):
    return Detector.load(folder, "cpu").classify(records)


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapt")
    home = write_csv(
        folder / "home.csv",
        flows("benign", 1, 800) + flows("flood", 2, 400) + flows("sweep", 3, 400),
    )
    run(
        "train",
        "default",
        "--data",
        home,
        "--label",
        "kind",
        "--epochs",
        6,
        "--out",
        folder / "home",
    )
    home.unlink()
    log = write_csv(folder / "log.csv", site_traffic(100, 3000) + flows("sweep", 100, 300))
    run("adapt", folder / "home", "--benign", log, "--max-fpr", 0.005, "--out", folder / "site")
    labelled = write_csv(folder / "labelled.csv", miners(200) + site_traffic(200, 100))
    run("adapt", folder / "site", "--data", labelled, "--out", folder / "taught")
    return folder


@pytest.mark.parametrize("name", ["site", "taught"])
def test_false_alarms_fall_within_twice_the_budget_on_later_traffic(work, name):
    later = site_traffic(300, 2000)
    assert classify(work / "home", later).is_attack.mean() > 0.1
    assert classify(work / name, later).is_attack.mean() <= 0.01


@pytest.mark.parametrize("name", ["site", "taught"])
@pytest.mark.parametrize("kind", ["flood", "sweep"])
def test_known_attacks_are_still_found_and_named_even_those_that_were_in_the_log(work, name, kind):
    attacks = flows(kind, 400, 500)
    before, after = (classify(work / each, attacks).attack_counts() for each in ("home", name))
    assert after[kind] >= before[kind] - 10 >= 470


def test_a_new_class_is_learnt(work):
    assert "miner" not in classify(work / "site", miners(500)).attack_counts()
    assert classify(work / "taught", miners(500)).attack_counts()["miner"] >= 57


def test_the_log_becomes_the_measure_of_drift(work):
    def largest(name):
        verdicts = classify(work / name, site_traffic(600, 2000))
        drift = Drift(verdicts.manifest)
        drift.add(verdicts)
        return max(drift.distances().values())

    assert largest("site") < 0.03
    profiles = [classify(work / name, []).manifest.profile.benign for name in ("home", "site")]
    assert profiles[1]["messages"][90] > 10 * profiles[0]["messages"][90]


def test_the_replay_set_has_the_new_class_and_no_real_flow(work):
    verdicts = classify(work / "taught", site_traffic(100, 3000) + miners(200))
    features, labels = read_replay(verdicts.bundle)
    assert labels.max() == len(verdicts.manifest.classes)
    assert not np.isin(row_hashes(features), row_hashes(verdicts.flows.features)).any()


def test_beside_its_ancestors_the_most_adapted_bundle_gets_the_feed(work, tmp_path):
    for name in ("home", "site", "taught"):
        shutil.copytree(work / name, tmp_path / name)
    detector = Detector.load(tmp_path, "cpu")
    assert detector.classify(miners(0)).manifest.name == "taught"
    assert detector.classify(miners(0), model="home").manifest.name == "home"


def test_a_real_log_that_is_three_quarters_probes_teaches_no_blindness(shared, tmp_path, capsys):
    log = shared / "data/zeek/ctu-008.conn.log.labeled.gz"
    run("adapt", "portable", "--benign", log, "--home", HOME, "--out", tmp_path / "site")
    printed = capsys.readouterr().out
    (share,) = (line.split()[-1] for line in printed.splitlines() if "In all" in line)
    assert float(share.removesuffix("%")) > 60
    assert "From " in printed

    def recall(bundle):
        (verdicts,) = Detector.load(bundle, "cpu", [HOME]).classify_file(log, extra=["label"])
        malicious = np.array(verdicts.flows.table.text("label").to_pylist()) == "Malicious"
        return verdicts.is_attack[malicious].mean()

    assert recall(tmp_path / "site") >= recall("portable") - 0.02
