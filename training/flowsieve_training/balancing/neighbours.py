"""A nearest-neighbour search for scikit-learn and imbalanced-learn that scales to millions of rows.

Their own search compares every pair of rows once there are more than a few columns.
"""

from typing import Self

import faiss
import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator

from flowsieve.arrays import Indexes, Matrix
from flowsieve_training.core.registry import RecipeError
from flowsieve_training.datasets.sampling import distinct_rows

EXACT_UP_TO = 4_000
PROBED_CELLS = 8
_LARGEST = 1e15  # squared distances must fit float32


class Neighbours(BaseEstimator):  # type: ignore[misc]
    """Exact on small inputs; on larger ones it searches the nearest few of many k-means cells."""

    def __init__(self, n_neighbors: int) -> None:
        self.n_neighbors = n_neighbors

    def fit(self, features: Matrix, labels: None = None) -> Self:
        self.size_ = len(features)
        # Floods repeat one row endlessly, which would make one cell as slow as a full search.
        self.rows_ = _first_copies(features, self.n_neighbors)
        indexed = _searchable(features[self.rows_])
        count, width = indexed.shape
        cells = 1 if count <= EXACT_UP_TO else int(2 * count**0.5)
        self.index_ = faiss.IndexIVFFlat(faiss.IndexFlatL2(width), width, cells)
        self.index_.cp.niter = 5
        self.index_.cp.min_points_per_centroid = 1
        self.index_.cp.max_points_per_centroid = 40
        self.index_.train(indexed)
        self.index_.add(indexed)
        return self

    def search(self, features: Matrix) -> tuple[Matrix, Indexes]:
        """The distances to each row's nearest fitted rows, and those rows' positions."""
        first, which = distinct_rows(features)
        queries = _searchable(features[first])
        wanted = min(self.n_neighbors, len(self.rows_))
        self.index_.nprobe = PROBED_CELLS
        squares, found = self.index_.search(queries, wanted)
        short = found[:, -1] < 0
        if short.any():
            self.index_.nprobe = self.index_.nlist
            squares[short], found[short] = self.index_.search(queries[short], wanted)
        return np.sqrt(squares)[which], self.rows_[found][which]

    def kneighbors(
        self, features: Matrix, return_distance: bool = True
    ) -> Indexes | tuple[Matrix, Indexes]:
        distances, found = self.search(features)
        return (distances, found) if return_distance else found

    def kneighbors_graph(self, features: Matrix) -> csr_matrix:
        distances, found = self.search(features)
        starts = np.arange(0, found.size + 1, found.shape[1])
        return csr_matrix((distances.ravel(), found.ravel(), starts), (len(found), self.size_))


def _first_copies(features: Matrix, copies: int) -> Indexes:
    """The positions of the first `copies` of each distinct row."""
    _, which = distinct_rows(features)
    order = np.argsort(which, kind="stable")
    grouped = which[order]
    rank = np.arange(len(order)) - np.searchsorted(grouped, grouped)
    return np.sort(order[rank < copies])


def _searchable(features: Matrix) -> Matrix:
    if np.isnan(features).any():
        raise RecipeError("blank cells reach a neighbour search: put the `impute` step before it")
    return np.ascontiguousarray(features.clip(-_LARGEST, _LARGEST), np.float32)
