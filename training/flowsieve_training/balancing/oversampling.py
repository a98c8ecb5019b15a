"""Steps that make up for rare classes, with synthetic rows or with weights."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from imblearn.over_sampling import ADASYN, SMOTE, BorderlineSMOTE
from pydantic import Field
from sklearn.utils.class_weight import compute_sample_weight

from flowsieve.arrays import Matrix
from flowsieve_training.balancing.neighbours import Neighbours
from flowsieve_training.core.registry import RecipeError
from flowsieve_training.core.steps import RowStep
from flowsieve_training.core.task import Part, Task


class Oversampler(RowStep):
    """Raises one class at a time, so that a tiny class can make do with fewer neighbours."""

    neighbours: int = Field(5, ge=1)
    ratio: float = Field(1, gt=0, le=1, description="The size to reach, over the largest class's.")
    rarest: int | None = Field(None, ge=1, description="Raise only this many classes.")

    @abstractmethod
    def grown(self, train: Part, search: Neighbours, **options: Any) -> Matrix:
        """Return the training rows followed by the new ones."""

    def resample(self, task: Task) -> Part:
        train = task.train
        if train.weights is not None:
            raise RecipeError("new rows have no weights: put `class-weights` after oversampling")
        counts = np.bincount(train.labels)
        wanted = round(self.ratio * counts.max())
        # A lone row has nothing to be interpolated with.
        short = [label for label in np.argsort(counts, kind="stable") if 1 < counts[label] < wanted]
        features, labels = [train.features], [train.labels]
        for label in short[: self.rarest]:
            search = Neighbours(int(min(self.neighbours + 1, counts[label])))
            options = {"sampling_strategy": {label: wanted}, "random_state": task.seed}
            features.append(self.grown(train, search, **options)[len(train) :].copy())
            labels.append(np.full(len(features[-1]), label))
        return Part(np.concatenate(features), np.concatenate(labels))


class Smote(Oversampler):
    """Add rows on the lines between neighbours of one class."""

    def grown(self, train: Part, search: Neighbours, **options: Any) -> Matrix:
        return _sampled(SMOTE(k_neighbors=search, **options), train)


class Adasyn(Oversampler):
    """SMOTE that adds most where other classes crowd in."""

    def grown(self, train: Part, search: Neighbours, **options: Any) -> Matrix:
        try:
            return _sampled(ADASYN(n_neighbors=search, **options), train)
        except (RuntimeError, ValueError) as error:
            # Its two ways to say that no row is crowded, or that every row's share rounds to none.
            if "ADASYN is not suited" in str(error) or "No samples will be" in str(error):
                return train.features
            raise


class BorderlineSmote(Oversampler):
    """SMOTE from only those rows that have at least half, but not all, foreign neighbours."""

    border_neighbours: int = Field(10, ge=2)

    def grown(self, train: Part, search: Neighbours, **options: Any) -> Matrix:
        border = Neighbours(self.border_neighbours + 1)
        return _sampled(BorderlineSMOTE(k_neighbors=search, m_neighbors=border, **options), train)


class ClassWeights(RowStep):
    """Weigh rows so that every class counts the same in the loss."""

    power: float = Field(1, gt=0, le=1, description="Below 1, rare classes count for less.")

    def resample(self, task: Task) -> Part:
        weights = compute_sample_weight("balanced", task.train.labels) ** self.power
        return replace(task.train, weights=(weights / weights.mean()).astype(np.float32))


def _sampled(sampler: Any, train: Part) -> Matrix:
    features: Matrix = sampler.fit_resample(train.features, train.labels)[0]
    return features
