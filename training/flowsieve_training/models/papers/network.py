"""What the papers' networks share: Adam, a rate schedule, and a sigmoid or softmax output."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Literal

import keras
from keras import KerasTensor, layers
from pydantic import Field, PositiveInt

from flowsieve_training.core.model import Fitted, Model
from flowsieve_training.core.task import Task
from flowsieve_training.datasets.sampling import distinct_rows
from flowsieve_training.models.keras_loop import Examples, Trainer, shuffled_batches
from flowsieve_training.models.keras_runtime import network_graph, predict, start_seeded
from flowsieve_training.models.schedules import Curves, cosine_rate, plateau_rate


class Network(Model):
    epochs: PositiveInt = 50
    batch_size: PositiveInt = 128
    learning_rate: float = Field(0.001, gt=0)
    schedule: Literal["constant", "plateau", "exponential", "cosine"] = "constant"
    dropout: float = Field(0, ge=0, lt=1)
    patience: int = Field(10, ge=0, description="Stop after so many epochs without a gain.")
    xla: bool = Field(False, description="Compile each update with XLA.")
    bfloat16: bool = Field(False, description="Compute in bfloat16. The weights stay float32.")

    @abstractmethod
    def body(self, rows: KerasTensor) -> KerasTensor:
        """Build every layer but the output."""

    def build(self, width: int, outputs: int, policy: str = "float32") -> keras.Model:
        rows = keras.Input((width,))
        keras.config.set_dtype_policy(policy)
        try:
            hidden = self.body(rows)
        finally:
            keras.config.set_dtype_policy("float32")
        activation = "sigmoid" if outputs == 1 else "softmax"
        return keras.Model(rows, layers.Dense(outputs, activation)(hidden))

    def trainer(self, width: int, outputs: int) -> Trainer:
        rate = self.learning_rate
        if self.schedule == "exponential":
            rate = keras.optimizers.schedules.ExponentialDecay(rate, 10_000, 0.9)
        by_epoch: dict[str, Callable[[Curves], float]] = {
            "plateau": partial(plateau_rate, self.learning_rate),
            "cosine": partial(cosine_rate, self.learning_rate, self.epochs),
        }
        losses = keras.losses
        return Trainer(
            self.build(width, outputs, "mixed_bfloat16" if self.bfloat16 else "float32"),
            keras.optimizers.Adam(rate),
            losses.BinaryCrossentropy() if outputs == 1 else losses.SparseCategoricalCrossentropy(),
            self.epochs,
            keep_best=True,
            patience=self.patience,
            learning_rate=by_epoch.get(self.schedule),
            xla=self.xla,
        )

    def fit(self, task: Task) -> Fitted:
        start_seeded(task.seed)
        train, width = task.train, len(task.columns)
        outputs = 1 if task.stage == "binary" else len(task.classes)
        # A few rows that a flood repeats would otherwise decide the schedule and the best epoch.
        validation = task.validation.take(distinct_rows(task.validation.features)[0])
        batches = shuffled_batches(len(train), self.batch_size, task.seed)
        examples = Examples(train.features, train.labels, train.weights, batches)
        trainer = self.trainer(width, outputs)
        history = trainer.fit(task, examples, validation, f"the {task.stage} stage")
        network = trainer.network
        if self.bfloat16:
            network = self.build(width, outputs)
            network.set_weights(trainer.network.get_weights())
        graph = network_graph(network, width)
        return Fitted(partial(predict, network), graph, network.count_params(), history)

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
