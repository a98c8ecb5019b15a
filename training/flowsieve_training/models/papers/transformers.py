"""Networks built around self-attention over a flow's columns."""

from typing import Literal

from keras import KerasTensor, layers
from pydantic import Field, PositiveInt

from flowsieve_training.models.papers.network import (
    Network,
    as_sequence,
    convolved,
    transformer_block,
)

Branch = Literal["transformer", "cnn", "lstm"]


class TransformerDnn(Network):
    """One transformer block on the bare values, then dense layers."""

    heads: PositiveInt = 8
    key_size: PositiveInt = 64
    feed_forward: PositiveInt = 512
    epsilon: float = Field(1e-3, gt=0, description="Of the normalisations.")
    sizes: tuple[PositiveInt, ...] = Field((256, 128, 64), min_length=1)

    def body(self, rows: KerasTensor) -> KerasTensor:
        sequence = as_sequence(rows)
        attended = layers.MultiHeadAttention(self.heads, self.key_size)(sequence, sequence)
        # A position holds one value. Normalised alone it would be constant, losing attention.
        attended = layers.LayerNormalization(epsilon=self.epsilon)(layers.Flatten()(attended))
        sequence = sequence + as_sequence(attended)
        fed = layers.Dense(self.feed_forward)(layers.Dense(self.feed_forward, "relu")(sequence))
        rows = layers.Flatten()(layers.LayerNormalization(epsilon=self.epsilon)(sequence + fed))
        for size in self.sizes[:-1]:
            rows = self.dropped(layers.Dense(size, "relu")(rows))
        return layers.Dense(self.sizes[-1], "relu")(rows)


class Ensemble(Network):
    """A transformer, a CNN and an LSTM side by side, joined by a dense layer."""

    branches: tuple[Branch, ...] = Field(("transformer", "cnn", "lstm"), min_length=1)
    filters: tuple[PositiveInt, ...] = (32, 64)
    units: PositiveInt = Field(64, description="Of each LSTM layer, and of the dense layer.")
    embedding: PositiveInt = Field(32, description="The width of the transformer.")
    heads: PositiveInt = 4

    def body(self, rows: KerasTensor) -> KerasTensor:
        sequence = as_sequence(rows)
        outputs = [layers.Flatten()(self._branch(name, sequence)) for name in self.branches]
        return self.dropped(layers.Dense(self.units, "relu")(layers.Concatenate()(outputs)))

    def _branch(self, name: Branch, sequence: KerasTensor) -> KerasTensor:
        if name == "transformer":
            return transformer_block(sequence, self.embedding, self.heads, self.dropout)
        if name == "cnn":
            return convolved(sequence, self.filters, pool=False)
        # With cuDNN the graph would hold an operator that cannot be exported.
        sequence = layers.LSTM(self.units, return_sequences=True, use_cudnn=False)(sequence)
        return layers.LSTM(self.units, use_cudnn=False)(sequence)
