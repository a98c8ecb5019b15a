"""Steps that drop training rows: repeats, outliers, and rows their neighbours contradict."""

from abc import abstractmethod

import numpy as np
from imblearn.under_sampling import TomekLinks
from pydantic import Field
from sklearn.neighbors import LocalOutlierFactor

from flowsieve.arrays import Indexes, Mask, Matrix
from flowsieve_training.balancing.neighbours import Neighbours
from flowsieve_training.core.steps import RowStep
from flowsieve_training.core.task import Part, Task
from flowsieve_training.datasets.sampling import distinct_rows


class Filter(RowStep):
    """A rare class looks like noise to all of these, so one that would vanish is kept whole."""

    @abstractmethod
    def keep(self, train: Part, seed: int) -> Mask: ...

    def resample(self, task: Task) -> Part:
        labels = task.train.labels
        kept = self.keep(task.train, task.seed)
        return task.train.take(kept | ~np.isin(labels, labels[kept]))


class Deduplicate(Filter):
    """Keep one of each set of equal rows with the same label."""

    def keep(self, train: Part, seed: int) -> Mask:
        which = distinct_rows(train.features)[1]
        _, first = np.unique(which * (train.labels.max() + 1) + train.labels, return_index=True)
        return _mask(first, len(train))


class ZScoreOutliers(Filter):
    """Drop rows with a value far from the mean of their class."""

    limit: float = Field(3, gt=0, description="In standard deviations.")

    def keep(self, train: Part, seed: int) -> Mask:
        kept = np.ones(len(train), bool)
        for label in np.unique(train.labels):
            rows = train.features[train.labels == label].astype(np.float64)
            far = np.abs(rows - rows.mean(axis=0)) > self.limit * rows.std(axis=0)
            kept[train.labels == label] = ~far.any(axis=1)
        return kept


class LocalOutliers(Filter):
    """Drop rows that lie in a thinner region than their neighbours (local outlier factor)."""

    neighbours: int = Field(20, ge=1)
    contamination: float = Field(0.05, gt=0, le=0.5, description="The share of rows to drop.")
    above: float | None = Field(None, gt=1, description="Drop by this factor, not by share.")

    def keep(self, train: Part, seed: int) -> Mask:
        # Repeats have no distance between them, so any row beside them would look an outlier.
        first, which = distinct_rows(train.features)
        if len(first) <= self.neighbours + 1:
            return np.ones(len(train), bool)
        distinct = train.features[first]
        graph = Neighbours(self.neighbours + 1).fit(distinct).kneighbors_graph(distinct)
        detector = LocalOutlierFactor(
            self.neighbours, metric="precomputed", contamination=self.contamination
        ).fit(graph)
        limit = self.above or -detector.offset_
        kept: Mask = -detector.negative_outlier_factor_[which] <= limit
        return kept


class EditedNeighbours(Filter):
    """Drop rows whose nearest neighbours mostly have another label (ENN)."""

    neighbours: int = Field(3, ge=1)

    def keep(self, train: Part, seed: int) -> Mask:
        search = Neighbours(self.neighbours + 1).fit(train.features)
        others = search.search(train.features)[1][:, 1:]
        kept: Mask = (train.labels[others] == train.labels[:, np.newaxis]).mean(axis=1) >= 0.5
        return kept


class OneSidedSelection(Filter):
    """Thin the largest class: drop what a few seed rows already explain, then its Tomek links.

    imbalanced-learn's version cannot be given a faster neighbour search.
    """

    seeds: int = Field(1, ge=1, description="LabelledFlows of that class to start from.")

    def keep(self, train: Part, seed: int) -> Mask:
        features, labels = train.features, train.labels
        largest = np.bincount(labels).argmax()
        candidates = np.flatnonzero(labels == largest)
        kept: Mask = labels != largest
        kept[np.random.default_rng(seed).permutation(candidates)[: self.seeds]] = True
        nearest = _nearest(features[kept], features[candidates], rank=1)
        kept[candidates[labels[kept][nearest] != largest]] = True
        rows = np.flatnonzero(kept)
        partner = _nearest(features[rows], features[rows], rank=2)
        kept[rows[TomekLinks.is_tomek(labels[rows], partner, [largest])]] = False
        return kept


def _nearest(among: Matrix, rows: Matrix, rank: int) -> Indexes:
    return Neighbours(rank).fit(among).search(rows)[1][:, -1]


def _mask(rows: Indexes, size: int) -> Mask:
    mask = np.zeros(size, bool)
    mask[rows] = True
    return mask
