"""What the default network learns from: real rows, the hard ones most, and invented rows."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from flowsieve.arrays import Floats, Matrix
from flowsieve_training.models.scout import Scout, at_most_per_class
from flowsieve_training.task import Part, Task

_MOST_INVENTED = 150_000
_MOST_EMPHASIS = 30
_SUSPICION = 0.3


@dataclass(frozen=True)
class Lesson:
    features: Matrix
    targets: Matrix
    weights: Matrix
    chances: Floats
    """How often each row is drawn, relative to the others."""

    def plus(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))


def attack_or_benign(
    task: Task, invented: float, weight: float, random: np.random.Generator
) -> tuple[Scout, Lesson]:
    part = task.train
    scout = Scout.fit(task, part.take(at_most_per_class(part.labels, 300_000, random)), rounds=60)
    real = _real(part, scout, np.ones(len(part)))
    mixed = _mixed(real, (0.05, 0.5), random)
    targets = np.maximum(scout.predict(mixed), _SUSPICION)
    return scout, real.plus(_invented(real, mixed, targets, invented, weight))


def which_attack(
    task: Task, invented: float, weight: float, random: np.random.Generator
) -> tuple[Scout, Lesson]:
    part = task.train
    scout = Scout.fit(task, part.take(at_most_per_class(part.labels, 1500, random)), rounds=15)
    real = _real(part, scout, np.bincount(part.labels)[part.labels] ** -0.5)
    mixed = _mixed(real, (0.2, 0.8), random)
    targets = np.full(len(mixed), len(task.classes))
    return scout, real.plus(_invented(real, mixed, targets, invented, weight))


def _real(part: Part, scout: Scout, importance: Floats) -> Lesson:
    doubt = np.sqrt(np.maximum(scout.doubt(part), 1e-12))
    emphasis = np.minimum(1 + doubt / doubt.mean(), _MOST_EMPHASIS)
    chances = emphasis * importance * (1 if part.weights is None else part.weights)
    weights = (emphasis / emphasis.mean()) ** -0.5
    return Lesson(
        part.features, part.labels.astype(np.float32), weights.astype(np.float32), chances
    )


def _mixed(real: Lesson, shares: tuple[float, float], random: np.random.Generator) -> Matrix:
    count = min(3 * len(real.features), _MOST_INVENTED)
    bases = random.choice(len(real.chances), count, p=real.chances / real.chances.sum())
    donors = random.integers(len(real.chances), size=count)
    swapped = random.random((count, real.features.shape[1])) < random.uniform(*shares, (count, 1))
    return np.where(swapped, real.features[donors], real.features[bases])


def _invented(
    real: Lesson, features: Matrix, targets: Matrix, share: float, weight: float
) -> Lesson:
    count = len(features)
    chances = np.full(count, share * real.chances.sum() / count)
    return Lesson(features, targets.astype(np.float32), np.full(count, weight, np.float32), chances)
