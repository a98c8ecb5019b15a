"""What the papers' networks share: Adam, a rate schedule, and a sigmoid or softmax output."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar, Literal

import keras
from keras import KerasTensor, layers
from pydantic import Field, PositiveInt

from flowsieve_training.core.model import Fitted, Model
from flowsieve_training.core.task import Task
from flowsieve_training.datasets.sampling import distinct_rows
from flowsieve_training.models.keras_loop import fit_network, fitted_network, start_seeded


class Network(Model):
    batches_per_call: ClassVar[int] = 1
    """More saves a small network Python's overhead, but the clock is read less often."""

    epochs: PositiveInt = 50
    batch_size: PositiveInt = 128
    learning_rate: float = Field(0.001, gt=0)
    schedule: Literal["constant", "plateau", "exponential"] = "constant"
    dropout: float = Field(0, ge=0, lt=1)

    @abstractmethod
    def body(self, rows: KerasTensor) -> KerasTensor:
        """Build every layer but the output."""

    def build(self, width: int, outputs: int) -> keras.Model:
        rows = keras.Input((width,))
        activation = "sigmoid" if outputs == 1 else "softmax"
        return keras.Model(rows, layers.Dense(outputs, activation)(self.body(rows)))

    def fit(self, task: Task) -> Fitted:
        start_seeded(task.seed)
        # A few rows that a flood repeats would otherwise decide the schedule and the best epoch.
        task = replace(
            task, validation=task.validation.take(distinct_rows(task.validation.features)[0])
        )
        binary = task.stage == "binary"
        network = self.build(len(task.columns), 1 if binary else len(task.classes))
        rate = self.learning_rate
        if self.schedule == "exponential":
            rate = keras.optimizers.schedules.ExponentialDecay(rate, 10_000, 0.9)
        network.compile(
            keras.optimizers.Adam(rate),
            "binary_crossentropy" if binary else "sparse_categorical_crossentropy",
            metrics=["accuracy"],
            steps_per_execution=self.batches_per_call,
        )
        network.optimizer.build(network.trainable_variables)  # or the update is traced twice
        part = "val_" if len(task.validation) else ""
        # It never stops early. It is here to go back to the best epoch's weights.
        keep_best = keras.callbacks.EarlyStopping(
            f"{part}accuracy", patience=self.epochs, restore_best_weights=True
        )
        callbacks = [keep_best]
        if self.schedule == "plateau":
            callbacks.append(keras.callbacks.ReduceLROnPlateau(f"{part}loss", 0.5, 2, min_lr=1e-5))
        history = fit_network(
            network, task, epochs=self.epochs, batch_size=self.batch_size, callbacks=callbacks
        )
        return fitted_network(network, task, history)

    def dropped(self, rows: KerasTensor) -> KerasTensor:
        return layers.Dropout(self.dropout)(rows)


def as_sequence(rows: KerasTensor) -> KerasTensor:
    """Read a flow's columns as a sequence, which is how the papers feed them."""
    return layers.Reshape((rows.shape[1], 1))(rows)


def batch_normalised(rows: KerasTensor) -> KerasTensor:
    # At Keras's 0.99, a short run ends with statistics that are still mostly their initial values.
    return layers.BatchNormalization(momentum=0.9)(rows)


def convolved(sequence: KerasTensor, filters: tuple[int, ...], pool: bool) -> KerasTensor:
    for count in filters:
        sequence = layers.Conv1D(count, 3, padding="same", activation="relu")(sequence)
        if pool:
            sequence = layers.MaxPooling1D(2, padding="same")(sequence)
    return sequence


def transformer_block(sequence: KerasTensor, units: int, heads: int, dropout: float) -> KerasTensor:
    """Self-attention and a feed-forward layer, each with a residual and normalisation."""
    if sequence.shape[-1] != units:
        sequence = layers.Dense(units)(sequence)
    attended = layers.MultiHeadAttention(heads, max(units // heads, 1))(sequence, sequence)
    sequence = layers.LayerNormalization()(sequence + layers.Dropout(dropout)(attended))
    fed = layers.Dense(units)(layers.Dense(units, "relu")(sequence))
    return layers.LayerNormalization()(sequence + layers.Dropout(dropout)(fed))
