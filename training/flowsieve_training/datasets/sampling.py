"""Distinct rows, and samples by class."""

import numpy as np

from flowsieve.arrays import Indexes, Matrix
from flowsieve_training.datasets.split import row_hashes

_FEWEST = 50


def distinct_rows(features: Matrix) -> tuple[Indexes, Indexes]:
    """Where each distinct row first stands, and for every row which of those it equals."""
    _, first, which = np.unique(row_hashes(features), return_index=True, return_inverse=True)
    return first, which


def sample_rows(labels: Indexes, limit: int, seed: int) -> Indexes:
    """Choose about `limit` rows in the classes' own shares, but leave small classes whole."""
    random = np.random.default_rng(seed)
    share = limit / max(len(labels), 1)
    chosen = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        rows = random.permutation(np.flatnonzero(labels == label))
        chosen[rows[: max(round(len(rows) * share), _FEWEST)]] = True
    return np.flatnonzero(chosen)


def at_most_per_class(labels: Indexes, most: int, random: np.random.Generator) -> Indexes:
    """Draw row numbers, keeping the whole of every small class."""
    shuffled = random.permutation(len(labels))
    by_class = [shuffled[labels[shuffled] == label][:most] for label in np.unique(labels)]
    return np.sort(np.concatenate(by_class))
