"""Naive Bayes, nearest neighbours and a support vector machine.

Their graphs work in float64, because each takes small differences of large sums of squares.
"""

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, numpy_helper
from pydantic import Field, PositiveInt
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from flowsieve.arrays import Floats, Matrix
from flowsieve_training.core.graphs import GraphBuilder
from flowsieve_training.core.model import Fitted, Model
from flowsieve_training.core.task import Task
from flowsieve_training.datasets.sampling import sample_rows

_TIE = 1e-6  # squared distances this close count as equal
_ROWS_PER_PREDICTION = 256


class NaiveBayes(Model):
    """Gaussian naive Bayes."""

    smoothing: float = Field(1e-6, gt=0, description="Added to variances, as a share of the most.")

    def fit(self, task: Task) -> Fitted:
        train = task.train
        bayes = GaussianNB(var_smoothing=self.smoothing)
        bayes.fit(train.features.astype(np.float64), train.labels, train.weights)
        bayes.var_ = bayes.var_.clip(min=np.finfo(np.float32).tiny)
        graph = _DoubleGraph(len(task.columns))
        gaps = graph.op("Sub", graph.op("Unsqueeze", graph.rows, [1]), graph.double(bayes.theta_))
        terms = graph.op("Div", graph.op("Mul", gaps, gaps), graph.double(-2 * bayes.var_))
        offsets = np.log(bayes.class_prior_) - np.log(bayes.var_).sum(axis=1) / 2
        logits = graph.op(
            "Add", graph.op("ReduceSum", terms, [2], keepdims=0), graph.double(offsets)
        )
        return Fitted(
            lambda rows: bayes.predict_proba(rows.astype(np.float64)),
            graph.finish(graph.op("Softmax", logits), len(task.classes)),
            2 * bayes.theta_.size + len(offsets),
        )


class NearestNeighbours(Model):
    """A vote of the nearest training rows, which the bundle therefore contains.

    Every row tied with the last neighbour votes too, so no verdict hangs on the order of rows.
    """

    neighbours: PositiveInt = 11
    max_rows: PositiveInt = Field(20_000, description="A larger training part is sampled.")

    def fit(self, task: Task) -> Fitted:
        train = task.train.take(sample_rows(task.train.labels, self.max_rows, task.seed))
        count = min(self.neighbours, len(train))
        ballots = np.eye(len(task.classes))[train.labels]
        if train.weights is not None:
            ballots *= train.weights[:, np.newaxis]

        def vote(rows: Matrix) -> Floats:
            squares = cdist(rows, train.features, "sqeuclidean")
            last = np.partition(squares, count - 1, axis=1)[:, count - 1 : count]
            votes = (squares < last + _TIE) @ ballots
            shares: Floats = votes / votes.sum(axis=1, keepdims=True)
            return shares

        def predict(rows: Matrix) -> Matrix:
            blocks = np.array_split(rows, len(rows) // _ROWS_PER_PREDICTION + 1)
            return np.concatenate([vote(block) for block in blocks], dtype=np.float32)

        graph = _DoubleGraph(len(task.columns))
        squares = graph.squared_distances(train.features)
        reach = graph.op("Add", graph.nth_smallest(squares, count), graph.double(_TIE))
        voters = graph.op("Cast", graph.op("Less", squares, reach), to=TensorProto.FLOAT)
        votes = graph.op("MatMul", voters, ballots)
        shares = graph.op("Div", votes, graph.op("ReduceSum", votes, [1]))
        return Fitted(predict, graph.finish(shares, len(task.classes)), train.features.size)


class Svm(Model):
    """An RBF machine per class, whose margins a logistic regression turns into probabilities.

    The bundle contains the support vectors, which are training rows.
    """

    c: float = Field(1, gt=0)
    max_rows: PositiveInt = Field(20_000, description="A larger training part is sampled.")

    def fit(self, task: Task) -> Fitted:
        train = task.train.take(sample_rows(task.train.labels, self.max_rows, task.seed))
        gamma = 1 / (len(task.columns) * (train.features.var(dtype=np.float64) or 1))
        positives = [1] if len(task.classes) == 2 else range(len(task.classes))
        machines = [
            SVC(C=self.c, gamma=gamma).fit(train.features, train.labels == label, train.weights)
            for label in positives
        ]

        def margins(rows: Matrix) -> Floats:
            return np.column_stack([machine.decision_function(rows) for machine in machines])

        link = LogisticRegression(max_iter=1000)
        link.fit(margins(train.features), train.labels, train.weights)
        duals = np.zeros((len(train), len(machines)))
        for column, machine in enumerate(machines):
            duals[machine.support_, column] = machine.dual_coef_[0]
        support = duals.any(axis=1)
        intercepts = np.concatenate([machine.intercept_ for machine in machines])
        weights = duals[support] @ link.coef_.T
        offsets = link.coef_ @ intercepts + link.intercept_
        if len(machines) == 1:  # the regression gives one logit, for the second class
            weights, offsets = np.pad(weights, ((0, 0), (1, 0))), np.pad(offsets, (1, 0))
        graph = _DoubleGraph(len(task.columns))
        squares = graph.squared_distances(train.features[support])
        kernel = graph.op("Exp", graph.op("Mul", squares, graph.double(-gamma)))
        logits = graph.op("Gemm", kernel, graph.double(weights), graph.double(offsets))
        return Fitted(
            lambda rows: link.predict_proba(margins(rows)),
            graph.finish(graph.op("Softmax", logits), len(task.classes)),
            train.features[support].size + weights.size,
        )


class _DoubleGraph(GraphBuilder):
    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.rows = self.op("Cast", self.input, to=TensorProto.DOUBLE)

    def double(self, values: ArrayLike) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.asarray(values, np.float64)))

    def squared_distances(self, others: Matrix) -> str:
        stored = self.op("Cast", others, to=TensorProto.DOUBLE)
        lengths = self.op("ReduceSumSquare", stored, axes=[1], keepdims=0)
        crossed = self.op("Gemm", self.rows, stored, lengths, alpha=-2.0, transB=1)
        return self.op("Add", crossed, self.op("ReduceSumSquare", self.rows, axes=[1]))

    def nth_smallest(self, values: str, rank: int) -> str:
        smallest = self.op("TopK", values, [rank], largest=0)
        self._nodes[-1].output.append("positions")  # unused, but the operator demands it
        return self.op("ReduceMax", smallest, axes=[1])

    def finish(self, result: str, width: int) -> onnx.ModelProto:
        return super().finish(self.op("Cast", result, to=TensorProto.FLOAT), width)
