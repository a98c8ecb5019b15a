"""Networks of dense layers."""

from keras import KerasTensor, layers
from pydantic import Field, PositiveInt

from flowsieve_training.models.papers.network import Network, batch_normalised


class Mlp(Network):
    """A multilayer perceptron."""

    sizes: tuple[PositiveInt, ...] = Field((64, 64), min_length=1)

    def body(self, rows: KerasTensor) -> KerasTensor:
        for size in self.sizes:
            rows = self.dropped(layers.Dense(size, "relu")(rows))
        return rows


class Dnn(Mlp):
    """A perceptron whose last hidden layer is normalised before and after its dropout."""

    def body(self, rows: KerasTensor) -> KerasTensor:
        for size in self.sizes[:-1]:
            rows = self.dropped(layers.Dense(size, "relu")(rows))
        rows = batch_normalised(layers.Dense(self.sizes[-1], "relu")(rows))
        return batch_normalised(self.dropped(rows))
