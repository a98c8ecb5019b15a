"""The one training loop of every Keras network, and its conversion to ONNX."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import onnx
import tensorflow as tf

from flowsieve.arrays import Matrix
from flowsieve_training.core.graphs import OPSET
from flowsieve_training.core.model import Fitted, History
from flowsieve_training.core.task import Task

_ROWS_PER_PREDICTION = 1024


def start_seeded(seed: int) -> None:
    """Call before building a network, so that the same seed gives the same weights."""
    keras.backend.clear_session()
    keras.utils.set_random_seed(seed)
    tf.config.experimental.enable_op_determinism()


def fit_network(
    network: keras.Model,
    task: Task,
    *,
    epochs: int,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    activity: str | None = None,
    **arguments: Any,
) -> History:
    """Fit a compiled network within the time budget, showing progress.

    It learns the task's integer labels, unless `arguments` for `Model.fit` name another `x`.
    """
    if "x" not in arguments:
        train, validation = task.train, task.validation
        arguments |= {"x": train.features, "y": train.labels, "sample_weight": train.weights}
        if len(validation):
            arguments["validation_data"] = (validation.features, validation.labels)
            arguments["validation_batch_size"] = _ROWS_PER_PREDICTION
    clock = _Clock(task, activity or f"Training the {task.stage} stage")
    run = network.fit(epochs=epochs, callbacks=[clock, *callbacks], verbose=0, **arguments)
    curves = {name: [float(value) for value in values] for name, values in run.history.items()}
    return History(curves, clock.ran_out)


def fitted_network(network: keras.Model, task: Task, history: History) -> Fitted:
    """Wrap up a network that takes the task's columns and gives probabilities."""
    return Fitted(
        predict=lambda features: predict(network, features),
        graph=network_graph(network, len(task.columns)),
        parameters=network.count_params(),
        history=history,
    )


def predict(network: keras.Model, features: Matrix) -> Matrix:
    blocks = np.split(features, range(_ROWS_PER_PREDICTION, len(features), _ROWS_PER_PREDICTION))
    return np.concatenate([np.asarray(network(block, training=False)) for block in blocks])


def network_graph(network: keras.Model, width: int) -> onnx.ModelProto:
    import tf2onnx  # slow to import, and the default model writes its own graph

    signature = [tf.TensorSpec((None, width), tf.float32, name="input")]
    function = tf.function(lambda rows: network(rows, training=False), input_signature=signature)
    with tf.device("/cpu:0"):
        graph: onnx.ModelProto = tf2onnx.convert.from_function(function, signature, opset=OPSET)[0]
    return graph


class _Clock(keras.callbacks.Callback):  # type: ignore[misc]
    def __init__(self, task: Task, activity: str) -> None:
        super().__init__()
        self._task = task
        self._activity = activity
        self._epoch = 0
        self.ran_out = False

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        self._epoch = epoch

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        done = (self._epoch + (batch + 1) / self.params["steps"]) / self.params["epochs"]
        self._task.progress(self._activity, done)
        if done < 1 and self._task.clock() > self._task.deadline:
            self.ran_out = self.model.stop_training = True

    def on_train_end(self, logs: object = None) -> None:
        self._task.progress(self._activity, 1)
