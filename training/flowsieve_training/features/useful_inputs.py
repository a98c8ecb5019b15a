"""Fewer inputs: parsing a field costs the service more than the whole network does."""

from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np
from pydantic import Field

from flowsieve.arrays import Indexes
from flowsieve_training.core.registry import RecipeError
from flowsieve_training.core.steps import InputStep
from flowsieve_training.core.task import Part, Task
from flowsieve_training.datasets.sampling import at_most_per_class
from flowsieve_training.models.default.teacher import Teacher


class UsefulInputs(InputStep):
    """Keeps the fields that small boosters, one for each stage, gain most from."""

    keep: int = Field(36, ge=1)
    always: tuple[str, ...] = ()
    never: tuple[str, ...] = ()
    """These two take shell patterns, and may name fields that the data lacks."""

    def choose(self, task: Task) -> Indexes:
        names = [given.name for given in task.columns]
        allowed = np.flatnonzero([not _matches(name, self.never) for name in names])
        if not len(allowed):
            raise RecipeError("useful-inputs: never matches every field")
        if len(allowed) <= self.keep:
            return allowed
        random = np.random.default_rng(task.seed)

        def sample(rows_per_class: int) -> Part:
            part = task.train.take(at_most_per_class(task.train.labels, rows_per_class, random))
            return replace(part, features=part.features[:, allowed])

        flows, kinds = sample(40_000), sample(500)
        flows = replace(flows, labels=np.minimum(flows.labels, 1))
        importance = Teacher.fit(task, flows, rounds=40).feature_importances(len(allowed))
        importance += Teacher.fit(task, kinds, rounds=8).feature_importances(len(allowed)) / 2
        importance[[_matches(names[column], self.always) for column in allowed]] = np.inf
        return np.sort(allowed[np.argsort(-importance, kind="stable")[: self.keep]])


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
