import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import EditedNearestNeighbours
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from tests.support.tasks import blobs, step, task_of

from flowsieve_training.balancing.neighbours import EXACT_UP_TO, Neighbours
from flowsieve_training.core.registry import RecipeError


def resampled(name, features, labels=None, **settings):
    return step(name, **settings).resample(task_of(features, labels))


def test_deduplicate_keeps_one_of_each_row_for_each_label():
    rows = [[1, np.nan], [1, np.nan], [1, np.nan], [2, 0], [2, -0.0]]
    kept = resampled("deduplicate", rows, [0, 0, 1, 0, 0])
    assert kept.labels.tolist() == [0, 1, 0]
    assert kept.features[:, 0].tolist() == [1, 1, 2]


def test_z_score_outliers_are_judged_within_their_class():
    features, labels = blobs((500, [0, 0]), (20, [100, 100]))
    features[0] = [0, 9]
    kept = resampled("z-score-outliers", features, labels, limit=5)
    np.testing.assert_array_equal(kept.features, features[1:])


def test_lof_drops_the_rows_that_scikit_learn_does():
    features, _ = blobs((300, [0, 0, 0]), (100, [9, 9, 9]))
    inliers = LocalOutlierFactor(20, contamination=0.05).fit_predict(features) == 1
    np.testing.assert_array_equal(resampled("lof", features).features, features[inliers])
    factors = -LocalOutlierFactor(20).fit(features).negative_outlier_factor_
    by_factor = resampled("lof", features, above=1.5)
    np.testing.assert_array_equal(by_factor.features, features[factors <= 1.5])
    assert len(by_factor) < len(features)


def test_lof_does_not_take_rows_beside_a_flood_for_outliers():
    features, _ = blobs((200, [0, 0]))
    flooded = np.concatenate([features, np.repeat(features[:1], 500, axis=0)])
    alone = resampled("lof", features, above=1.5).features
    np.testing.assert_array_equal(
        resampled("lof", flooded, above=1.5).features[: len(alone)], alone
    )


def test_enn_drops_the_rows_that_imbalanced_learn_does():
    features, labels = blobs((200, [0, 0]), (200, [1.5, 0]))
    editor = EditedNearestNeighbours(sampling_strategy="all", kind_sel="mode")
    editor.fit_resample(features, labels)
    kept = resampled("enn", features, labels)
    np.testing.assert_array_equal(kept.features, features[np.sort(editor.sample_indices_)])
    assert len(kept) < 380


@pytest.mark.parametrize("name", ["lof", "enn"])
def test_a_filter_never_wipes_out_a_class(name):
    features, labels = blobs((300, [0, 0]), (2, [30, 30]))
    assert np.count_nonzero(resampled(name, features, labels).labels) == 2


def test_one_sided_selection_thins_the_largest_class_but_keeps_its_border():
    features, labels = blobs((600, [0, 0]), (60, [5, 0]))
    features[0] = features[-1] + 1e-3  # a Tomek link
    kept = resampled("one-sided-selection", features, labels, seeds=5)
    largest = kept.features[kept.labels == 0]
    assert np.count_nonzero(kept.labels) == 60
    assert len(largest) < 100
    assert largest[:, 0].mean() > 0.8
    assert features[0].tolist() not in largest.tolist()


def test_smote_makes_the_rows_that_imbalanced_learn_does():
    features, labels = blobs((100, [0, 0]), (20, [5, 5]))
    expected, _ = SMOTE(random_state=0).fit_resample(features, labels)
    np.testing.assert_allclose(resampled("smote", features, labels).features, expected)


@pytest.mark.parametrize(
    ("settings", "counts"),
    [
        ({}, [100, 100, 100, 100, 1]),
        ({"rarest": 2}, [100, 40, 100, 100, 1]),
        ({"ratio": 0.2}, [100, 40, 20, 20, 1]),
    ],
)
def test_smote_raises_the_chosen_classes_however_tiny(settings, counts):
    features, labels = blobs(*((size, [size, 0]) for size in (100, 40, 7, 2, 1)))
    assert np.bincount(resampled("smote", features, labels, **settings).labels).tolist() == counts


@pytest.mark.parametrize("name", ["adasyn", "borderline-smote"])
def test_adaptive_oversampling_adds_rows_near_the_other_class(name):
    features, labels = blobs((600, [0, 0]), (100, [3, 0]))
    grown = resampled(name, features, labels)
    np.testing.assert_array_equal(grown.features[:700], features)
    assert np.count_nonzero(grown.labels) == pytest.approx(600, abs=30)
    assert grown.features[700:, 0].mean() < 2.2


@pytest.mark.parametrize("name", ["adasyn", "borderline-smote"])
def test_adaptive_oversampling_leaves_a_class_without_a_border(name):
    features, labels = blobs((100, [0, 0]), (30, [50, 0]))
    assert len(resampled(name, features, labels)) == 130


def test_class_weights_give_each_class_the_same_total():
    weighted = resampled("class-weights", *blobs((90, [0]), (10, [1])))
    np.testing.assert_allclose(np.bincount(weighted.labels, weighted.weights), [50, 50], rtol=1e-6)


def test_a_blank_in_a_neighbour_search_names_the_remedy():
    with pytest.raises(RecipeError, match="impute"):
        resampled("enn", [[0], [1], [np.nan]], [0, 1, 1])


def test_the_search_of_many_rows_finds_nearly_every_true_neighbour():
    centres = np.random.default_rng(0).normal(0, 4, (30, 12))
    features, _ = blobs(*((EXACT_UP_TO // 10, centre) for centre in centres))
    queries = features[::40]
    exact = NearestNeighbors(n_neighbors=6).fit(features).kneighbors(queries)[1]
    found = Neighbours(6).fit(features).search(queries)[1]
    assert (found[:, :, np.newaxis] == exact[:, np.newaxis]).any(axis=2).mean() > 0.97


def test_the_search_indexes_only_as_many_repeats_as_it_can_return():
    features = np.repeat(np.float32([[0, 0], [1e30, 0]]), 50_000, axis=0)
    search = Neighbours(4).fit(features)
    distances, found = search.search(features)
    assert search.index_.ntotal == 8
    assert not distances.any()
    assert found[-1].min() >= 50_000
