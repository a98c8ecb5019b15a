"""The default preprocessing: any table becomes finite columns of about unit spread."""

import numpy as np

from flowsieve.arrays import Matrix
from flowsieve.schema import Input
from flowsieve_training.core.graphs import GraphBuilder
from flowsieve_training.core.steps import ColumnStep, Transform
from flowsieve_training.core.task import Task

_SMALLEST_UNIT = 1e-6
_WORDS_PER_FIELD = 64


class SignedLog(ColumnStep):
    """Standardises `sign(x) * log(1 + |x|)`, and gives each common word of a text field a column.

    A blank becomes a value below all others, so that a model can tell it from zero.
    """

    sentinels: tuple[str, ...] = ()
    """Fields in which a negative value means the same as zero."""

    def fit(self, task: Task) -> Transform:
        features, columns = task.train.features, task.columns
        numeric = [number for number, given in enumerate(columns) if given.vocabulary is None]
        words = [
            (number, code, Input(name=f"{given.name}={given.vocabulary[code]}"))
            for number, given in enumerate(columns)
            if given.vocabulary is not None
            for code in _common_codes(features[:, number])
        ]
        graph = GraphBuilder(len(columns))
        parts = []
        if numeric:
            values = graph.input
            if len(numeric) < len(columns):
                values = graph.op("Gather", values, numeric, axis=1)
            parts.append(self._scale(graph, values, task, numeric))
        if words:
            fields, codes, _ = zip(*words, strict=True)
            found = graph.op("Gather", graph.input, fields, axis=1)
            matches = graph.op("Equal", found, np.array(codes, np.float32))
            parts.append(graph.op("Where", matches, 2.0, 0.0))
        results = [*(Input(name=columns[number].name) for number in numeric)]
        results += [word for _, _, word in words]
        joined = graph.op("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
        return Transform(graph.finish(joined, len(results)), tuple(results))

    def _scale(self, graph: GraphBuilder, values: str, task: Task, numeric: list[int]) -> str:
        floors, units, means, spreads, blanks = np.transpose(
            [
                _statistics(task.train.features[:, n], task.columns[n].name in self.sentinels)
                for n in numeric
            ]
        )
        result = graph.op("Max", values, floors)
        if (units != 1).any():
            result = graph.op("Mul", result, 1 / units)
        if (floors < 0).any():
            sizes = graph.op("Log", graph.op("Add", graph.op("Abs", result), 1.0))
            result = graph.op("Mul", graph.op("Sign", result), sizes)
        else:
            result = graph.op("Log", graph.op("Add", result, 1.0))
        result = graph.op("Mul", graph.op("Sub", result, means), 1 / spreads)
        if any(task.columns[number].may_be_blank for number in numeric):
            result = graph.op("Where", graph.op("IsNaN", values), blanks, result)
        return result


def _statistics(column: Matrix, has_sentinel: bool) -> tuple[float, float, float, float, float]:
    """Give a column's floor, unit, mean, spread, and the scaled value of a blank."""
    values = column[~np.isnan(column)].astype(np.float64)
    if not len(values):
        return 0, 1, 0, 1, 0
    floor = 0 if has_sentinel or values.min() >= 0 else float(np.finfo(np.float32).min)
    values = np.maximum(values, floor)
    sizes = np.abs(values[values != 0])
    # Without a unit of their own, fractions of a second would all have a logarithm of zero.
    unit = float(np.clip(np.quantile(sizes, 0.05), _SMALLEST_UNIT, 1)) if len(sizes) else 1
    logs = np.sign(values) * np.log1p(np.abs(values) / unit)
    mean, spread = logs.mean(), logs.std() if logs.min() < logs.max() else 1
    return floor, unit, mean, spread, (logs.min() - mean) / spread - 1


def _common_codes(column: Matrix) -> list[int]:
    codes, counts = np.unique(column[column >= 0].astype(int), return_counts=True)
    return sorted(codes[np.argsort(-counts, kind="stable")[:_WORDS_PER_FIELD]].tolist())
