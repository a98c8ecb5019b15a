"""Principal component analysis."""

import numpy as np
from pydantic import Field
from sklearn.decomposition import PCA

from flowsieve.schema import Input
from flowsieve_training.core.graphs import GraphBuilder
from flowsieve_training.core.registry import RecipeError
from flowsieve_training.core.steps import ColumnStep, Transform
from flowsieve_training.core.task import Task


class Pca(ColumnStep):
    """Project the rows on the directions in which they vary most."""

    variance: float = Field(0.99, gt=0, lt=1, description="The share that is kept.")
    count: int | None = Field(None, ge=1, description="Keep this many components instead.")

    def fit(self, task: Task) -> Transform:
        features = task.train.features.astype(np.float64)
        if np.isnan(features).any():
            raise RecipeError("blank cells reach `pca`: put the `impute` step before it")
        wanted = min(self.count, *features.shape) if self.count else self.variance
        pca = PCA(wanted, svd_solver="covariance_eigh").fit(features)
        graph = GraphBuilder(len(task.columns))
        projected = graph.op("MatMul", graph.op("Sub", graph.input, pca.mean_), pca.components_.T)
        columns = tuple(Input(name=f"component_{n}") for n in range(pca.n_components_))
        return Transform(graph.finish(projected, len(columns)), columns)
