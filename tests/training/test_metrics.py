import numpy as np
import pytest
from sklearn import metrics as reference

from flowsieve_training.evaluation import metrics
from flowsieve_training.evaluation.tables import Figures


def test_binary_figures_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    truth = random.random(500) < 0.3
    score = (truth * 0.3 + random.random(500) * 0.7).astype(np.float32)
    called = score >= 0.5
    results = metrics.binary_results(truth, called, score)
    assert results.recall == pytest.approx(reference.recall_score(truth, called))
    assert results.precision == pytest.approx(reference.precision_score(truth, called))
    assert results.f1 == pytest.approx(reference.f1_score(truth, called))
    assert results.false_positive_rate == pytest.approx(called[~truth].mean())
    assert results.errors == np.sum(truth != called)


def test_a_figure_that_the_rows_cannot_give_is_none():
    benign = np.zeros(4, bool)
    results = metrics.binary_results(benign, benign, np.zeros(4, np.float32))
    assert (results.recall, results.precision, results.roc_auc) == (None, None, None)
    assert results.false_positive_rate == 0


def test_macro_f1_counts_unknown_as_a_miss_and_not_as_a_class():
    truth, answers = np.array([0, 0, 1, 1, 1, 2]), np.array([0, 1, 1, 1, 4, 0])
    results = metrics.multiclass_results(truth, answers, ["a", "b", "c", "absent", "unknown"])
    expected = reference.f1_score(truth, answers, labels=[0, 1, 2], average="macro")
    assert results.macro_f1 == pytest.approx(expected)
    assert results.labels == ["a", "b", "c", "unknown"]
    assert results.confusion == reference.confusion_matrix(truth, answers).tolist()


def test_calibration_error_is_the_gap_between_confidence_and_truth():
    right = np.arange(10) < 7
    assert metrics.calibration_error(np.full(10, 0.7), right) == pytest.approx(0)
    assert metrics.calibration_error(np.full(10, 1.0), right) == pytest.approx(0.3)


def test_recall_at_a_rate_gives_no_credit_for_ties():
    assert metrics.recall_at(0.01, np.arange(1000.0), np.array([5.0, 985, 995, 2000])) == 0.5
    assert metrics.recall_at(0.01, np.zeros(100), np.zeros(10)) == 0


def test_a_label_stays_text_in_a_card():
    table = Figures("Classes", ("Class",), [("<b>|[x](y)\n",)]).markdown()
    assert table.endswith(r"| \<b\>\|\[x\](y)  |")
