import numpy as np
import pytest

from flowsieve.detection.manifest import AttackClass
from flowsieve.schema import Input
from flowsieve_training.core.registry import TrainingDataError
from flowsieve_training.datasets.labelled import LabelledFlows
from flowsieve_training.datasets.split import SplitSettings, row_hashes, split_rows


def make_rows(count=3000, official=None):
    random = np.random.default_rng(0)
    features = random.integers(30, size=(count, 2)).astype(np.float32)
    labels = (features[:, 0] > 20).astype(np.intp)
    features[:5], labels[:5] = np.arange(100, 110).reshape(5, 2), 2
    return LabelledFlows(
        view="table",
        inputs=(Input(name="a"), Input(name="b")),
        classes=(AttackClass(name="common", family="dos"), AttackClass(name="rare", family="scan")),
        source_names=("north", "south"),
        features=features,
        labels=labels,
        sources=(np.arange(count) >= count // 2).astype(np.intp),
        official_test=np.zeros(count, bool) if official is None else official,
    )


def distinct(rows):
    return set(map(tuple, rows.features.tolist()))


def test_equal_rows_stay_on_one_side():
    rows = make_rows()
    split = split_rows(rows, SplitSettings())
    parts = (split.train, split.validation, split.test)
    assert sum(map(len, parts)) == len(rows)
    assert sum(len(distinct(part)) for part in parts) == len(distinct(rows)) < len(rows)
    assert len(split.test) / len(rows) == pytest.approx(0.2, abs=0.02)


def test_the_folds_test_every_row_once_and_share_out_a_rare_class():
    rows = make_rows()
    tests = [split_rows(rows, SplitSettings(fold=fold)).test for fold in range(5)]
    assert sum(map(len, tests)) == len(rows)
    assert set.union(*map(distinct, tests)) == distinct(rows)
    assert [np.sum(test.labels == 2) for test in tests] == [1] * 5


@pytest.mark.parametrize("seed", range(8))
def test_a_class_of_one_row_is_never_spent_on_validation(seed):
    rows = make_rows().take(np.arange(4, 3000))
    split = split_rows(rows, SplitSettings(seed=seed, validation=0.5))
    assert 2 not in split.validation.labels


def test_official_test_files_and_whole_sources_replace_the_fold():
    official = np.arange(3000) % 10 == 0
    rows = make_rows(official=official)
    assert np.array_equal(split_rows(rows, SplitSettings()).test.features, rows.features[official])
    split = split_rows(rows, SplitSettings(test_sources=("south",)))
    assert (set(split.train.sources), set(split.test.sources)) == ({0}, {1})
    with pytest.raises(TrainingDataError, match="'west' is not one of north, south"):
        split_rows(rows, SplitSettings(test_sources=("west",)))


def test_rows_are_equal_by_value_and_position():
    rows = np.array([[0, np.nan], [-0.0, -np.nan], [1, 2], [2, 1]], np.float32)
    zero, negative_zero, one_two, two_one = row_hashes(rows)
    assert zero == negative_zero
    assert len({zero, one_two, two_one}) == 3
