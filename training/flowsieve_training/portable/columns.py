"""Where each counter is in a matrix of the portable view."""

import numpy as np

from flowsieve.arrays import Indexes
from flowsieve.flows.portable import INPUTS
from flowsieve_training.core.registry import RecipeError
from flowsieve_training.core.task import Part, Task

PROTOCOL, DURATION, PACKETS_OUT, PACKETS_BACK, BYTES_OUT, BYTES_BACK = range(len(INPUTS))
PACKETS = [PACKETS_OUT, PACKETS_BACK]
BYTES = [BYTES_OUT, BYTES_BACK]


def sources_of(part: Part) -> Indexes:
    return np.zeros(len(part), np.intp) if part.sources is None else part.sources


def require_counters(task: Task) -> None:
    if task.columns != INPUTS:
        raise RecipeError(
            "the portable steps take the `connections` data set's columns, before any column step"
        )
