"""Goes on training a default network from the weights in its graph."""

from collections.abc import Sequence
from dataclasses import dataclass

import keras
import numpy as np
from scipy.special import softmax

from flowsieve.arrays import Indexes, Matrix
from flowsieve_training.core.graphs import run_graph
from flowsieve_training.core.task import StageName
from flowsieve_training.models.default.layers import Weights, build_network
from flowsieve_training.models.keras_runtime import predict, start_seeded

_BATCH = 256
_BATCHES_PER_CALL = 50
_ROUNDS = 4
_LEARNING_RATE = 2e-3
# A first layer that moves any faster forgets attacks that are not being shown.
_WHOLE_DETECTOR_RATE = 7e-4
# No row is drawn more than this many times as often as a well-learnt one of its group.
_MOST_EMPHASIS = 100


@dataclass(frozen=True)
class Group:
    """Scaled rows that make up `share` of every batch, however many they are."""

    features: Matrix
    targets: Matrix
    """What `FineTuner.answers` should become for them."""
    share: float
    classes: Indexes | None = None
    """If given, small classes are drawn more often than their size would have it."""


class FineTuner:
    """Each `fit` starts again from the same weights, without Keras tracing the network again."""

    def __init__(
        self, weights: Weights, stage: StageName, rows: int, seed: int, *, whole: bool
    ) -> None:
        """`rows` is about how many one fit should draw. `whole` trains the first layer too."""
        start_seeded(seed)
        self._stage = stage
        self._random = np.random.default_rng(seed)
        calls = max(round(rows / (_ROUNDS * _BATCHES_PER_CALL * _BATCH)), 1)
        self._rows_per_round = calls * _BATCHES_PER_CALL * _BATCH
        self._network = build_network(weights)
        self._network.layers[0].trainable = whole
        rate = keras.optimizers.schedules.CosineDecay(
            0.0,
            (_ROUNDS * calls - 0.5) * _BATCHES_PER_CALL,
            warmup_target=_WHOLE_DETECTOR_RATE if whole and stage == "binary" else _LEARNING_RATE,
            warmup_steps=_BATCHES_PER_CALL // 2,
        )
        losses = keras.losses
        loss = losses.BinaryCrossentropy if stage == "binary" else losses.CategoricalCrossentropy
        optimizer = keras.optimizers.Adam(rate, beta_2=0.99)
        optimizer.build(self._network.trainable_variables)
        self._network.compile(
            optimizer,
            loss(from_logits=True),
            steps_per_execution=_BATCHES_PER_CALL,
            jit_compile=False,
        )
        variables = (*self._network.trainable_variables, *optimizer.variables)
        self._start = [(variable, variable.numpy()) for variable in variables]

    def answers(self, features: Matrix) -> Matrix:
        """Give the network's present probabilities: for stage 2, with "none of these" last."""
        if self._stage == "binary":  # a log is long, and onnxruntime far quicker than Keras
            return run_graph(Weights.from_network(self._network).graph("binary"), features)
        shares: Matrix = softmax(predict(self._network, features), axis=1)
        return shares

    def fit(self, groups: Sequence[Group]) -> Weights:
        """Train in rounds. Each draws most often the rows that the last one got wrong."""
        for variable, value in self._start:
            variable.assign(value)
        groups = [group for group in groups if len(group.features)]
        rows_per_share = self._rows_per_round / sum(group.share for group in groups)
        for _ in range(_ROUNDS):
            features, targets = [], []
            for group in groups:
                count = int(group.share * rows_per_share) + 1
                drawn = self._draw(group, self.answers(group.features), count)
                features.append(group.features[drawn])
                targets.append(group.targets[drawn])
            order = self._random.permutation(sum(map(len, features)))[: self._rows_per_round]
            self._network.fit(
                np.concatenate(features)[order],
                np.concatenate(targets)[order],
                batch_size=_BATCH,
                shuffle=False,
                verbose=0,
            )
        return Weights.from_network(self._network)

    def _draw(self, group: Group, answers: Matrix, count: int) -> Indexes:
        error = np.abs(answers - group.targets).max(axis=1).astype(np.float64) + 1e-3
        frequencies = np.minimum(1 + error / error.mean(), _MOST_EMPHASIS)
        if group.classes is not None:
            _, classes, sizes = np.unique(group.classes, return_inverse=True, return_counts=True)
            frequencies /= np.sqrt(sizes[classes])
        return self._random.choice(len(frequencies), count, p=frequencies / frequencies.sum())
