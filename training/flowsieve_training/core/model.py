"""What every model does: fit one stage, and give its graph."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import onnx

from flowsieve.arrays import Matrix
from flowsieve_training.core.registry import Settings
from flowsieve_training.core.task import Task


@dataclass(frozen=True)
class History:
    curves: Mapping[str, list[float]] = field(default_factory=dict)
    """One value per epoch, under Keras's names: `loss`, `val_loss`, `accuracy`."""
    budget_limited: bool = False


@dataclass(frozen=True)
class Fitted:
    predict: Callable[[Matrix], Matrix]
    """The trained model's own class probabilities, which export compares the graph with."""
    graph: onnx.ModelProto
    """Gives a column per class. In the binary stage the attack column alone is enough."""
    parameters: int
    history: History = field(default_factory=History)
    threshold: float | None = None
    """The stage's threshold, if the model chose one: on the score, or on the confidence."""
    has_ties: bool = False
    """The graph may settle an exact tie, as between two neighbours, in another way."""


class Model(Settings):
    @abstractmethod
    def fit(self, task: Task) -> Fitted:
        """Fit a task that has at least two classes, each with training rows."""
