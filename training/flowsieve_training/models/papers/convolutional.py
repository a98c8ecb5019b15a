"""Convolutions along a flow's columns."""

from keras import KerasTensor, layers
from pydantic import Field, PositiveInt

from flowsieve_training.models.papers.network import (
    Network,
    as_sequence,
    batch_normalised,
    convolved,
)


class Cnn(Network):
    """Blocks of convolution and pooling, then dense layers."""

    filters: PositiveInt = 256
    kernel: PositiveInt = 3
    pools: tuple[PositiveInt, ...] = Field((2, 4), description="One block for each.")
    dense: PositiveInt = 256
    softmax_layer: PositiveInt | None = Field(None, description="The size of a hidden softmax.")

    def body(self, rows: KerasTensor) -> KerasTensor:
        sequence = as_sequence(rows)
        for pool in self.pools:
            sequence = _activated(
                layers.Conv1D(self.filters, self.kernel, padding="same")(sequence)
            )
            sequence = self.dropped(layers.MaxPooling1D(pool, padding="same")(sequence))
        rows = self.dropped(_activated(layers.Dense(self.dense)(layers.Flatten()(sequence))))
        if self.softmax_layer:
            rows = self.dropped(_activated(layers.Dense(self.softmax_layer)(rows), "softmax"))
        return rows


class EmlpCnn(Network):
    """Dense layers with normalisation and dropout, then convolutions along their output."""

    sizes: tuple[PositiveInt, ...] = (128, 64)
    filters: tuple[PositiveInt, ...] = (32, 64)

    def body(self, rows: KerasTensor) -> KerasTensor:
        for size in self.sizes:
            rows = self.dropped(_activated(layers.Dense(size)(rows)))
        return layers.Flatten()(convolved(as_sequence(rows), self.filters, pool=True))


def _activated(rows: KerasTensor, activation: str = "relu") -> KerasTensor:
    return layers.Activation(activation)(batch_normalised(rows))
