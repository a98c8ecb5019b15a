"""The threshold for a false-positive rate, with room for the luck of the sample."""

import math

import numpy as np
from scipy import stats

from flowsieve.arrays import Matrix

DEFAULT_RATE = 0.001

_CONFIDENCE = 0.9


def flows_needed(rate: float) -> int:
    """With fewer, even a sample without one false alarm would not show that the rate is met."""
    return math.ceil(-math.log(1 - _CONFIDENCE) / rate)


def threshold_for(rate: float, benign_scores: Matrix, lowest: float) -> float:
    """Give the lowest threshold from `lowest` up that meets the rate. Above 1, there is none."""
    allowed = max(int(stats.poisson.ppf(1 - _CONFIDENCE, rate * len(benign_scores))) - 1, 0)
    if allowed >= len(benign_scores):
        return lowest
    first_refused = float(-np.partition(-benign_scores, allowed)[allowed])
    # Clear of that score by more than two devices would disagree on it.
    margin = max(1e-3 * min(first_refused, 1 - first_refused), 2e-7)
    return max(float(np.float32(first_refused + margin)), lowest)
