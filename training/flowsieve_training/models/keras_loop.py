"""The one training loop of every Keras network: checkpoints, early stopping, the time budget.

Keras's own `fit` can only resume at the start of an epoch, and an epoch can take hours.
"""

import json
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from flowsieve.arrays import Indexes, Matrix
from flowsieve_training.core.model import History
from flowsieve_training.core.task import Part, Task
from flowsieve_training.models import schedules
from flowsieve_training.models.keras_runtime import device_name, predict

CHECKPOINT_SECONDS = 30.0
# Several batches a call save Python's overhead. The clock is read between calls.
_SECONDS_PER_CALL = 0.25


@dataclass(frozen=True)
class Examples:
    features: Matrix
    targets: Matrix | Indexes
    weights: Matrix | None
    batches: Callable[[int], Indexes]
    """Gives an epoch's row numbers, a line for each batch. An epoch's are always the same."""


def shuffled_batches(rows: int, batch_size: int, seed: int) -> Callable[[int], Indexes]:
    """Fill the last batch with the first rows, so that every batch has one shape."""
    shape = math.ceil(rows / batch_size), min(batch_size, rows)
    return lambda epoch: np.resize(np.random.default_rng([seed, epoch]).permutation(rows), shape)


@dataclass
class _Position:
    epoch: int = 0
    batch: int = 0
    loss_sum: float = 0
    """Over this epoch's batches so far."""
    curves: dict[str, list[float]] = field(default_factory=dict)
    budget_limited: bool = False


@dataclass
class Trainer:
    network: keras.Model
    optimizer: keras.optimizers.Optimizer
    loss: keras.losses.Loss
    epochs: int
    keep_best: bool = False
    """End with the weights of the best epoch. The network must give class probabilities."""
    patience: int = 0
    """Stop after this many epochs without a gain. 0 never stops early."""
    learning_rate: Callable[[schedules.Curves], float] | None = None
    xla: bool = False

    _at: _Position = field(default_factory=_Position, init=False)
    _best: list[Matrix] = field(default_factory=list, init=False)

    def fit(self, task: Task, examples: Examples, validation: Part | None, name: str) -> History:
        """Train `name`, such as "the binary stage", from its checkpoint if the task has one."""
        self.optimizer.build(self.network.trainable_variables)
        started = task.clock()
        save = self._resume(task, examples, name)
        at, saved = self._at, time.monotonic()
        activity = f"Training {name} on {device_name()}"
        if at.epoch or at.batch:
            activity += ", from its checkpoint"
        train, per_call = self.compiled(examples), 1
        while not self._finished():
            batches = examples.batches(at.epoch)
            if self.learning_rate:
                self.optimizer.learning_rate = self.learning_rate(at.curves)
            while at.batch < len(batches) and not at.budget_limited:
                called = time.monotonic()
                if called - saved >= CHECKPOINT_SECONDS:
                    save(task.clock() - started)
                    saved = called = time.monotonic()
                losses = train(batches[at.batch : at.batch + per_call]).numpy()
                at.loss_sum = sum(losses.tolist(), at.loss_sum)
                at.batch += len(losses)
                quick = time.monotonic() - called < _SECONDS_PER_CALL
                per_call = min(2 * per_call, len(batches)) if quick else max(per_call // 2, 1)
                done, now = (at.epoch + at.batch / len(batches)) / self.epochs, task.clock()
                at.budget_limited = done < 1 and now > task.deadline
                spent = (now - started) / max(task.deadline - started, 1e-9)
                task.progress(activity, min(max(done, spent), 1))
            self._end_epoch(validation)
        save(task.clock() - started)
        if self._best:
            self.network.set_weights(self._best)
        task.progress(activity, 1)
        return History(at.curves, at.budget_limited)

    def compiled(self, examples: Examples) -> Callable[[Indexes], Any]:
        """Give a function that trains on some batches of row numbers, and returns their losses."""
        network, variables = self.network, self.network.trainable_variables
        weights = np.ones(len(examples.features)) if examples.weights is None else examples.weights
        arrays = (examples.features, examples.targets, weights)
        columns = [tf.constant(np.asarray(each, np.float32)) for each in arrays]

        def update(features: Any, targets: Any, weights: Any) -> Any:
            with tf.GradientTape() as tape:
                loss = self.loss(targets, network(features, training=True), weights)
                loss += sum(network.losses)
            self.optimizer.apply(tape.gradient(loss, variables), variables)
            return loss

        one_batch = tf.function(update, jit_compile=self.xla, autograph=False)

        def train(batches: Any, columns: list[Any]) -> Any:
            return tf.map_fn(
                lambda rows: one_batch(*(tf.gather(column, rows) for column in columns)),
                batches,
                fn_output_signature=tf.float32,
                parallel_iterations=1,
            )

        batch_size = examples.batches(0).shape[1]
        several = tf.function(train, autograph=False).get_concrete_function(
            tf.TensorSpec((None, batch_size), tf.int64), columns
        )
        return lambda batches: several(tf.constant(batches, tf.int64), columns)

    def _finished(self) -> bool:
        at = self._at
        converged = 0 < self.patience <= schedules.epochs_without_gain(at.curves)
        return at.epoch == self.epochs or at.budget_limited or converged

    def _end_epoch(self, validation: Part | None) -> None:
        at = self._at
        figures = {"loss": at.loss_sum / at.batch}
        if validation:
            outputs = predict(self.network, validation.features)
            figures["val_loss"] = float(self.loss(validation.labels.astype(np.float32), outputs))
            if self.keep_best:
                answers = outputs.argmax(axis=1) if outputs.shape[1] > 1 else outputs[:, 0] > 0.5
                figures["val_accuracy"] = float(np.mean(answers == validation.labels))
        for name, value in figures.items():
            at.curves.setdefault(name, []).append(value)
        if self.keep_best and schedules.best_epoch(at.curves) == at.epoch:
            self._best = self.network.get_weights()
        at.epoch, at.batch, at.loss_sum = at.epoch + 1, 0, 0

    def _resume(self, task: Task, examples: Examples, name: str) -> Callable[[float], None]:
        """Load the checkpoint if there is one. Give a function that saves it, with its seconds."""
        if (checkpoints := task.checkpoints) is None:
            return lambda _seconds: None
        # The network's variables include the state of its dropout.
        variables = [*self.network.variables, *self.optimizer.variables]
        layers = [tuple(variable.shape) for variable in variables]
        path = checkpoints.path(
            f"{name} {task.stage} {layers}", examples.features, examples.targets
        )
        if stored := checkpoints.load(path):
            self._at = _Position(**json.loads(str(stored["position"])))
            for number, variable in enumerate(variables):
                variable.assign(stored[f"variable{number}"])
            count = sum(key.startswith("best") for key in stored)
            self._best = [stored[f"best{number}"] for number in range(count)]

        def save(seconds: float) -> None:
            arrays = {"position": np.array(json.dumps(asdict(self._at)))}
            arrays |= {f"variable{number}": each.numpy() for number, each in enumerate(variables)}
            arrays |= {f"best{number}": each for number, each in enumerate(self._best)}
            checkpoints.save(path, arrays, seconds)

        return save
