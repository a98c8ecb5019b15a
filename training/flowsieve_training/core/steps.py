"""The three kinds of step that come before a model."""

from abc import abstractmethod
from dataclasses import dataclass, field

import onnx

from flowsieve.arrays import Indexes
from flowsieve.schema import Input
from flowsieve_training.core.model import History
from flowsieve_training.core.registry import Settings
from flowsieve_training.core.task import Part, Task


class Step(Settings):
    enabled: bool = True


class InputStep(Step):
    """Chooses the fields that the bundle asks for. It comes before any column step."""

    @abstractmethod
    def choose(self, task: Task) -> Indexes:
        """Return the positions in `task.columns` to keep."""


class RowStep(Step):
    """Drops, adds or weighs training rows. It leaves nothing in the bundle."""

    @abstractmethod
    def resample(self, task: Task) -> Part:
        """Return what replaces `task.train`."""


@dataclass(frozen=True)
class Transform:
    """A fitted column step. Training runs this same graph, so it sees what serving will."""

    graph: onnx.ModelProto
    columns: tuple[Input, ...]
    history: History = field(default_factory=History)


class ColumnStep(Step):
    """Scales, encodes, selects or projects columns."""

    @abstractmethod
    def fit(self, task: Task) -> Transform: ...
