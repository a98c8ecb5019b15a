"""From a split to what the shared steps, and then each stage, are fitted on."""

from dataclasses import replace

import numpy as np

from flowsieve.schema import Input
from flowsieve_training.core.registry import TrainingDataError
from flowsieve_training.core.task import Part, Task
from flowsieve_training.datasets.labelled import BENIGN, LabelledFlows
from flowsieve_training.datasets.split import Split

_BENIGN_SAMPLE = 40_000


def shared_task(split: Split, seed: int) -> Task:
    inputs = tuple(_as_trained(split.train, column) for column in range(len(split.train.inputs)))

    def part(rows: LabelledFlows) -> Part:
        features = rows.features if inputs == rows.inputs else rows.features_for(inputs)
        return Part(features, rows.labels, sources=rows.sources)

    train, validation = part(split.train), part(split.validation)
    task = Task("shared", train, validation, inputs, split.train.label_names, seed)
    require_both_kinds(task.train)
    return task


def _as_trained(rows: LabelledFlows, column: int) -> Input:
    """Forget the words of a text field that only other parts have."""
    given = rows.inputs[column]
    if given.vocabulary is None:
        return given
    codes = np.unique(rows.features[:, column])
    words = tuple(given.vocabulary[int(code)] for code in codes[codes >= 0])
    return given.model_copy(update={"vocabulary": words})


def require_both_kinds(train: Part) -> None:
    attacks = int(np.count_nonzero(train.labels))
    if attacks in (0, len(train)):
        raise TrainingDataError(
            "training needs both benign flows and attacks, but the training part has "
            f"{len(train) - attacks:,} benign flows and {attacks:,} attacks"
        )


def binary_task(task: Task) -> Task:
    train, validation = (
        replace(part, labels=np.minimum(part.labels, 1), kinds=part.labels)
        for part in (task.train, task.validation)
    )
    classes = (BENIGN, "attack")
    return replace(task, stage="binary", train=train, validation=validation, classes=classes)


def multiclass_task(task: Task) -> Task:
    rows = np.random.default_rng(task.seed).permutation(np.flatnonzero(task.train.labels == 0))
    benign = task.train.features[rows[:_BENIGN_SAMPLE]]
    return replace(trained_classes(task, lowest=1), stage="multiclass", benign=benign)


def trained_classes(task: Task, lowest: int = 0) -> Task:
    """Keep the classes, from `lowest` up, that have training rows."""
    kept = np.unique(task.train.labels[task.train.labels >= lowest])
    if len(kept) == len(task.classes):
        return task

    def renumbered(part: Part) -> Part:
        part = part.take(np.isin(part.labels, kept))
        return replace(part, labels=np.searchsorted(kept, part.labels))

    return replace(
        task,
        train=renumbered(task.train),
        validation=renumbered(task.validation),
        classes=tuple(task.classes[label] for label in kept),
    )
