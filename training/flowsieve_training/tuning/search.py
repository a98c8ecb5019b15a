"""Tunes any of a recipe's settings on the validation part."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import Field, JsonValue, PositiveInt, model_validator

from flowsieve.arrays import Floats
from flowsieve_training.core.graphs import run_graph
from flowsieve_training.core.registry import Settings, TrainingDataError
from flowsieve_training.core.task import Progress
from flowsieve_training.datasets.labelled import LabelledFlows
from flowsieve_training.datasets.sampling import sample_rows
from flowsieve_training.datasets.split import Split
from flowsieve_training.fitting import Trained, Tuner, fit
from flowsieve_training.recipe import Recipe
from flowsieve_training.tuning.grey_wolf import optimise


class Span(Settings):
    """The numbers from `low` to `high`; whole ones if both ends are whole."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ascends(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above zero on a log scale")
        return self

    def at(self, share: float) -> float:
        low, high = self.low, self.high
        value = float(low * (high / low) ** share if self.log else low + (high - low) * share)
        return round(value) if isinstance(low, int) and isinstance(high, int) else value


class Options(Settings):
    choices: tuple[JsonValue, ...] = Field(min_length=1)

    def at(self, share: float) -> JsonValue:
        return self.choices[min(math.floor(share * len(self.choices)), len(self.choices) - 1)]


class GreyWolf(Tuner):
    """Search for the settings with the best validation accuracy over both stages."""

    enabled: bool = True
    space: Mapping[str, Span | Options] = Field(min_length=1, description="By dotted key.")
    wolves: PositiveInt = 5
    rounds: int = Field(3, ge=0)
    trial: Mapping[str, JsonValue] = Field({}, description="Settings that make a trial shorter.")
    max_rows: PositiveInt = Field(20_000, description="Trials train on a sample this large.")
    budget_share: float = Field(0.3, gt=0, lt=1, description="Of the recipe's time budget.")

    def tune(self, recipe: Recipe, split: Split, progress: Progress) -> Recipe:
        if not self.enabled:
            return recipe
        if not len(split.validation):
            raise TrainingDataError(
                "tuning needs validation rows: give more data, or --set tuning.enabled=false"
            )
        sample = split.train.take(sample_rows(split.train.labels, self.max_rows, recipe.seed))
        smaller = replace(split, train=sample)
        total, scores = self.wolves * (self.rounds + 1), list[float]()
        allowed = recipe.time_budget and recipe.time_budget * self.budget_share
        short = recipe.overridden({"time_budget": allowed and allowed / total, **self.trial})
        started = recipe.clock()

        def fitness(position: Floats) -> float:
            # Building and exporting a network takes time that a trial's own budget cannot cut.
            if scores and allowed and recipe.clock() - started > allowed:
                return -math.inf
            trained = fit(short.overridden(self._settings(position)), smaller)
            scores.append(_accuracy(trained, split.validation))
            progress("Tuning", len(scores) / total)
            return scores[-1]

        best = optimise(fitness, len(self.space), self.wolves, self.rounds, recipe.seed)
        left = recipe.time_budget and recipe.time_budget * (1 - self.budget_share)
        return recipe.overridden({**self._settings(best), "time_budget": left})

    def _settings(self, position: Floats) -> dict[str, JsonValue]:
        shares = zip(self.space.items(), position.tolist(), strict=True)
        return {key: values.at(share) for (key, values), share in shares}


def _accuracy(trained: Trained, rows: LabelledFlows) -> float:
    scaled = run_graph(trained.scaler, rows.features_for(trained.inputs))
    labels = np.array([rows.label_names.index(attack.name) for attack in trained.classes])
    is_attack = trained.binary.predict(scaled)[:, -1] >= (trained.binary.model.threshold or 0.5)
    answers = np.where(is_attack, labels[trained.multiclass.predict(scaled).argmax(axis=1)], 0)
    return float(np.mean(answers == rows.labels))
