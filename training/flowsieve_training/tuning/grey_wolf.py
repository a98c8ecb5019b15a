"""Adaptive grey wolf optimisation over the unit cube."""

from collections.abc import Callable

import numpy as np

from flowsieve.arrays import Floats

LEADERS = 3


def optimise(
    fitness: Callable[[Floats], float], dimensions: int, wolves: int, rounds: int, seed: int
) -> Floats:
    """The fittest position found in `wolves * (rounds + 1)` trials.

    Each wolf moves to the mean of three points, one near each of the best three positions so far.
    The reach of those moves shrinks every round, which turns exploring into closing in.
    """
    random = np.random.default_rng(seed)
    pack = random.random((wolves, dimensions))
    leaders, merits = np.empty((0, dimensions)), np.empty(0)
    for finished in range(rounds + 1):
        tried = np.vstack([leaders, pack])
        scores = np.concatenate([merits, [fitness(wolf) for wolf in pack]])
        best = np.argsort(-scores, kind="stable")[:LEADERS]
        leaders, merits = tried[best], scores[best]
        reach = 2 * (1 - finished / max(rounds, 1))
        shape = (len(leaders), wolves, dimensions)
        stride, pull = random.uniform(-reach, reach, shape), random.uniform(0, 2, shape)
        prey = leaders[:, np.newaxis]
        pack = np.clip((prey - stride * np.abs(pull * prey - pack)).mean(axis=0), 0, 1)
    fittest: Floats = leaders[0]
    return fittest
