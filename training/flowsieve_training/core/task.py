"""What a step or a model is given to fit on."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from flowsieve.arrays import Indexes, Mask, Matrix
from flowsieve.schema import Input
from flowsieve_training.core.checkpoints import Checkpoints

StageName = Literal["shared", "binary", "multiclass"]
Progress = Callable[[str, float], None]
"""Takes what is being done, and the share of it that is done."""


def quiet(_activity: str, _done: float) -> None:
    """Show no progress."""


@dataclass(frozen=True)
class Part:
    """Labelled rows. A step that adds synthetic rows leaves out the columns it cannot fill."""

    features: Matrix
    labels: Indexes
    weights: Matrix | None = None
    sources: Indexes | None = None
    """Which data set or capture each row is from."""
    kinds: Indexes | None = None
    """In the binary stage, the labels as they were before all attacks became one."""

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Indexes | Mask) -> Self:
        return type(self)(
            self.features[rows],
            self.labels[rows],
            None if self.weights is None else self.weights[rows],
            None if self.sources is None else self.sources[rows],
            None if self.kinds is None else self.kinds[rows],
        )


@dataclass(frozen=True)
class Task:
    """Test rows are not here, so nothing can be fitted to them."""

    stage: StageName
    train: Part
    validation: Part
    """Never resampled. It may lack rare classes, and with tiny data it may be empty."""
    columns: tuple[Input, ...]
    classes: tuple[str, ...]
    """What the labels index. Except in the multiclass stage, the first is benign."""
    seed: int = 0
    deadline: float = math.inf
    """The reading of `clock` at which the time budget ends."""
    progress: Progress = quiet
    clock: Callable[[], float] = time.monotonic
    benign: Matrix | None = None
    """In the multiclass stage, a sample of the benign training rows."""
    checkpoints: Checkpoints | None = None

    def class_counts(self) -> dict[str, int]:
        counts = np.bincount(self.train.labels, minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))
