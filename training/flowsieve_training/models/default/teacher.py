"""Boosted trees that give the default network its cuts and soft labels. They are not exported."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np
import xgboost

from flowsieve.arrays import Matrix
from flowsieve_training.core.task import Part, Task

_BINS = 1024

Cut = tuple[int, float]
"""A column, and a value that a tree splits it at."""


@dataclass(frozen=True)
class Teacher:
    booster: xgboost.Booster

    @classmethod
    def fit(cls, task: Task, part: Part, rounds: int) -> Self:
        """Fit labels that count from zero. With two, it predicts one column."""
        classes = int(part.labels.max()) + 1
        settings = {
            "max_depth": 7,
            "max_bin": _BINS,
            "colsample_bynode": 0.3,
            "min_child_weight": 0.3,
            "seed": task.seed,
            **(
                {"objective": "multi:softprob", "num_class": classes}
                if classes > 2
                else {"objective": "binary:logistic"}
            ),
        }
        rows = xgboost.QuantileDMatrix(
            part.features, part.labels, weight=part.weights, max_bin=_BINS
        )
        return cls(xgboost.train(settings, rows, rounds, callbacks=[_Deadline(task)]))

    def predict(self, features: Matrix) -> Matrix:
        shares: Matrix = self.booster.inplace_predict(features)
        return shares

    def margin(self, features: Matrix) -> Matrix:
        logits: Matrix = self.booster.inplace_predict(features, predict_type="margin")
        return logits

    def error(self, part: Part) -> Matrix:
        """Give each row the probability that is not on its own label."""
        shares = self.predict(part.features)
        if shares.ndim == 1:
            return np.where(part.labels, 1 - shares, shares)
        return 1 - shares[np.arange(len(part)), part.labels]

    def cuts(self) -> dict[Cut, float]:
        """Give the importance of each cut, best first."""
        importance: dict[Cut, float] = defaultdict(float)
        model = json.loads(self.booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
        for tree in model["trees"]:
            keys = ("left_children", "split_indices", "split_conditions", "loss_changes")
            for child, column, value, gain in zip(*(tree[key] for key in keys), strict=True):
                if child >= 0:
                    # The fourth root favours late splits, which gain little but fix hard rows.
                    importance[column, value] += max(gain, 0) ** 0.25
        return dict(sorted(importance.items(), key=lambda cut: -cut[1]))

    def feature_importances(self, width: int) -> Matrix:
        importance = np.zeros(width, np.float32)
        for (column, _), value in self.cuts().items():
            importance[column] += value
        return importance / np.float32(importance.sum() or 1)


class _Deadline(xgboost.callback.TrainingCallback):
    def __init__(self, task: Task) -> None:
        super().__init__()
        self._task = task

    def after_iteration(self, model: object, epoch: int, evals_log: object) -> bool:
        return self._task.clock() > self._task.deadline
