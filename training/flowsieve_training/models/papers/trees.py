"""Tree models. Their ONNX operator runs on the CPU only."""

from typing import Any

import onnx
from onnxmltools import convert_xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from pydantic import Field, PositiveInt
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from flowsieve_training.core.graphs import OPSET
from flowsieve_training.core.model import Fitted, Model
from flowsieve_training.core.task import Task


class DecisionTree(Model):
    """One CART tree."""

    depth: PositiveInt = 30
    leaf_rows: PositiveInt = Field(7, description="The fewest training rows in a leaf.")

    def fit(self, task: Task) -> Fitted:
        tree = DecisionTreeClassifier(
            max_depth=self.depth, min_samples_leaf=self.leaf_rows, random_state=task.seed
        )
        return _fit_scikit(tree, task)


class RandomForest(Model):
    """A random forest."""

    trees: PositiveInt = 100
    depth: PositiveInt | None = None

    def fit(self, task: Task) -> Fitted:
        forest = RandomForestClassifier(self.trees, max_depth=self.depth, random_state=task.seed)
        return _fit_scikit(forest, task)


class XGBoost(Model):
    """Gradient-boosted trees."""

    trees: PositiveInt = 100
    depth: PositiveInt = 6
    learning_rate: float = Field(0.3, gt=0, le=1)

    def fit(self, task: Task) -> Fitted:
        booster = XGBClassifier(
            n_estimators=self.trees,
            max_depth=self.depth,
            learning_rate=self.learning_rate,
            random_state=task.seed,
        )
        booster.fit(task.train.features, task.train.labels, sample_weight=task.train.weights)
        rows = [("input", FloatTensorType([None, len(task.columns)]))]
        return _fitted(booster, convert_xgboost(booster, initial_types=rows))


def _fit_scikit(estimator: Any, task: Task) -> Fitted:
    estimator.fit(task.train.features, task.train.labels, sample_weight=task.train.weights)
    example = task.train.features[:1]
    return _fitted(
        estimator, to_onnx(estimator, example, options={"zipmap": False}, target_opset=OPSET)
    )


def _fitted(estimator: Any, graph: onnx.ModelProto) -> Fitted:
    """The count of tree nodes stands in for a count of parameters."""
    del graph.graph.output[0]  # the label; the probabilities follow it
    nodes = sum(
        len(attribute.ints)
        for node in graph.graph.node
        for attribute in node.attribute
        if attribute.name == "nodes_nodeids"
    )
    return Fitted(estimator.predict_proba, graph, nodes)
