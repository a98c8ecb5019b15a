"""The behaviour model's scaler and network."""

import math
from dataclasses import replace

import keras
import numpy as np
from pydantic import Field, PositiveInt

from flowsieve.schema import Input
from flowsieve_training.behaviour.noisy_training import OnlineDistillation, SwapNoise
from flowsieve_training.core.graphs import GraphBuilder
from flowsieve_training.core.model import Fitted
from flowsieve_training.core.steps import ColumnStep, Transform
from flowsieve_training.core.task import Task
from flowsieve_training.models.default.distillation import DistillationSet
from flowsieve_training.models.default.layers import (
    Weights,
    build_network,
    probabilities,
    random_weights,
)
from flowsieve_training.models.default.network import RampNetwork, calibrate
from flowsieve_training.models.keras_runtime import predict, start_seeded

# Less jitter than this says more about the exporter's clock than about the program.
_SMALLEST_UNIT = 0.02
_FITTED_ROWS = 200_000


class CappedLog(ColumnStep):
    """Standardises `log(unit + x)` of columns that are never negative or blank.

    Counts are capped at the largest in training, as a context that runs for months outgrows them.
    """

    def fit(self, task: Task) -> Transform:
        features = task.train.features
        sample = features[:: max(len(features) // _FITTED_ROWS, 1)]
        units = np.array(
            [np.quantile(each[each > 0], 0.05) if each.any() else 1 for each in sample.T]
        )
        units = units.clip(_SMALLEST_UNIT, 1)
        logs = np.log(sample + units)
        # A rare flag would otherwise be tens of deviations away.
        spreads = np.maximum(logs.std(axis=0), 0.3)
        graph = GraphBuilder(len(task.columns))
        result = graph.op("Min", graph.input, features.max(axis=0))
        result = graph.op("Log", graph.op("Add", result, units))
        result = graph.op("Mul", graph.op("Sub", result, logs.mean(axis=0)), 1 / spreads)
        columns = tuple(Input(name=each.name) for each in task.columns)
        return Transform(graph.finish(result, len(columns)), columns)


class BehaviourNetwork(RampNetwork):
    """The default network, except that its first layer is learnt and takes all the inputs."""

    cuts: int = Field(96, ge=1, description="The units of the first layer.")
    widths: tuple[PositiveInt, ...] = (48, 32)
    input_noise: float = Field(0.22, ge=0, description="In training, in standard deviations.")
    swap_share: float = Field(0.015, ge=0, lt=1, description="Inputs taken from another row.")
    teachers: int = Field(0, ge=0, description="Stage 1 learns the mean of this many networks.")
    sharpness: float = Field(1.5, gt=0, description="Stage 1's log odds are multiplied by it.")
    unknown_share: float = Field(0, ge=0, lt=1)

    def fit(self, task: Task) -> Fitted:
        start_seeded(task.seed)
        random, binary = np.random.default_rng(task.seed), task.stage == "binary"
        network = self._untrained(task, random)
        examples = DistillationSet.synthetic(
            task.train.features, task.train.labels, share=1, weight=1
        )
        if binary:
            examples.weights[task.train.labels == 0] *= self.benign_weight
        # Noise keeps it from leaning on fine points that only the simulator has.
        noise = [
            keras.Input((len(task.columns),)),
            SwapNoise(self.swap_share, task.seed),
            keras.layers.GaussianNoise(self.input_noise, seed=task.seed),
        ]
        if binary and self.teachers:
            teachers = [self._untrained(task, random) for _ in range(self.teachers)]
            trained = OnlineDistillation(network, teachers, keras.Sequential(noise), task.seed)
            examples = replace(examples, targets=np.tile(examples.targets[:, None], self.teachers))
        else:
            trained = keras.Sequential([*noise, *network.layers])
        history = self._learn(trained, task, examples, random)
        if binary:
            # Training under noise leaves it too modest about clean rows.
            network.layers[-1].set_weights(
                [each * self.sharpness for each in network.layers[-1].get_weights()]
            )
        else:
            calibrate(network, task.validation, self.unknown_share)
        return Fitted(
            predict=lambda rows: probabilities(predict(network, rows), task.stage),
            graph=Weights.from_network(network).graph(task.stage),
            parameters=sum(math.prod(each.shape) for each in network.trainable_weights),
            history=history,
        )

    def _untrained(self, task: Task, random: np.random.Generator) -> keras.Model:
        width = len(task.columns)
        kernel = random.normal(0, 0.5 * width**-0.5, (width, self.cuts)).astype(np.float32)
        first = kernel, random.uniform(-1, 1, self.cuts).astype(np.float32)
        widths = (*self.widths, 1 if task.stage == "binary" else len(task.classes) + 1)
        network = build_network(random_weights(first, widths, random))
        network.layers[0].trainable = True
        return network
