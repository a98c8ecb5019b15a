"""Hands small arrays to a step or a model, as the pipeline would."""

import numpy as np

from flowsieve.schema import Input
from flowsieve_training.core.graphs import run_graph
from flowsieve_training.core.registry import Choice
from flowsieve_training.core.task import Part, Task
from flowsieve_training.plugins import STEPS


def task_of(features, labels=None, columns=None, stage="multiclass", validation=None, **fields):
    features = np.asarray(features, np.float32)
    labels = np.zeros(len(features), np.intp) if labels is None else np.asarray(labels, np.intp)
    train = Part(features, labels)
    return Task(
        stage,
        train,
        validation or train.take(np.zeros(0, np.intp)),
        tuple(columns or (Input(name=f"x{number}") for number in range(features.shape[1]))),
        tuple(f"class {label}" for label in range(labels.max() + 1)),
        **fields,
    )


def step(name, **settings):
    return STEPS.build(Choice(name=name, **settings))


def applied(transform, rows):
    return run_graph(transform.graph, np.asarray(rows, np.float32))


def blobs(*sizes_and_centres, spread=1.0, seed=0):
    """Rows around each centre, labelled by its position."""
    random = np.random.default_rng(seed)
    rows = [
        random.normal(centre, spread, (size, len(centre))) for size, centre in sizes_and_centres
    ]
    labels = np.repeat(np.arange(len(rows)), [len(each) for each in rows])
    return np.concatenate(rows).astype(np.float32), labels
