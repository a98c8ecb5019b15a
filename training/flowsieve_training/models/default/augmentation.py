"""Makes synthetic flows by giving one flow some fields of another."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from flowsieve.arrays import Floats, Indexes, Matrix

_GROUPS = 12
_ROWS_FOR_CORRELATION = 20_000


@dataclass(frozen=True)
class Augmenter:
    groups: Indexes
    """Columns that move together share a number. Swapping them as one keeps a flow plausible."""
    random: np.random.Generator

    @classmethod
    def fit(cls, features: Matrix, random: np.random.Generator) -> Self:
        width = features.shape[1]
        if width <= _GROUPS:
            return cls(np.arange(width), random)
        sample = features[random.integers(len(features), size=_ROWS_FOR_CORRELATION)]
        with np.errstate(invalid="ignore", divide="ignore"):  # a column may be constant
            correlation = np.abs(np.nan_to_num(np.corrcoef(sample.T)))
        tree = linkage(1 - correlation[np.triu_indices(width, 1)], "average")
        return cls(fcluster(tree, _GROUPS, "maxclust") - 1, random)

    def draw(self, frequencies: Floats, count: int) -> Indexes:
        return self.random.choice(len(frequencies), count, p=frequencies / frequencies.sum())

    def outliers(self, bases: Matrix, donors: Matrix) -> Matrix:
        """Make synthetic outliers: give each base up to half of its groups from any donor."""
        draws = self.random.random((len(bases), self.groups.max() + 1), np.float32)[:, self.groups]
        swapped = (draws < self._shares(len(bases))) | (draws == draws.min(axis=1, keepdims=True))
        return np.where(swapped, donors[self.random.integers(len(donors), size=len(bases))], bases)

    def within_class(self, features: Matrix, kinds: Indexes, bases: Indexes) -> Matrix:
        """Give each base row up to half of its columns from another row of its class."""
        counts = np.bincount(kinds)
        starts = np.cumsum(counts) - counts
        places = starts[kinds[bases]] + self.random.integers(counts[kinds[bases]])
        donors = np.argsort(kinds, kind="stable")[places]
        draws = self.random.random((len(bases), features.shape[1]), np.float32)
        return np.where(draws < self._shares(len(bases)), features[donors], features[bases])

    def _shares(self, count: int) -> Floats:
        return self.random.uniform(0, 0.5, (count, 1))
