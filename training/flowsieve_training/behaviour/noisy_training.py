"""What surrounds the behaviour network in training only: noise, and an ensemble to learn from."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

# Rows this mixed have no true label. They show what the teachers make of unfamiliar traffic.
_UNLABELLED_SWAP_SHARE = 0.12


class SwapNoise(keras.layers.Layer):  # type: ignore[misc]
    """In training, some inputs come from another row, so that no one of them decides alone."""

    def __init__(self, share: float, seed: int) -> None:
        super().__init__()
        self._share, self._seeds = share, keras.random.SeedGenerator(seed)

    def call(self, rows: Any, training: bool = False) -> Any:
        if not (training and self._share):
            return rows
        swapped = keras.random.uniform(ops.shape(rows), seed=self._seeds) < self._share
        return ops.where(swapped, ops.roll(rows, 1, axis=0), rows)


class OnlineDistillation(keras.Model):  # type: ignore[misc]
    """Teachers learn the labels, and at the same time a student learns their mean log odds.

    One network's mistakes on real traffic depend on its seed, and an ensemble's much less.
    In training it gives each teacher's log odds, and otherwise the student's.
    """

    def __init__(
        self, student: keras.Model, teachers: Sequence[keras.Model], noise: keras.Model, seed: int
    ) -> None:
        super().__init__()
        self.student, self.teachers, self.noise = student, list(teachers), noise
        self.mix = SwapNoise(_UNLABELLED_SWAP_SHARE, seed + 1)
        self.built = True

    def call(self, rows: Any, training: bool = False) -> Any:
        if not training:
            return self.student(rows)
        noisy, mixed = self.noise(rows, training=True), self.mix(rows[::2], training=True)
        of_noisy, of_mixed = (
            ops.concatenate([teacher(each) for teacher in self.teachers], axis=1)
            for each in (noisy, mixed)
        )
        log_odds = ops.concatenate([of_noisy, of_mixed])
        targets = ops.stop_gradient(ops.sigmoid(ops.mean(log_odds, axis=1, keepdims=True)))
        answers = self.student(ops.concatenate([noisy, mixed]))
        self.add_loss(ops.mean(ops.binary_crossentropy(targets, answers, from_logits=True)))
        return of_noisy
