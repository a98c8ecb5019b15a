import numpy as np
import pytest
from sklearn.decomposition import PCA
from tests.support.tasks import applied, blobs, step, task_of

from flowsieve.schema import Input

NAN = np.nan
MIXED = (Input(name="size", may_be_blank=True), Input(name="service", vocabulary=("a", "b", "c")))


def test_drop_constant_counts_a_blank_as_a_value():
    rows = [[1, NAN, NAN, 2], [1, NAN, 0, 3]]
    assert step("drop-constant").choose(task_of(rows)).tolist() == [2, 3]


def test_drop_sparse_counts_blank_numbers_and_words():
    rows = np.zeros((10, 4))
    rows[:3, 0], rows[:4, 1], rows[:4, 2], rows[:, 3] = NAN, NAN, -1, -1
    columns = (MIXED[0], MIXED[0], MIXED[1], MIXED[0])
    assert step("drop-sparse").choose(task_of(rows, columns=columns)).tolist() == [0, 3]


@pytest.mark.parametrize(
    ("settings", "filled"),
    [({}, [4, -1]), ({"numbers": "median", "mode_for_text": True}, [2, 1])],
)
def test_impute_fills_from_the_training_rows(settings, filled):
    task = task_of([[1, 1], [2, 1], [9, 0], [NAN, -1]], columns=MIXED)
    transform = step("impute", **settings).fit(task)
    assert applied(transform, [[NAN, -1], [-7, 2]]).tolist() == [filled, [-7, 2]]


def test_one_hot_gives_rare_and_unseen_words_no_column():
    task = task_of([[5, 0], [5, 0], [5, 1], [5, 2], [5, 2]], columns=MIXED)
    transform = step("one-hot", max_words=2).fit(task)
    assert [column.name for column in transform.columns] == ["size", "service=a", "service=c"]
    rows = applied(transform, [[7, 0], [8, 2], [9, 1], [3, -1]])
    assert rows.tolist() == [[7, 1, 0], [8, 0, 1], [9, 0, 0], [3, 0, 0]]


def test_min_max_maps_the_training_range_and_bounds_the_rest():
    transform = step("min-max").fit(task_of([[10, 3], [30, 3]]))
    rows = applied(transform, [[10, 3], [20, 3], [50, 4], [1e30, -1e30]])
    assert rows.tolist() == [[0, 0], [0.5, 0], [1, 1], [1, 0]]


def test_standardise_gives_zero_mean_and_unit_spread():
    features, _ = blobs((200, [1e6, -3]), spread=50)
    scaled = applied(step("standardise").fit(task_of(features)), features)
    np.testing.assert_allclose(scaled.mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(scaled.std(axis=0), 1, atol=1e-3)


def test_log_skewed_changes_only_long_tails():
    even = np.linspace(0, 10, 100)
    transform = step("log-skewed").fit(task_of(np.column_stack([even, np.exp(even), even * 0])))
    rows = applied(transform, [[99, 99, 99], [-9, -9, -9]])
    np.testing.assert_allclose(rows, [[99, np.log(100), 99], [-9, -np.log(10), -9]], rtol=1e-6)


def plane(rows=600):
    """Eight columns that hold two numbers' importance of information."""
    random = np.random.default_rng(0)
    return (random.random((rows, 2)) @ random.normal(size=(2, 8))).astype(np.float32)


def test_pca_keeps_the_directions_that_vary():
    features = plane()
    projected = applied(step("pca").fit(task_of(features)), features)
    np.testing.assert_allclose(projected, PCA(2).fit_transform(features), atol=1e-4)
    assert len(step("pca", count=50).fit(task_of(features)).columns) == 8


def test_autoencoder_rebuilds_rows_through_fewer_codes():
    features = plane()
    settings = {"hidden": [16], "codes": 4, "epochs": 15, "batch_size": 16, "learning_rate": 0.01}
    transform = step("autoencoder", output="reconstruction", **settings).fit(task_of(features))
    error = np.square(applied(transform, features) - features).mean()
    assert error < 0.02 * features.var(axis=0).mean()
    assert len(transform.history.curves["loss"]) == 15


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("correlation", {"at_least": 1}),
        ("regression-p-value", {"below": 0.001}),
        ("lasso", {}),
        ("forest-importance", {"measure": "inc-mse", "count": 2, "trees": 10}),
        ("forest-importance", {"measure": "inc-node-purity", "count": 2, "trees": 10}),
        ("boruta", {"trees": 15, "rounds": 15}),
        ("catboost", {"count": 2, "trees": 20, "depth": 3}),
    ],
)
def test_selection_finds_the_columns_that_carry_the_label(name, settings):
    features, labels = blobs((200, [0, 0, 0, 0, 0, 0]), (200, [0, 2, 0, 0, -2, 0]))
    features[:, 5] = 7
    assert step(name, **settings).choose(task_of(features, labels)).tolist() == [1, 4]


def test_correlation_keeps_the_strongest_when_none_passes():
    features, labels = blobs((500, [0, 0, 0]), (500, [0, 0.6, 0]))
    assert step("correlation", at_least=1).choose(task_of(features, labels)).tolist() == [1]


def test_regression_copes_with_a_column_that_repeats_another():
    features, labels = blobs((200, [0, 0]), (200, [2, 0]))
    doubled = np.column_stack([features, features[:, 0] * 2])
    kept = step("regression-p-value", below=0.001).choose(task_of(doubled, labels))
    assert kept.tolist() == [0, 2]


def test_quantiles_space_values_by_rank_and_leave_words_alone():
    task = task_of([[1, 0], [2, 1], [3, 2], [1e6, 2]], columns=MIXED)
    rows = applied(step("quantiles").fit(task), [[-5, 0], [2, 1], [2.5, 2], [1e6, -1], [1e9, 0]])
    np.testing.assert_allclose(rows, [[0, 0], [0.25, 1], [0.375, 2], [0.75, -1], [0.75, 0]])
