"""What a network's curves so far decide: its best epoch, its learning rate, and when to stop.

They keep no state of their own, so a resumed run decides as an unbroken one does.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

Curves = Mapping[str, Sequence[float]]

_SMALLEST_GAIN = 1e-4
_PLATEAU_EPOCHS = 2
_LOWEST_RATE = 1e-5


def best_epoch(curves: Curves) -> int:
    """Go by validation accuracy, or without validation rows by the training loss."""
    if "val_accuracy" in curves:
        return int(np.argmax(curves["val_accuracy"]))
    return int(np.argmin(curves["loss"]))


def epochs_without_gain(curves: Curves) -> int:
    """Count the epochs since either the accuracy or the loss was at its best."""
    losses = _losses(curves)
    return len(losses) - 1 - max(best_epoch(curves), int(np.argmin(losses))) if losses else 0


def plateau_rate(initial: float, curves: Curves) -> float:
    """Halve the rate each time the loss has not fallen for two epochs."""
    rate, lowest, waited = initial, math.inf, 0
    for loss in _losses(curves):
        if loss < lowest - _SMALLEST_GAIN:
            lowest, waited = loss, 0
        elif (waited := waited + 1) == _PLATEAU_EPOCHS:
            rate, waited = max(rate / 2, min(rate, _LOWEST_RATE)), 0
    return rate


def cosine_rate(initial: float, epochs: int, curves: Curves) -> float:
    """Lower the rate along half a cosine, which reaches zero after the last epoch."""
    return initial * (1 + math.cos(math.pi * len(_losses(curves)) / epochs)) / 2


def _losses(curves: Curves) -> Sequence[float]:
    return curves.get("val_loss", curves.get("loss", ()))
