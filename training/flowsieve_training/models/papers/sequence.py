"""Sequence blocks in a row: HACTD-Net, TRBM-Net, and any ablation of them."""

from typing import Literal

from keras import KerasTensor, layers
from pydantic import Field, PositiveInt

from flowsieve_training.models.papers.network import (
    Network,
    as_sequence,
    batch_normalised,
    convolved,
    transformer_block,
)

Block = Literal["cnn", "tcn", "resnet", "bigru", "attention"]

_UNROLLED_UP_TO = 16


class SequenceBlocks(Network):
    """Convolutional, residual, recurrent and attention blocks in any order, then dense layers."""

    blocks: tuple[Block, ...] = Field(min_length=1)
    units: PositiveInt = 128
    kernel: PositiveInt = Field(3, description="Of the TCN and the ResNet.")
    filters: tuple[PositiveInt, ...] = Field((64, 128), description="Of the CNN.")
    dilations: tuple[PositiveInt, ...] = (1, 2, 4)
    resnet_stages: tuple[PositiveInt, ...] = Field((2, 2, 2, 2), description="Blocks in each.")
    heads: PositiveInt = 8
    sizes: tuple[PositiveInt, ...] = Field((128,), description="The dense layers.")

    def body(self, rows: KerasTensor) -> KerasTensor:
        sequence = as_sequence(rows)
        for block in self.blocks:
            sequence = self._block(block, sequence)
        rows = layers.Flatten()(sequence)
        for size in self.sizes:
            rows = self.dropped(layers.Dense(size, "relu")(rows))
        return rows

    def _block(self, block: Block, sequence: KerasTensor) -> KerasTensor:
        match block:
            case "cnn":
                return convolved(sequence, self.filters, pool=True)
            case "tcn":
                for dilation in self.dilations:
                    change = self._convolution(sequence, padding="causal", dilation_rate=dilation)
                    sequence = self._residual(sequence, change)
                return sequence
            case "resnet":
                for count in self.resnet_stages:
                    for strides in (2, *[1] * (count - 1)):
                        change = layers.ReLU()(self._convolution(sequence, strides=strides))
                        sequence = self._residual(sequence, self._convolution(change), strides)
                return sequence
            case "bigru":
                # Left rolled, it exports as an ONNX Loop, which keeps the bundle off the GPU.
                unroll = sequence.shape[1] <= _UNROLLED_UP_TO
                recurrence = layers.GRU(
                    self.units, return_sequences=True, unroll=unroll, use_cudnn=False
                )
                return layers.Bidirectional(recurrence)(sequence)
            case "attention":
                return transformer_block(sequence, self.units, self.heads, self.dropout)

    def _convolution(
        self, sequence: KerasTensor, padding: str = "same", **options: int
    ) -> KerasTensor:
        convolution = layers.Conv1D(
            self.units, self.kernel, padding=padding, use_bias=False, **options
        )
        return batch_normalised(convolution(sequence))

    def _residual(
        self, sequence: KerasTensor, change: KerasTensor, strides: int = 1
    ) -> KerasTensor:
        if sequence.shape != change.shape:
            sequence = layers.Conv1D(self.units, 1, strides)(sequence)
        return layers.ReLU()(sequence + change)
