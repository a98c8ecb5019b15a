"""The default network's weights, as Keras layers and as an ONNX graph.

The first layer is fixed: each of its units is a steep ramp on one input, which does for the
network what a split does for a tree. Dense layers follow.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import onnx
from onnx import numpy_helper
from scipy.special import expit, logsumexp, softmax

from flowsieve.arrays import Matrix
from flowsieve.errors import BundleError
from flowsieve_training.core.graphs import GraphBuilder
from flowsieve_training.core.task import StageName

if TYPE_CHECKING:
    import keras

Layer = tuple[Matrix, Matrix]
"""A kernel and a bias."""

# Stage 2's probabilities are multiplied by sigmoid(-_GATE * unknown_log_odds). A steep gate
# leaves the confidence of familiar flows alone.
_GATE = 4.0
_RAMPS = "ramps"
_RAMPS_IN_EARLIER_BUNDLES = "steps"


@dataclass(frozen=True)
class Weights:
    ramps: Layer
    dense: tuple[Layer, ...]
    """The last gives logits: one for stage 1; for stage 2, one a class and one for none of them."""

    @classmethod
    def from_graph(cls, graph: onnx.ModelProto) -> Self:
        named = {
            each.name.rpartition("/")[2]: numpy_helper.to_array(each)
            for each in graph.graph.initializer
        }
        first = next((node for node in graph.graph.node if node.op_type != "Identity"), None)
        # A step of the stage's own would come first, and be lost.
        name = first.input[-1].rpartition("/")[2].removesuffix(".bias") if first else ""
        if name not in (_RAMPS, _RAMPS_IN_EARLIER_BUNDLES):
            raise BundleError("the graph is not the default recipe's network")
        depth = sum(name.startswith("dense") and name.endswith(".kernel") for name in named)
        names = [name, *_layer_names(depth)[1:]]
        ramps, *dense = ((named[f"{n}.kernel"], named[f"{n}.bias"]) for n in names)
        return cls(ramps, tuple(dense))

    @classmethod
    def from_network(cls, network: keras.Model) -> Self:
        ramps, *dense = (tuple(each.get_weights()) for each in network.layers if each.weights)
        return cls(ramps, tuple(dense))

    def graph(self, stage: StageName) -> onnx.ModelProto:
        graph = GraphBuilder(len(self.ramps[0]))
        result = graph.input
        names = _layer_names(len(self.dense))
        for name, (kernel, bias) in zip(names, (self.ramps, *self.dense), strict=True):
            constants = (
                graph.constant(kernel, f"{name}.kernel"),
                graph.constant(bias, f"{name}.bias"),
            )
            result = graph.op("Gemm", result, *constants)
            if name == _RAMPS:
                result = graph.op("Clip", result, -1.0, 1.0)
            elif name != names[-1]:
                result = graph.op("Relu", result)
        if stage == "binary":
            return graph.finish(graph.op("Sigmoid", result), 1)
        classes = len(self.dense[-1][1]) - 1
        shares = graph.op("Softmax", result, axis=1)
        known = graph.op("Slice", shares, [0], [classes], [1])
        none = graph.op("Slice", shares, [classes], [classes + 1], [1])
        some = graph.op("Sub", 1.0, none)
        total = graph.op("Add", graph.op("Pow", some, _GATE), graph.op("Pow", none, _GATE))
        gate = graph.op("Div", graph.op("Pow", some, _GATE - 1), total)
        return graph.finish(graph.op("Mul", known, gate), classes)


def probabilities(logits: Matrix, stage: StageName) -> Matrix:
    """Give what the graph makes of the network's logits."""
    if stage == "binary":
        score: Matrix = expit(logits)
        return score
    shares: Matrix = (
        softmax(logits[:, :-1], axis=1) * expit(-_GATE * unknown_log_odds(logits))[:, None]
    )
    return shares


def unknown_log_odds(logits: Matrix) -> Matrix:
    """Give stage 2's log odds that a flow is of none of its classes."""
    odds: Matrix = logits[:, -1] - logsumexp(logits[:, :-1], axis=1)
    return odds


def _layer_names(depth: int) -> list[str]:
    return [_RAMPS, *(f"dense{number}" for number in range(depth))]


def random_weights(ramps: Layer, widths: tuple[int, ...], random: np.random.Generator) -> Weights:
    sizes = (len(ramps[1]), *widths)
    dense = tuple(
        (
            random.normal(0, fan_in**-0.5, (fan_in, width)).astype(np.float32),
            np.zeros(width, np.float32),
        )
        for fan_in, width in zip(sizes, widths, strict=False)
    )
    return Weights(ramps, dense)


def build_network(weights: Weights) -> keras.Model:
    """Make the Keras network, which takes the scaler's output and gives logits."""
    import keras  # reading and writing the graph needs no TensorFlow

    def ramp(values: object) -> object:
        return keras.ops.clip(values, -1.0, 1.0)

    layers = [
        keras.layers.Dense(len(weights.ramps[1]), ramp, trainable=False),
        *(keras.layers.Dense(len(bias), "relu") for _, bias in weights.dense[:-1]),
        keras.layers.Dense(len(weights.dense[-1][1])),
    ]
    network = keras.Sequential([keras.Input((len(weights.ramps[0]),)), *layers])
    for layer, values in zip(layers, (weights.ramps, *weights.dense), strict=True):
        layer.set_weights(values)
    return network
