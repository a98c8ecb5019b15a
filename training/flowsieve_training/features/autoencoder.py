"""A dense autoencoder, whose codes or whose reconstruction replace the columns."""

from typing import Literal

import keras
import numpy as np
from keras import layers
from pydantic import Field, PositiveInt

from flowsieve.schema import Input
from flowsieve_training.core.registry import RecipeError
from flowsieve_training.core.steps import ColumnStep, Transform
from flowsieve_training.core.task import Task
from flowsieve_training.models.keras_loop import Examples, Trainer, shuffled_batches
from flowsieve_training.models.keras_runtime import network_graph, start_seeded


class Autoencoder(ColumnStep):
    """Learn to rebuild the rows through a layer of codes, and pass on either."""

    hidden: tuple[PositiveInt, ...] = Field((50,), description="Before the codes; mirrored after.")
    codes: PositiveInt = 30
    output: Literal["codes", "reconstruction"] = "codes"
    activation: Literal["relu", "leaky_relu"] = "leaky_relu"
    initializer: Literal["glorot_uniform", "he_normal"] = "glorot_uniform"
    dropout: float = Field(0, ge=0, lt=1)
    l2: float = Field(0, ge=0, description="The penalty on the encoder's weights.")
    epochs: PositiveInt = 50
    batch_size: PositiveInt = 64
    learning_rate: float = Field(0.001, gt=0)

    def fit(self, task: Task) -> Transform:
        features, width = task.train.features, len(task.columns)
        if np.isnan(features).any():
            raise RecipeError("blank cells reach `autoencoder`: put the `impute` step before it")
        start_seeded(task.seed)
        rows = keras.Input((width,))
        codes = self._dense(self._stack(rows, self.hidden, self.l2), self.codes, self.l2)
        rebuilt = layers.Dense(width)(self._stack(codes, self.hidden[::-1], l2=0))
        network = keras.Model(rows, rebuilt)
        optimizer = keras.optimizers.Adam(self.learning_rate)
        trainer = Trainer(network, optimizer, keras.losses.MeanSquaredError(), self.epochs)
        batches = shuffled_batches(len(features), self.batch_size, task.seed)
        examples = Examples(features, features, None, batches)
        history = trainer.fit(task, examples, None, f"the {task.stage} autoencoder")
        if self.output == "reconstruction":
            return Transform(network_graph(network, width), task.columns, history)
        columns = tuple(Input(name=f"code_{number}") for number in range(self.codes))
        return Transform(network_graph(keras.Model(rows, codes), width), columns, history)

    def _stack(
        self, rows: keras.KerasTensor, sizes: tuple[int, ...], l2: float
    ) -> keras.KerasTensor:
        for size in sizes:
            rows = layers.Dropout(self.dropout)(self._dense(rows, size, l2))
        return rows

    def _dense(self, rows: keras.KerasTensor, size: int, l2: float) -> keras.KerasTensor:
        return layers.Dense(
            size,
            self.activation,
            kernel_initializer=self.initializer,
            kernel_regularizer=keras.regularizers.L2(l2) if l2 else None,
        )(rows)
