"""Places the default network's fixed first layer at the splits of its teacher.

Devices round the scaler's logarithm differently, and a ramp multiplies that difference by its
slope. So a ramp is either gentle, or vertical and placed where no value lies.
"""

import math
from collections.abc import Sequence

import numpy as np

from flowsieve.arrays import Matrix
from flowsieve_training.models.default.layers import Layer
from flowsieve_training.models.default.teacher import Cut

# These are half-widths, in standard deviations of the input.
_WHOLE_COLUMN = 2.0
_WIDEST = 0.25
_NARROWEST = 2.0**-5
_VERTICAL = 2.0**-24

# A vertical ramp needs a gap of many times the scaler's rounding error, beside a repeated value
# such as a port or a window size. Between one-off measurements, new flows would land on it.
_SMALLEST_GAP = 2e-5
_FEWEST_REPEATS = 10
# Off centre, since the middle of two whole numbers is often a third.
_PLACE_IN_GAP = 0.45


def ramp_layer(features: Matrix, cuts: Sequence[Cut]) -> Layer:
    """Give each column one ramp over its whole range, and each cut a narrower one."""
    ramps = [(column, 0.0, _WHOLE_COLUMN) for column in range(features.shape[1])]
    for column in sorted({column for column, _ in cuts}):
        seen, repeats = np.unique(features[:, column], return_counts=True)
        values = sorted(value for other, value in cuts if other == column)
        for value in values:
            above = min(max(int(np.searchsorted(seen, np.float32(value))), 1), len(seen) - 1)
            low, high = float(seen[above - 1]), float(seen[above])
            # Reaching towards the next cut makes the network smooth where a tree would guess.
            to_next = min((abs(other - value) for other in values if other != value), default=1)
            half_width = max((high - low) / 2, min(to_next / 2, _WIDEST))
            repeated = max(repeats[above - 1], repeats[above]) >= _FEWEST_REPEATS
            if half_width < _NARROWEST and repeated and high - low >= _SMALLEST_GAP:
                ramps.append((column, low + _PLACE_IN_GAP * (high - low), _VERTICAL))
            else:
                ramps.append((column, (low + high) / 2, max(half_width, _NARROWEST)))
    kernel = np.zeros((features.shape[1], len(ramps)), np.float32)
    bias = np.zeros(len(ramps), np.float32)
    for unit, (column, middle, half_width) in enumerate(ramps):
        # A product with a power of two is exact, so every device gives the same ramp.
        slope = 2.0 ** math.ceil(-math.log2(half_width))
        kernel[column, unit], bias[unit] = slope, -slope * middle
    return kernel, bias
