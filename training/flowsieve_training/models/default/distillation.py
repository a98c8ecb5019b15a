"""What the default network learns from: real rows, the hard ones most, and invented rows."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from flowsieve.arrays import Floats, Indexes, Matrix
from flowsieve_training.core.task import Part, Task
from flowsieve_training.models.default.augmentation import Mixer
from flowsieve_training.models.default.teacher import Cut, Scout, at_most_per_class

_MOST_INVENTED = 100_000
_MOST_EMPHASIS = 30
_WELL_KNOWN_FROM = 1000
SUSPICION = 0.3
"""The score taught for a flow that is like nothing seen: above benign ones, below an alert."""


@dataclass(frozen=True)
class Lesson:
    features: Matrix
    targets: Matrix
    weights: Matrix
    chances: Floats
    """How often each row is drawn. Those of the real rows add up to one."""

    @classmethod
    def invented(cls, features: Matrix, targets: ArrayLike, share: float, weight: float) -> Self:
        ones = np.ones(len(features), np.float32)
        chances = np.full(len(features), share / len(features))
        return cls(features, ones * np.asarray(targets, np.float32), ones * weight, chances)

    @classmethod
    def joined(cls, *lessons: Self) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(each, name) for each in lessons]) for name in names))


def attack_or_benign(
    task: Task, steps: int, benign_weight: float, rare_below: int, random: np.random.Generator
) -> tuple[Lesson, list[Cut]]:
    """Teach the labels, a booster's opinion between the real rows, and suspicion far from them."""
    part = task.train
    features, kinds = part.features, part.labels if part.kinds is None else part.kinds
    rarity = np.maximum(rare_below / np.bincount(kinds)[kinds], 1)
    weighted = replace(part, weights=np.sqrt(rarity, dtype=np.float32))
    scout = Scout.fit(task, weighted.take(at_most_per_class(kinds, 200_000, random)), rounds=60)
    real = _real(part, scout, rarity * np.where(part.labels, 1, benign_weight * _scarcity(part)))
    mixer, count = Mixer.fit(features, random), _invented_count(part)

    strangers = mixer.strangers(features[mixer.draw(real.chances, count)], features)
    opinion = np.maximum(scout.predict(strangers), SUSPICION)

    benign = features[part.labels == 0]
    odd = mixer.strangers(benign[random.integers(len(benign), size=count)], benign)
    core = _one_per_group(mixer.groups, scout.column_shares(features.shape[1]))
    oddness, oddness_cuts = _oddness(task, benign[:, core], odd[:, core], random)
    odd_opinion = np.maximum(scout.predict(odd), SUSPICION * oddness)

    rare = mixer.draw(real.chances * (rarity - 1) + 1e-12, count // 10 + 1)
    relatives = mixer.relatives(features, kinds, rare)
    lesson = Lesson.joined(
        real,
        Lesson.invented(strangers, opinion, share=0.5, weight=0.3),
        Lesson.invented(odd, odd_opinion, share=0.5, weight=0.5),
        Lesson.invented(relatives, part.labels[rare], share=0.05, weight=0.3),
    )
    odd_cuts = [(int(core[column]), value) for column, value in oddness_cuts]
    return lesson, _best_of(list(scout.cuts()), odd_cuts, steps)


def which_attack(task: Task, steps: int, random: np.random.Generator) -> tuple[Lesson, list[Cut]]:
    """Teach the classes, and one more, for benign and invented flows, that means none of them."""
    part, benign, none = task.train, task.benign, len(task.classes)
    assert benign is not None
    sample = part.take(at_most_per_class(part.labels, 1500, random))
    scout = Scout.fit(task, sample, rounds=30)
    class_size = np.bincount(part.labels)[part.labels]
    real = _real(part, scout, np.power(class_size, -0.5))
    everything = np.concatenate([part.features, benign])
    mixer, count = Mixer.fit(everything, random), _invented_count(part)

    # Strangers fence a class in, and a few rows do not show where a small class ends.
    fenced = mixer.draw(real.chances * np.minimum(class_size / _WELL_KNOWN_FROM, 1), count)
    bases = mixer.draw(real.chances, count)
    relatives = mixer.relatives(part.features, part.labels, bases)
    relatives += _standard_errors(part)[part.labels[bases]] * random.normal(size=relatives.shape)
    lesson = Lesson.joined(
        real,
        Lesson.invented(relatives, part.labels[bases], share=0.5, weight=0.3),
        Lesson.invented(mixer.strangers(part.features[fenced], everything), none, 0.5, 0.1),
        Lesson.invented(benign, none, share=0.3, weight=0.1),
    )
    border = Scout.fit(task, _against(benign[:15_000], sample.features), rounds=20)
    return lesson, _best_of(list(scout.cuts()), list(border.cuts()), steps)


def _standard_errors(part: Part) -> Floats:
    """For each class and column, how unsure its mean is."""
    classes = (part.features[part.labels == label] for label in range(part.labels.max() + 1))
    return np.array([rows.std(axis=0) / len(rows) ** 0.5 for rows in classes])


def _real(part: Part, scout: Scout, importance: Floats) -> Lesson:
    """Draw the rows that the booster doubts more often, and take back half of that in weight."""
    doubt = np.sqrt(np.maximum(scout.doubt(part), 1e-12))
    emphasis = np.minimum(1 + doubt / doubt.mean(), _MOST_EMPHASIS)
    chances = emphasis * importance * (1 if part.weights is None else part.weights)
    weights = ((emphasis / emphasis.mean()) ** -0.5).astype(np.float32)
    return Lesson(part.features, part.labels.astype(np.float32), weights, chances / chances.sum())


def _scarcity(part: Part) -> Floats:
    """Give more say to the benign flows of a pooled data set that has few."""
    if part.sources is None:
        return np.ones(len(part))
    counts = np.maximum(np.bincount(part.sources, part.labels == 0), 1)
    scarcity: Floats = np.minimum((counts.max() / counts) ** 0.75, 8)[part.sources]
    return scarcity


def _invented_count(part: Part) -> int:
    return min(10 * len(part), _MOST_INVENTED)


def _one_per_group(groups: Indexes, worth: Matrix) -> Indexes:
    return np.array([np.where(groups == group, worth, -1).argmax() for group in np.unique(groups)])


def _oddness(
    task: Task, benign: Matrix, odd: Matrix, random: np.random.Generator
) -> tuple[Matrix, list[Cut]]:
    """Rate invented rows from 0 to 1, where a half is as odd as the oddest 1% of benign flows."""
    sample = benign[random.permutation(len(benign))[:40_000]]
    scout = Scout.fit(task, _against(sample, odd[: len(sample)]), rounds=50)
    edge = np.quantile(scout.margin(sample), 0.99)
    return expit(2 * (scout.margin(odd) - edge)), list(scout.cuts())


def _against(first: Matrix, second: Matrix) -> Part:
    return Part(np.concatenate([first, second]), np.repeat([0, 1], [len(first), len(second)]))


def _best_of(main: list[Cut], other: list[Cut], count: int) -> list[Cut]:
    """Fill `count` places, a quarter of them from `other`."""
    return list(dict.fromkeys([*other[: count // 4], *main]))[:count]
