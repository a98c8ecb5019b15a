"""The threshold for a false-positive rate, with room for the luck of the sample."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import stats

from flowsieve.arrays import Matrix
from flowsieve_training.adaptation.recall import KnownAttacks

DEFAULT_RATE = 0.001
SMALL_COST = 0.005
"""The recall that may be given up for a threshold that rests on little."""

# Besides meeting the rate on the sample, a threshold must show with this confidence
# that the true rate is within this multiple of it.
_CONFIDENCE = 0.9
_TOLERATED = 1.5


def flows_needed(rate: float) -> int:
    """With fewer, even a sample without one false alarm would not show that the rate is met."""
    return math.ceil(-math.log(1 - _CONFIDENCE) / rate)


def choose_threshold(
    rate: float, samples: Sequence[Matrix], present: float, known: KnownAttacks, *, may_fall: bool
) -> float:
    """Meet the rate on each sample of benign scores. A threshold above 1 means that none does."""
    supported = min(map(len, samples)) >= flows_needed(rate)
    lowest = 0 if may_fall and supported else present
    wanted = max(threshold_for(rate, scores, lowest) for scores in samples)
    if supported:
        return wanted
    # Here the one highest score decides, which is poor ground for giving up much recall.
    return max(min(wanted, known.highest_threshold(SMALL_COST)), present)


def threshold_for(rate: float, benign_scores: Matrix, lowest: float) -> float:
    """Give the lowest threshold from `lowest` up that meets the rate."""
    expected = rate * len(benign_scores)
    despite_luck = stats.poisson.ppf(1 - _CONFIDENCE, _TOLERATED * expected) - 1
    allowed = max(int(min(expected, despite_luck)), 0)
    if allowed >= len(benign_scores):
        return lowest
    first_refused = float(-np.partition(-benign_scores, allowed)[allowed])
    # Clear of that score by more than two devices would disagree on it.
    margin = max(1e-3 * min(first_refused, 1 - first_refused), 2e-7)
    return max(float(np.float32(first_refused + margin)), lowest)
