"""The default network, trained on the rows as they are drawn and nothing more."""

import numpy as np

from flowsieve_training.core.task import Task
from flowsieve_training.datasets.sampling import at_most_per_class
from flowsieve_training.models.default.distillation import DistillationSet
from flowsieve_training.models.default.network import RampNetwork
from flowsieve_training.models.default.teacher import Cut, Teacher

_TEACHER_ROWS_PER_CLASS = 50_000


class PlainRampNetwork(RampNetwork):
    """Where labels contradict each other, stress on the doubtful rows would teach the noise."""

    def distillation_set(
        self, task: Task, random: np.random.Generator
    ) -> tuple[DistillationSet, list[Cut]]:
        part = task.train
        sample = part.take(at_most_per_class(part.labels, _TEACHER_ROWS_PER_CLASS, random))
        cuts = list(Teacher.fit(task, sample, rounds=30).cuts())[: self.cuts]
        return DistillationSet.synthetic(part.features, part.labels, share=1, weight=1), cuts
