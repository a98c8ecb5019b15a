"""What the default network learns from: real rows, hard ones more often, and synthetic rows."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from flowsieve.arrays import Floats, Indexes, Matrix
from flowsieve_training.core.task import Part, Task
from flowsieve_training.datasets.sampling import at_most_per_class
from flowsieve_training.models.default.augmentation import Augmenter
from flowsieve_training.models.default.teacher import Cut, Teacher

_MOST_SYNTHETIC = 100_000
_MOST_EMPHASIS = 30
_LARGE_CLASS = 1000
OUTLIER_SCORE = 0.3
"""The target for a flow unlike any seen: above benign ones, below an alert."""


@dataclass(frozen=True)
class DistillationSet:
    features: Matrix
    targets: Matrix
    weights: Matrix
    frequencies: Floats
    """How often each row is drawn. Those of the real rows add up to one."""

    @classmethod
    def synthetic(cls, features: Matrix, targets: ArrayLike, share: float, weight: float) -> Self:
        ones = np.ones(len(features), np.float32)
        frequencies = np.full(len(features), share / len(features))
        return cls(features, ones * np.asarray(targets, np.float32), ones * weight, frequencies)

    @classmethod
    def joined(cls, *sets: Self) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(each, name) for each in sets]) for name in names))


def binary_set(
    task: Task, cuts: int, benign_weight: float, rare_below: int, random: np.random.Generator
) -> tuple[DistillationSet, list[Cut]]:
    """Give real rows their labels, and outliers the teacher's score or `OUTLIER_SCORE`."""
    part = task.train
    features, kinds = part.features, part.labels if part.kinds is None else part.kinds
    rarity = np.maximum(rare_below / np.bincount(kinds)[kinds], 1)
    weighted = replace(part, weights=np.sqrt(rarity, dtype=np.float32))
    teacher = Teacher.fit(task, weighted.take(at_most_per_class(kinds, 200_000, random)), rounds=60)
    real = _real(
        part, teacher, rarity * np.where(part.labels, 1, benign_weight * _source_weights(part))
    )
    augmenter, count = Augmenter.fit(features, random), _synthetic_count(part)

    outliers = augmenter.outliers(features[augmenter.draw(real.frequencies, count)], features)
    outlier_targets = np.maximum(teacher.predict(outliers), OUTLIER_SCORE)

    benign = features[part.labels == 0]
    mixed = augmenter.outliers(benign[random.integers(len(benign), size=count)], benign)
    core = _one_per_group(augmenter.groups, teacher.feature_importances(features.shape[1]))
    novelty, novelty_cuts = _novelty(task, benign[:, core], mixed[:, core], random)
    benign_outlier_targets = np.maximum(teacher.predict(mixed), OUTLIER_SCORE * novelty)

    rare = augmenter.draw(real.frequencies * (rarity - 1) + 1e-12, count // 10 + 1)
    augmented = augmenter.within_class(features, kinds, rare)
    examples = DistillationSet.joined(
        real,
        DistillationSet.synthetic(outliers, outlier_targets, share=0.5, weight=0.3),
        DistillationSet.synthetic(mixed, benign_outlier_targets, share=0.5, weight=0.5),
        DistillationSet.synthetic(augmented, part.labels[rare], share=0.05, weight=0.3),
    )
    outlier_cuts = [(int(core[column]), value) for column, value in novelty_cuts]
    return examples, _best_of(list(teacher.cuts()), outlier_cuts, cuts)


def multiclass_set(
    task: Task, cuts: int, random: np.random.Generator
) -> tuple[DistillationSet, list[Cut]]:
    """Give attacks their classes, and benign flows and outliers one more class: "none"."""
    part, benign, none = task.train, task.benign, len(task.classes)
    assert benign is not None
    sample = part.take(at_most_per_class(part.labels, 1500, random))
    teacher = Teacher.fit(task, sample, rounds=30)
    class_size = np.bincount(part.labels)[part.labels]
    real = _real(part, teacher, np.power(class_size, -0.5))
    everything = np.concatenate([part.features, benign])
    augmenter, count = Augmenter.fit(everything, random), _synthetic_count(part)

    # Outliers narrow what counts as a class. Small classes get fewer: their extent is unknown.
    outlier_bases = augmenter.draw(
        real.frequencies * np.minimum(class_size / _LARGE_CLASS, 1), count
    )
    bases = augmenter.draw(real.frequencies, count)
    augmented = augmenter.within_class(part.features, part.labels, bases)
    augmented += _standard_errors(part)[part.labels[bases]] * random.normal(size=augmented.shape)
    examples = DistillationSet.joined(
        real,
        DistillationSet.synthetic(augmented, part.labels[bases], share=0.5, weight=0.3),
        DistillationSet.synthetic(
            augmenter.outliers(part.features[outlier_bases], everything), none, 0.5, 0.1
        ),
        DistillationSet.synthetic(benign, none, share=0.3, weight=0.1),
    )
    border = Teacher.fit(task, _two_classes(benign[:15_000], sample.features), rounds=20)
    return examples, _best_of(list(teacher.cuts()), list(border.cuts()), cuts)


def _standard_errors(part: Part) -> Floats:
    """For each class and column, the standard error of the mean."""
    classes = (part.features[part.labels == label] for label in range(part.labels.max() + 1))
    return np.array([rows.std(axis=0) / len(rows) ** 0.5 for rows in classes])


def _real(part: Part, teacher: Teacher, importance: Floats) -> DistillationSet:
    """Draw the teacher's hard rows more often, and partly offset that with lower weights."""
    error = np.sqrt(np.maximum(teacher.error(part), 1e-12))
    emphasis = np.minimum(1 + error / error.mean(), _MOST_EMPHASIS)
    frequencies = emphasis * importance * (1 if part.weights is None else part.weights)
    weights = ((emphasis / emphasis.mean()) ** -0.5).astype(np.float32)
    return DistillationSet(
        part.features, part.labels.astype(np.float32), weights, frequencies / frequencies.sum()
    )


def _source_weights(part: Part) -> Floats:
    """Give more weight to the benign flows of a pooled data set that has few."""
    if part.sources is None:
        return np.ones(len(part))
    counts = np.maximum(np.bincount(part.sources, part.labels == 0), 1)
    weights: Floats = np.minimum((counts.max() / counts) ** 0.75, 8)[part.sources]
    return weights


def _synthetic_count(part: Part) -> int:
    return min(10 * len(part), _MOST_SYNTHETIC)


def _one_per_group(groups: Indexes, importance: Matrix) -> Indexes:
    return np.array(
        [np.where(groups == group, importance, -1).argmax() for group in np.unique(groups)]
    )


def _novelty(
    task: Task, benign: Matrix, mixed: Matrix, random: np.random.Generator
) -> tuple[Matrix, list[Cut]]:
    """Rate synthetic rows from 0 to 1, where 0.5 is the 99th percentile of benign flows."""
    sample = benign[random.permutation(len(benign))[:40_000]]
    teacher = Teacher.fit(task, _two_classes(sample, mixed[: len(sample)]), rounds=50)
    edge = np.quantile(teacher.margin(sample), 0.99)
    return expit(2 * (teacher.margin(mixed) - edge)), list(teacher.cuts())


def _two_classes(first: Matrix, second: Matrix) -> Part:
    return Part(np.concatenate([first, second]), np.repeat([0, 1], [len(first), len(second)]))


def _best_of(main: list[Cut], other: list[Cut], count: int) -> list[Cut]:
    """Fill `count` places, a quarter of them from `other`."""
    return list(dict.fromkeys([*other[: count // 4], *main]))[:count]
