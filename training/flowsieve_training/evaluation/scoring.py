"""Scores labelled rows with the service's own code, so that what is measured is what is served."""

from dataclasses import dataclass

import numpy as np

from flowsieve.arrays import Indexes, Mask, Matrix
from flowsieve.detection.bundle import Bundle
from flowsieve.detection.manifest import UNKNOWN
from flowsieve_training.datasets.labelled import BENIGN, LabelledFlows
from flowsieve_training.datasets.split import row_hashes
from flowsieve_training.evaluation import metrics


@dataclass(frozen=True)
class Evaluation:
    results: metrics.Results
    is_attack: Mask
    """The truth."""
    score: Matrix
    detected: Mask
    unknown: Mask
    """Detected, and given no type."""


def evaluate(bundle: Bundle, rows: LabelledFlows, *, by_family: bool = False) -> Evaluation:
    """With `by_family`, each of the bundle's classes is known by its family."""
    names = [attack.family if by_family else attack.name for attack in bundle.manifest.classes]
    own = list(dict.fromkeys(names))
    places = np.array([*map(own.index, names), -1])
    labels = list(dict.fromkeys([*own, BENIGN, UNKNOWN, *rows.label_names]))
    truth = np.array([labels.index(name) for name in rows.label_names])[rows.labels]
    is_attack = rows.labels > 0
    features = rows.features_for(bundle.manifest.inputs)
    # Equal flows get equal verdicts, and some data sets are mostly repeats.
    _, distinct, copy_of = np.unique(row_hashes(features), return_index=True, return_inverse=True)
    scores = bundle.score(features[distinct])
    answers = np.full(len(distinct), labels.index(BENIGN))
    answers[scores.attack_rows] = _or_unknown(places[scores.classes], labels)
    probabilities = np.zeros((len(distinct), len(own)), np.float32)
    if len(attacks := np.unique(copy_of[is_attack])):
        shares = bundle.stage_2(features[distinct[attacks]])
        probabilities[attacks] = shares @ np.eye(len(own), dtype=np.float32)[places[:-1]]
    score, answers, probabilities = scores.score[copy_of], answers[copy_of], probabilities[copy_of]

    detected, unknown = answers != labels.index(BENIGN), answers == labels.index(UNKNOWN)
    confidence = probabilities.max(1)
    sure = confidence >= bundle.manifest.thresholds.confidence
    types = _or_unknown(np.where(sure, probabilities.argmax(1), -1), labels)
    familiar = detected & (truth < len(own))
    results = metrics.Results(
        flows=len(rows),
        left_out=dict(rows.left_out),
        binary=metrics.binary_results(is_attack, detected, score),
        multiclass=metrics.multiclass_results(
            truth[is_attack], types[is_attack], labels, probabilities[is_attack]
        ),
        end_to_end=metrics.multiclass_results(truth, answers, labels),
        sources={
            name: metrics.binary_results(is_attack[of], detected[of], score[of])
            for source, name in enumerate(rows.source_names)
            if (of := rows.sources == source).any()
        },
        best_guess_accuracy=metrics.share(
            (probabilities.argmax(1) == truth)[is_attack].sum(), is_attack.sum()
        ),
        unknown_share=metrics.share(unknown[familiar].sum(), familiar.sum()),
        calibration_error=metrics.calibration_error(
            confidence[familiar], (probabilities.argmax(1) == truth)[familiar]
        ),
    )
    return Evaluation(results, is_attack, score, detected, unknown)


def _or_unknown(classes: Indexes, labels: list[str]) -> Indexes:
    return np.where(classes < 0, labels.index(UNKNOWN), classes)
