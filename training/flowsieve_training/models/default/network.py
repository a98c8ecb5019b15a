"""The default model: a small network on ramp inputs, trained on real and synthetic flows."""

import math

import keras
import numpy as np
from pydantic import Field, PositiveInt
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from flowsieve_training.core.model import Fitted, History, Model
from flowsieve_training.core.task import Part, Task
from flowsieve_training.models.default.distillation import (
    DistillationSet,
    binary_set,
    multiclass_set,
)
from flowsieve_training.models.default.layers import (
    Weights,
    build_network,
    probabilities,
    random_weights,
    unknown_log_odds,
)
from flowsieve_training.models.default.ramps import ramp_layer
from flowsieve_training.models.default.teacher import Cut
from flowsieve_training.models.keras_loop import Examples, Trainer
from flowsieve_training.models.keras_runtime import predict, start_seeded

_FEWEST_BATCHES = 20
_WARM_UP_SHARE = 0.05
_FEWEST_TO_CALIBRATE = 200
# Validation rows that are all very familiar must not make a near miss unknown.
_LOWEST_CUTOFF = -5.0
UNKNOWN_BELOW = 0.2


class RampNetwork(Model):
    """Dense layers on fixed ramps, which lie at the splits of boosted trees."""

    cuts: int = Field(284, ge=0, description="Ramp inputs, beside one plain input per column.")
    widths: tuple[PositiveInt, ...] = (64, 32)
    epochs: int = Field(20, ge=1)
    epoch_rows: int = Field(500_000, ge=1, description="An epoch draws at most this many rows.")
    batch_size: int = Field(512, ge=1)
    learning_rate: float = Field(5e-3, gt=0)
    weight_decay: float = Field(0.05, ge=0)
    benign_weight: float = Field(1, gt=0, description="Stage 1: more gives fewer false alarms.")
    rare_below: int = Field(500, ge=0, description="Stage 1: smaller classes count as this size.")
    unknown_share: float = Field(
        0.006, ge=0, lt=1, description="Stage 2: how many known attacks to call `unknown`."
    )

    def fit(self, task: Task) -> Fitted:
        start_seeded(task.seed)
        random = np.random.default_rng(task.seed)
        binary = task.stage == "binary"
        activity = f"Fitting the teacher of the {task.stage} stage"
        task.progress(activity, 0)
        examples, cuts = self.distillation_set(task, random)
        task.progress(activity, 1)
        seen = [task.train.features] if task.benign is None else [task.train.features, task.benign]
        ramps = ramp_layer(np.concatenate(seen), cuts)
        widths = (*self.widths, 1 if binary else len(task.classes) + 1)
        network = build_network(random_weights(ramps, widths, random))
        history = self._learn(network, task, examples, random)
        if not binary:
            calibrate(network, task.validation, self.unknown_share)
        return Fitted(
            predict=lambda rows: probabilities(predict(network, rows), task.stage),
            graph=Weights.from_network(network).graph(task.stage),
            parameters=sum(math.prod(each.shape) for each in network.trainable_weights),
            history=history,
            threshold=UNKNOWN_BELOW if self.unknown_share and not binary else None,
        )

    def distillation_set(
        self, task: Task, random: np.random.Generator
    ) -> tuple[DistillationSet, list[Cut]]:
        """Give the rows to learn from, and where to put the ramps."""
        if task.stage == "binary":
            return binary_set(task, self.cuts, self.benign_weight, self.rare_below, random)
        return multiclass_set(task, self.cuts, random)

    def _learn(
        self,
        network: keras.Model,
        task: Task,
        examples: DistillationSet,
        random: np.random.Generator,
    ) -> History:
        rows = min(len(task.train) * examples.frequencies.sum(), self.epoch_rows)
        batches = math.ceil(rows / self.batch_size / _FEWEST_BATCHES) * _FEWEST_BATCHES
        total = batches * self.epochs
        frequencies = examples.frequencies / examples.frequencies.sum()
        drawn = random.choice(len(frequencies), (total, self.batch_size), p=frequencies)
        warm_up = int(total * _WARM_UP_SHARE)
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, total - warm_up, warmup_target=self.learning_rate, warmup_steps=warm_up
        )
        binary = task.stage == "binary"
        losses = keras.losses
        loss = losses.BinaryCrossentropy if binary else losses.SparseCategoricalCrossentropy
        optimizer = keras.optimizers.AdamW(rate, self.weight_decay, beta_2=0.99)
        validation = task.validation.take(random.permutation(len(task.validation))[:4096])
        by_epoch = np.split(drawn, self.epochs)
        data = Examples(examples.features, examples.targets, examples.weights, by_epoch.__getitem__)
        trainer = Trainer(network, optimizer, loss(from_logits=True), self.epochs)
        return trainer.fit(task, data, validation, f"the {task.stage} stage")


def calibrate(network: keras.Model, validation: Part, unknown_share: float) -> None:
    """Set stage 2's temperature, and how readily it says `unknown`, in its last layer."""
    kernel, bias = network.layers[-1].get_weights()
    if len(validation) >= _FEWEST_TO_CALIBRATE:
        logits = predict(network, validation.features)
        rows = np.arange(len(validation))

        def loss(scale: float) -> float:
            return float(-log_softmax(scale * logits[:, :-1], 1)[rows, validation.labels].mean())

        scale = minimize_scalar(loss, bounds=(0.5, 2), method="bounded").x
        cutoff = np.quantile(unknown_log_odds(scale * logits), 1 - unknown_share, method="higher")
        kernel, bias = kernel * scale, bias * scale
        bias[-1] -= max(cutoff, _LOWEST_CUTOFF)
    if not unknown_share:
        kernel[:, -1], bias[-1] = 0, -1e4
    network.layers[-1].set_weights([kernel, bias])
