"""Steps that drop empty columns, and turn blank cells and words into plain numbers."""

from typing import Literal

import numpy as np
from onnx import TensorProto
from pydantic import Field

from flowsieve.arrays import Indexes, Mask, Matrix
from flowsieve.schema import Input
from flowsieve_training.core.graphs import GraphBuilder
from flowsieve_training.core.registry import TrainingDataError
from flowsieve_training.core.steps import ColumnStep, InputStep, Transform
from flowsieve_training.core.task import Task


class DropConstant(InputStep):
    """Drop the columns that are the same in every training row."""

    def choose(self, task: Task) -> Indexes:
        rows = task.train.features
        same = (rows == rows[0]) | (np.isnan(rows) & np.isnan(rows[0]))
        kept = np.flatnonzero(~same.all(axis=0))
        if not len(kept):
            raise TrainingDataError("every column is the same in all training rows")
        return kept


class DropSparse(InputStep):
    """Drop the columns that are often blank."""

    above: float = Field(0.3, ge=0, lt=1, description="The share of blank cells that is too many.")

    def choose(self, task: Task) -> Indexes:
        blank = np.isnan(task.train.features) | (_is_text(task) & (task.train.features < 0))
        kept = np.flatnonzero(blank.mean(axis=0) <= self.above)
        if not len(kept):
            raise TrainingDataError(f"every column is blank in over {self.above:.0%} of the rows")
        return kept


class Impute(ColumnStep):
    """Fill blank numbers with their column's mean or median, and unknown words with its mode."""

    numbers: Literal["mean", "median"] = "mean"
    mode_for_text: bool = Field(False, description="Otherwise an unknown word stays no word.")

    def fit(self, task: Task) -> Transform:
        is_text = _is_text(task)
        fills = [self._fill(*each) for each in zip(task.train.features.T, is_text, strict=True)]
        graph = GraphBuilder(len(fills))
        unknown = graph.op("And", graph.op("Less", graph.input, 0.0), is_text)
        blank = graph.op("Or", graph.op("IsNaN", graph.input), unknown)
        filled = graph.op("Where", blank, np.array(fills), graph.input)
        columns = tuple(each.model_copy(update={"may_be_blank": False}) for each in task.columns)
        return Transform(graph.finish(filled, len(columns)), columns)

    def _fill(self, values: Matrix, is_text: bool) -> float:
        if is_text:
            counts = _word_counts(values)
            return float(counts.argmax()) if self.mode_for_text and counts.any() else -1.0
        known = values[~np.isnan(values)].astype(np.float64)
        if not len(known):
            return 0.0
        return float(known.mean() if self.numbers == "mean" else np.median(known))


class OneHot(ColumnStep):
    """Give each word of a text field a column. A word without one is all zeros."""

    max_words: int = Field(64, ge=1, description="The commonest this many, in each field.")

    def fit(self, task: Task) -> Transform:
        numbers = np.flatnonzero(~_is_text(task))
        columns = [task.columns[position] for position in numbers]
        graph = GraphBuilder(len(task.columns))
        parts = [graph.op("Gather", graph.input, numbers, axis=1)] if len(numbers) else []
        for position, column in enumerate(task.columns):
            if not column.vocabulary:
                continue
            counts = _word_counts(task.train.features[:, position], len(column.vocabulary))
            codes = np.sort(np.argsort(-counts, kind="stable")[: self.max_words])
            field = graph.op("Gather", graph.input, [position], axis=1)
            matches = graph.op("Equal", field, codes.astype(float))
            parts.append(graph.op("Cast", matches, to=TensorProto.FLOAT))
            columns += [Input(name=f"{column.name}={column.vocabulary[code]}") for code in codes]
        joined = graph.op("Concat", *parts, axis=1)
        return Transform(graph.finish(joined, len(columns)), tuple(columns))


def _is_text(task: Task) -> Mask:
    return np.array([column.vocabulary is not None for column in task.columns])


def _word_counts(codes: Matrix, words: int = 0) -> Indexes:
    return np.bincount(codes[codes >= 0].astype(np.intp), minlength=words)
