"""The default network, taught the rows as they are drawn and nothing more."""

import numpy as np

from flowsieve_training.core.task import Task
from flowsieve_training.models.default.distillation import Lesson
from flowsieve_training.models.default.network import StepNetwork
from flowsieve_training.models.default.teacher import Cut, Scout, at_most_per_class

_SCOUTED_PER_CLASS = 50_000


class PlainStepNetwork(StepNetwork):
    """Where labels contradict each other, stress on the doubtful rows would teach the noise."""

    def lesson(self, task: Task, random: np.random.Generator) -> tuple[Lesson, list[Cut]]:
        part = task.train
        sample = part.take(at_most_per_class(part.labels, _SCOUTED_PER_CLASS, random))
        cuts = list(Scout.fit(task, sample, rounds=30).cuts())[: self.steps]
        return Lesson.invented(part.features, part.labels, share=1, weight=1), cuts
