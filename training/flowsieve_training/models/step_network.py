"""The default model: a small network on step inputs, taught with real and invented flows."""

import math

import keras
import numpy as np
import tensorflow as tf
from pydantic import Field
from scipy import special

from flowsieve.arrays import Matrix
from flowsieve_training.models import keras_loop, step_lessons
from flowsieve_training.models.base import Fitted, History, Model
from flowsieve_training.models.step_inputs import step_layer
from flowsieve_training.models.step_layers import Weights, build_network, random_weights
from flowsieve_training.models.step_lessons import Lesson
from flowsieve_training.task import Task

_BATCHES_PER_CALL = 20
_WARM_UP_SHARE = 0.05


class StepNetwork(Model):
    steps: int = Field(220, ge=0, description="Step inputs, beside one plain input per column.")
    widths: tuple[int, ...] = (64, 32)
    epochs: int = Field(30, ge=1)
    epoch_rows: int = Field(200_000, ge=1, description="An epoch draws at most this many rows.")
    batch_size: int = Field(512, ge=1)
    learning_rate: float = Field(5e-3, gt=0)
    weight_decay: float = Field(0.05, ge=0)
    invented: float = Field(0.5, ge=0, description="Invented rows drawn for each real one.")
    invented_weight: float = Field(0.1, ge=0)

    def fit(self, task: Task) -> Fitted:
        keras_loop.start_seeded(task.seed)
        random = np.random.default_rng(task.seed)
        binary = task.stage == "binary"
        teach = step_lessons.attack_or_benign if binary else step_lessons.which_attack
        scout, lesson = teach(task, self.invented, self.invented_weight, random)
        steps = step_layer(task.train.features, scout.cuts(), self.steps)
        outputs = 1 if binary else len(task.classes) + 1
        network = build_network(random_weights(steps, (*self.widths, outputs), random))
        history = self._learn(network, task, lesson, random)

        def predict(features: Matrix) -> Matrix:
            logits = keras_loop.predict(network, features)
            shares: Matrix = special.expit(logits) if binary else special.softmax(logits, 1)[:, :-1]
            return shares

        return Fitted(
            predict=predict,
            graph=Weights.from_network(network).graph(task.stage),
            parameters=sum(math.prod(each.shape) for each in network.trainable_weights),
            history=history,
        )

    def _learn(
        self, network: keras.Model, task: Task, lesson: Lesson, random: np.random.Generator
    ) -> History:
        rows = min(len(task.train) * (1 + self.invented), self.epoch_rows)
        batches = math.ceil(rows / self.batch_size / _BATCHES_PER_CALL) * _BATCHES_PER_CALL
        total = batches * self.epochs
        chances = lesson.chances / lesson.chances.sum()
        drawn = random.choice(len(chances), (total, self.batch_size), p=chances).astype(np.int32)
        columns = [tf.constant(each) for each in (lesson.features, lesson.targets, lesson.weights)]
        data = tf.data.Dataset.from_tensor_slices(drawn).map(
            lambda batch: tuple(tf.gather(column, batch) for column in columns)
        )
        warm_up = int(total * _WARM_UP_SHARE)
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, total - warm_up, warmup_target=self.learning_rate, warmup_steps=warm_up
        )
        binary = task.stage == "binary"
        losses = keras.losses
        loss = losses.BinaryCrossentropy if binary else losses.SparseCategoricalCrossentropy
        network.compile(
            keras.optimizers.AdamW(rate, self.weight_decay, beta_2=0.99),
            loss(from_logits=True),
            steps_per_execution=_BATCHES_PER_CALL,
            jit_compile=False,
        )
        validation = task.validation.take(random.permutation(len(task.validation))[:4096])
        return keras_loop.fit_network(
            network,
            task,
            epochs=self.epochs,
            x=data,
            steps_per_epoch=batches,
            shuffle=False,
            validation_data=(validation.features, validation.labels) if len(validation) else None,
            validation_batch_size=4096,
        )
