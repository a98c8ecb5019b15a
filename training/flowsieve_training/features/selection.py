"""Steps that keep the columns which say most about the label.

The regressions predict the class's number, as the paper that they come from does.
"""

from abc import abstractmethod
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
from boruta import BorutaPy
from pydantic import Field
from scipy import stats
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import Lasso, LassoCV
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale

from flowsieve.arrays import Floats, Indexes, Mask
from flowsieve_training.core.registry import RecipeError, TrainingDataError
from flowsieve_training.core.steps import InputStep
from flowsieve_training.core.task import Task


class Selector(InputStep):
    @abstractmethod
    def keep(self, task: Task) -> Mask: ...

    def choose(self, task: Task) -> Indexes:
        if np.isnan(task.train.features).any():
            raise RecipeError("blank cells reach a selection step: put `impute` before it")
        kept = np.flatnonzero(self.keep(task))
        if not len(kept):
            raise TrainingDataError("the selection found no column that is related to the label")
        return kept


class Correlation(Selector):
    """Keep the columns that are correlated with membership of some class."""

    above: float = Field(0.5, ge=0, le=1, description="Pearson's r, of either sign.")
    at_least: int = Field(2, ge=1, description="The strongest this many stay in any case.")

    def keep(self, task: Task) -> Mask:
        labels = task.train.labels
        membership = scale((labels[:, np.newaxis] == np.unique(labels)).astype(np.float64))
        strength = np.abs(_z_scores(task).T @ membership).max(axis=1) / len(labels)
        kept: Mask = (strength > self.above) | _top(strength, self.at_least)
        return kept


class RegressionPValue(Selector):
    """Keep the columns whose coefficient in one linear regression is significant."""

    below: float = Field(0.05, gt=0, le=1)

    def keep(self, task: Task) -> Mask:
        columns, target = _z_scores(task), task.train.labels - task.train.labels.mean()
        gram = columns.T @ columns
        # Flow statistics repeat each other exactly, so the matrix has no plain inverse.
        inverse = np.linalg.pinv(gram, rtol=1e-10, hermitian=True)
        slopes = inverse @ (columns.T @ target)
        freedom = max(len(target) - np.linalg.matrix_rank(gram, rtol=1e-10) - 1, 1)
        noise = np.square(target - columns @ slopes).sum() / freedom
        errors = np.sqrt(np.diag(inverse) * noise)
        kept: Mask = np.abs(slopes) > stats.t.isf(self.below / 2, freedom) * errors
        return kept & columns.any(axis=0)


class LassoSelection(Selector):
    """Keep what LASSO leaves at the strongest penalty within one standard error of the best."""

    folds: int = Field(5, ge=2)

    def keep(self, task: Task) -> Mask:
        columns, target = _z_scores(task), task.train.labels
        folds = KFold(self.folds, shuffle=True, random_state=task.seed)
        path = LassoCV(cv=folds, max_iter=10_000, tol=1e-3).fit(columns, target)
        errors = path.mse_path_.mean(axis=1)
        tolerated = errors.min() + stats.sem(path.mse_path_[errors.argmin()])
        penalty = path.alphas_[errors <= tolerated].max()
        lasso = Lasso(penalty, precompute=True, max_iter=10_000, tol=1e-3).fit(columns, target)
        kept: Mask = lasso.coef_ != 0
        return kept


class ForestImportance(Selector):
    """Keep the columns that a random forest relies on most."""

    measure: Literal["inc-mse", "inc-node-purity"] = "inc-node-purity"
    count: int = Field(30, ge=1)
    trees: int = Field(500, ge=1)
    tries: int = Field(30, ge=1, description="Columns considered at each split.")

    def keep(self, task: Task) -> Mask:
        forest = RandomForestRegressor(
            self.trees,
            max_features=min(self.tries, len(task.columns)),
            min_samples_leaf=5,
            random_state=task.seed,
        ).fit(task.train.features, task.train.labels)
        if self.measure == "inc-node-purity":
            return _top(forest.feature_importances_, self.count)
        unseen = task.validation if len(task.validation) else task.train
        shuffled = permutation_importance(
            forest,
            unseen.features,
            unseen.labels,
            scoring="neg_mean_squared_error",
            n_repeats=3,
            random_state=task.seed,
        )
        return _top(shuffled.importances_mean, self.count)


class Boruta(Selector):
    """Keep the columns that a forest finds more use for than any shuffled copy of a column."""

    trees: int = Field(500, ge=1)
    rounds: int = Field(100, ge=10)
    depth: int = Field(7, ge=1)

    def keep(self, task: Task) -> Mask:
        forest = RandomForestClassifier(max_depth=self.depth)
        boruta = BorutaPy(forest, self.trees, max_iter=self.rounds, random_state=task.seed)
        boruta.fit(task.train.features, task.train.labels)
        kept: Mask = boruta.support_ | boruta.support_weak_
        return kept


class CatBoostImportance(Selector):
    """Keep the columns that matter most to a CatBoost classifier."""

    count: int = Field(12, ge=1)
    trees: int = Field(500, ge=1)
    depth: int = Field(8, ge=1, le=16)
    learning_rate: float = Field(0.05, gt=0, le=1)
    l2: float = Field(3, ge=0)

    def keep(self, task: Task) -> Mask:
        from catboost import CatBoostClassifier  # slow to import, and only this step needs it

        def in_time(_: Any) -> bool:
            return task.clock() < task.deadline

        if not np.ptp(task.train.features, axis=0).any():
            return np.zeros(len(task.columns), bool)
        booster = CatBoostClassifier(
            iterations=self.trees,
            depth=self.depth,
            learning_rate=self.learning_rate,
            l2_leaf_reg=self.l2,
            random_seed=task.seed,
            allow_writing_files=False,
            verbose=False,
        )
        callbacks = [SimpleNamespace(after_iteration=in_time)]
        booster.fit(task.train.features, task.train.labels, callbacks=callbacks)
        return _top(booster.feature_importances_, self.count)


def _z_scores(task: Task) -> Floats:
    centred = task.train.features - task.train.features.mean(axis=0, dtype=np.float64)
    spread = centred.std(axis=0)
    scores: Floats = centred / np.where(spread > 0, spread, np.inf)
    return scores


def _top(merits: Floats, count: int) -> Mask:
    return np.isin(np.arange(len(merits)), np.argsort(-merits, kind="stable")[:count])
