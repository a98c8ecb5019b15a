import numpy as np
import pyarrow as pa
import pytest
from prometheus_client import REGISTRY
from tests.support.linear_bundles import linear_bundle

from flowsieve import Detector
from flowsieve.detection import drift
from flowsieve.detection.drift import FEWEST_FLOWS, LIMIT, SAMPLE_FLOWS, Drift, DriftMonitor
from flowsieve.schema import Input

INPUTS = (
    Input(name="seconds"),
    Input(name="size", may_be_blank=True),
    Input(name="window"),
    Input(name="alarm"),
)


def traffic(count, *, seed=1, unit=1.0, window=(8192, 65535), alarm=0):
    random = np.random.default_rng(seed)
    columns = (
        random.lognormal(0, 2, count) * unit,
        random.lognormal(6, 1, count).round(),
        random.choice(window, count),
        np.full(count, alarm),
    )
    return np.column_stack(columns)


@pytest.fixture
def detector(tmp_path):
    networks = [traffic(9000, seed=0), traffic(1000, seed=0, window=(29200,))]
    pooled = np.vstack(networks)
    return linear_bundle(tmp_path / "site", INPUTS, {"alarm": 20}, -10, pooled, networks=networks)


def judge(detector, rows):
    return detector.classify(pa.table(list(rows.T), ["Seconds", "Size", "Window", "Alarm"]))


def watch(detector, *batches):
    watched = Drift(detector.bundles["site"].manifest)
    for rows in batches:
        watched.add(judge(detector, rows))
    return watched


def test_the_wrong_unit_is_found_in_that_field_alone_and_points_to_adapt(detector):
    watched = watch(detector, traffic(3000, unit=1000))
    assert list(watched.drifted()) == ["Seconds"]
    assert "Seconds (0.8" in watched.warning()
    assert "flowsieve adapt" in watched.warning()


def test_another_network_is_drift(detector):
    assert list(watch(detector, traffic(3000, window=(14600,))).drifted()) == ["Window"]


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_any_blend_of_the_training_networks_is_quiet(detector, share):
    small = int(4000 * share)
    watched = watch(detector, traffic(small, window=(29200,)), traffic(4000 - small))
    assert max(watched.distances().values()) < 0.05
    assert watched.warning() is None


def test_a_flood_is_no_drift_even_when_some_of_it_is_missed(detector):
    flood = {"unit": 1e-6, "window": (512,)}
    batches = traffic(400), traffic(60_000, alarm=1, **flood), traffic(400, **flood)
    assert watch(detector, *batches).drifted() == {}
    assert watch(detector, *batches[::2]).drifted()


def test_small_samples_are_quiet(detector):
    assert watch(detector, traffic(FEWEST_FLOWS - 1, unit=1000)).distances() == {}
    for seed in range(20):
        distances = watch(detector, traffic(FEWEST_FLOWS, seed=seed)).distances()
        assert max(distances.values()) < 0.05


def test_blanks_and_faulty_records_are_left_out(detector):
    rows = traffic(3000)
    rows[:, 1] = np.nan
    rows[::2, [0, 2]] = 1e9, np.nan
    distances = watch(detector, rows).distances()
    assert set(distances) == {"seconds", "window", "alarm"}
    assert max(distances.values()) < 0.05


@pytest.mark.parametrize("batch", [1, 50, 20_000])
def test_the_sample_is_even_over_the_whole_input_in_any_batches(detector, batch):
    watched = watch(detector, traffic(20_000))
    odd = judge(detector, traffic(batch, window=(1,)))
    for _ in range(20_000 // batch):
        watched.add(odd)
    assert watched.distances()["window"] == pytest.approx(0.5 - 2 / SAMPLE_FLOWS**0.5, abs=0.04)


def exported(feature):
    labels = {"model": "site", "feature": feature}
    return REGISTRY.get_sample_value("flowsieve_drift_distance", labels)


def test_the_gauge_follows_recent_traffic_and_starts_again_with_a_new_version(
    detector, tmp_path, monkeypatch
):
    now = [0.0]
    monkeypatch.setattr(drift.time, "monotonic", lambda: now[0])
    monitor = DriftMonitor()
    monitor.add(judge(detector, traffic(50_000)))
    monitor.add(judge(detector, traffic(3000, unit=1000)))
    assert exported("seconds") < 0.1
    now[0] += 10 * drift.HALF_LIFE_SECONDS
    monitor.add(judge(detector, traffic(3000, unit=1000)))
    assert exported("seconds") > LIMIT > exported("size")

    adapted = linear_bundle(tmp_path / "site", INPUTS, {"alarm": 21}, -10, traffic(999, unit=1000))
    monitor.add(judge(adapted, traffic(1, unit=1000)))
    assert exported("seconds") == 0


@pytest.mark.parametrize("folder", ["cicids2017-corrected", "cse-cic-ids2018", "cic-ddos2019"])
def test_the_shipped_bundle_is_quiet_on_each_of_its_own_networks(shared, folder):
    detector = Detector.load("cic", "cpu")
    watched = Drift(detector.bundles["cic"].manifest)
    for verdicts in detector.classify_file(shared / "data" / folder / "flows.csv.gz"):
        watched.add(verdicts)
    assert watched.distances()
    assert watched.warning() is None
