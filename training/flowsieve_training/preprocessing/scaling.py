"""Steps that bring columns to a common scale."""

import numpy as np
from pydantic import Field
from scipy.stats import skew

from flowsieve.arrays import Floats, Matrix
from flowsieve.schema import Input
from flowsieve_training.core.graphs import GraphBuilder
from flowsieve_training.core.registry import RecipeError
from flowsieve_training.core.steps import ColumnStep, Transform
from flowsieve_training.core.task import Task

_LIMIT = 1e4  # a value far outside the training range must not overflow a network into NaN


class MinMax(ColumnStep):
    """Map each column's training range to 0..1, and any value beyond it to the nearer end."""

    def fit(self, task: Task) -> Transform:
        low = task.train.features.min(axis=0).astype(np.float64)
        return _rescaled(task, low, task.train.features.max(axis=0) - low, (0.0, 1.0))


class Standardise(ColumnStep):
    """Replace each value by its z-score."""

    def fit(self, task: Task) -> Transform:
        features = task.train.features
        mean, spread = features.mean(0, np.float64), features.std(0, np.float64)
        return _rescaled(task, mean, spread, (-_LIMIT, _LIMIT))


class LogSkewed(ColumnStep):
    """Take the logarithm of columns with a long tail, keeping the sign."""

    above: float = Field(1, ge=0, description="The skewness from which a column counts.")

    def fit(self, task: Task) -> Transform:
        skewed = [
            column.vocabulary is None
            and np.ptp(values) > 0
            and abs(skew(values.astype(np.float64))) > self.above
            for column, values in zip(task.columns, task.train.features.T, strict=True)
        ]
        graph = GraphBuilder(len(skewed))
        size = graph.op("Log", graph.op("Add", graph.op("Abs", graph.input), 1.0))
        logged = graph.op("Mul", size, graph.op("Sign", graph.input))
        result = graph.op("Where", np.array(skewed), logged, graph.input)
        return Transform(graph.finish(result, len(skewed)), task.columns)


class Quantiles(ColumnStep):
    """Replace each number by its rank among the training values, between 0 and 1.

    Close values that are common, such as two window sizes, end far apart.
    """

    knots: int = Field(64, ge=2, description="Ranks are interpolated between so many values.")
    power: float = Field(0.5, ge=0, le=1, description="A value counts as its repeats to this.")

    def fit(self, task: Task) -> Transform:
        if np.isnan(task.train.features).any():
            raise RecipeError("blank cells reach `quantiles`: put the `impute` step before it")
        starts, widths, rises = np.stack([self._pieces(each) for each in task.train.features.T], 1)
        graph = GraphBuilder(len(task.columns))
        beyond = graph.op("Sub", graph.op("Unsqueeze", graph.input, [2]), starts)
        covered = graph.op("Clip", graph.op("Div", beyond, widths), 0.0, 1.0)
        ranks = graph.op("ReduceSum", graph.op("Mul", covered, rises), [2], keepdims=0)
        is_number = np.array([column.vocabulary is None for column in task.columns])
        result = graph.op("Where", is_number, ranks, graph.input)
        return Transform(graph.finish(result, len(task.columns)), task.columns)

    def _pieces(self, column: Matrix) -> Floats:
        """Give the start, width and rise of each straight piece. Spare ones do not rise."""
        values, repeats = np.unique(column, return_counts=True)
        weights = repeats**self.power
        ends = np.cumsum(weights) / weights.sum()
        chosen = np.searchsorted(ends[:-1], np.linspace(0, 1, self.knots))
        chosen = np.unique(chosen) if len(values) > self.knots else np.arange(len(values))
        knots, ranks = (
            values[chosen].astype(np.float64),
            (ends - weights / weights.sum() / 2)[chosen],
        )
        pieces = np.tile([[0.0], [1.0], [0.0]], self.knots - 1)
        pieces[:, : len(knots) - 1] = knots[:-1], np.diff(knots), np.diff(ranks)
        return pieces


def _rescaled(task: Task, origin: Floats, unit: Floats, ends: tuple[float, float]) -> Transform:
    graph = GraphBuilder(len(origin))
    usable = np.where(unit > np.finfo(np.float32).tiny, unit, 1.0)
    scaled = graph.op("Div", graph.op("Sub", graph.input, origin), usable)
    columns = tuple(Input(name=column.name) for column in task.columns)
    return Transform(graph.finish(graph.op("Clip", scaled, *ends), len(origin)), columns)
