"""The figures of an evaluation. One that the rows cannot give is None, never zero."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel
from sklearn.metrics import roc_auc_score

from flowsieve.arrays import Indexes, Mask, Matrix

_CALIBRATION_BINS = 15


class BinaryResults(BaseModel):
    attacks: int
    benign: int
    missed: int
    false_positives: int
    errors: int
    recall: float | None
    false_positive_rate: float | None
    precision: float | None
    f1: float | None
    accuracy: float | None
    roc_auc: float | None


class ClassResults(BaseModel):
    precision: float | None
    recall: float | None
    f1: float | None
    support: int
    roc_auc: float | None = None


class MulticlassResults(BaseModel):
    accuracy: float | None
    macro_f1: float | None
    """Over the classes that the rows have."""
    roc_auc: float | None
    """The mean of each class against the rest."""
    classes: dict[str, ClassResults]
    labels: list[str]
    confusion: list[list[int]]
    """A row for each true label, a column for each answer."""


class AlertResults(BaseModel):
    """An alert is an incident of medium severity or above."""

    infected_hosts: int
    hosts_named: int
    alerts: int
    unsure_alerts: int
    """Those between hosts that have only unlabelled flows."""
    false_alerts: int
    false_alert_reasons: list[str]


class Results(BaseModel):
    flows: int
    left_out: dict[str, int]
    binary: BinaryResults
    multiclass: MulticlassResults
    """Stage 2 on every true attack, whatever stage 1 said."""
    end_to_end: MulticlassResults
    sources: dict[str, BinaryResults]
    best_guess_accuracy: float | None
    """Stage 2's accuracy if it never said `unknown`."""
    unknown_share: float | None
    """Of the detected attacks of a class that the bundle has, those it called `unknown`."""
    calibration_error: float | None
    """On those same attacks, the mean gap between confidence and the share named rightly."""
    networks: dict[str, AlertResults] = {}
    """For a behaviour model that was given whole logs."""


def share(part: float | np.integer, whole: float | np.integer) -> float | None:
    return float(part / whole) if whole else None


def binary_results(truth: Mask, called: Mask, score: Matrix) -> BinaryResults:
    attacks, found = int(truth.sum()), int((truth & called).sum())
    false_positives = int((~truth & called).sum())
    errors = attacks - found + false_positives
    return BinaryResults(
        attacks=attacks,
        benign=len(truth) - attacks,
        missed=attacks - found,
        false_positives=false_positives,
        errors=errors,
        recall=share(found, attacks),
        false_positive_rate=share(false_positives, len(truth) - attacks),
        precision=share(found, found + false_positives),
        f1=share(2 * found, 2 * found + errors),
        accuracy=share(len(truth) - errors, len(truth)),
        roc_auc=_roc_auc(truth, score),
    )


def multiclass_results(
    truth: Indexes, answers: Indexes, labels: Sequence[str], probabilities: Matrix | None = None
) -> MulticlassResults:
    """Compare label numbers. `probabilities` has a column for each of the first labels."""
    size = len(labels)
    confusion = np.bincount(truth * size + answers, minlength=size * size).reshape(size, size)
    support, answered, right = confusion.sum(1), confusion.sum(0), confusion.diagonal()
    seen = np.flatnonzero(support + answered)
    classes = {
        labels[label]: ClassResults(
            precision=share(right[label], answered[label]),
            recall=share(right[label], support[label]),
            f1=share(2 * right[label], support[label] + answered[label]),
            support=int(support[label]),
            roc_auc=_roc_auc(truth == label, probabilities[:, label])
            if probabilities is not None and label < probabilities.shape[1]
            else None,
        )
        for label in seen.tolist()
    }
    return MulticlassResults(
        accuracy=share(right.sum(), len(truth)),
        macro_f1=mean([each.f1 for each in classes.values() if each.support]),
        roc_auc=mean([each.roc_auc for each in classes.values()]),
        classes=classes,
        labels=list(classes),
        confusion=confusion[np.ix_(seen, seen)].tolist(),
    )


def calibration_error(confidence: Matrix, right: Mask) -> float | None:
    bins = np.minimum((confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    return share(np.abs(np.bincount(bins, confidence - right)).sum(), len(right))


def recall_at(rate: float, benign_scores: Matrix, attack_scores: Matrix) -> float | None:
    """Give the recall at the lowest threshold whose false-positive rate is within `rate`."""
    if not len(benign_scores):
        return None
    threshold = np.quantile(benign_scores, 1 - rate, method="higher")
    return share((attack_scores > threshold).sum(), len(attack_scores))


def _roc_auc(truth: Mask, score: Matrix) -> float | None:
    return float(roc_auc_score(truth, score)) if 0 < truth.sum() < len(truth) else None


def mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return share(sum(known), len(known))
