"""Fits a recipe: the shared steps, stage 1 on every row, then stage 2 on the attacks."""

import math
import time
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnx

from flowsieve.arrays import Matrix
from flowsieve.detection.manifest import AttackClass, Thresholds
from flowsieve.schema import Input
from flowsieve_training.core.checkpoints import Checkpoints
from flowsieve_training.core.graphs import GraphBuilder, chain, column_graph, run_graph
from flowsieve_training.core.model import Fitted, History
from flowsieve_training.core.registry import Choice, RecipeError, Settings
from flowsieve_training.core.steps import ColumnStep, InputStep, RowStep
from flowsieve_training.core.task import Part, Progress, Task, quiet
from flowsieve_training.datasets.split import Split
from flowsieve_training.datasets.tasks import (
    binary_task,
    multiclass_task,
    require_both_kinds,
    shared_task,
    trained_classes,
)
from flowsieve_training.plugins import MODELS, STEPS, TUNERS
from flowsieve_training.recipe import Recipe, Stage

# Each phase's share of the time budget that is left when it starts.
_SHARED_STEPS_SHARE = 0.3
_BINARY_SHARE = 0.55
_STAGE_STEPS_SHARE = 0.4


class Tuner(Settings):
    @abstractmethod
    def tune(self, recipe: Recipe, split: Split, progress: Progress) -> Recipe:
        """Return the recipe with better settings. The split's test part is empty."""


@dataclass(frozen=True)
class FittedStage:
    steps: Sequence[onnx.ModelProto]
    model: Fitted
    graph: onnx.ModelProto
    """The steps and the model together, as the bundle holds them."""
    counts_before: dict[str, int]
    counts_after: dict[str, int]
    step_histories: dict[str, History] = field(default_factory=dict)
    unused_columns: dict[str, list[str]] = field(default_factory=dict)

    def predict(self, scaled: Matrix) -> Matrix:
        """Give the trained model's probabilities. In the binary stage, attack is the last."""
        for step in self.steps:
            scaled = run_graph(step, scaled)
        return self.model.predict(scaled)


@dataclass(frozen=True)
class Trained:
    recipe: Recipe
    inputs: tuple[Input, ...]
    unscaled: Part
    """The training rows as the scaler takes them, after the row steps that come before it."""
    classes: tuple[AttackClass, ...]
    scaler: onnx.ModelProto
    binary: FittedStage
    multiclass: FittedStage
    counts_before: dict[str, int]
    counts_after: dict[str, int]
    """Training rows by class, before and after the shared steps."""
    seconds: float
    cpu_seconds: float
    """Both include the time in checkpoints, which was counted on the recipe's clock."""
    step_histories: dict[str, History]
    """Of the steps that train a network, by stage and name."""
    unused_columns: dict[str, list[str]]
    """The columns that the data set or a step left out, by reason."""

    @property
    def budget_limited(self) -> bool:
        models = (self.binary.model.history, self.multiclass.model.history)
        return any(each.budget_limited for each in (*models, *self.step_histories.values()))

    @property
    def parameters(self) -> int:
        return self.binary.model.parameters + self.multiclass.model.parameters

    @property
    def thresholds(self) -> Thresholds:
        chosen = {"attack": self.binary.model, "confidence": self.multiclass.model}
        return Thresholds.model_validate(
            {name: each.threshold for name, each in chosen.items() if each.threshold is not None}
        )


@dataclass
class _Prepared:
    task: Task
    inputs: tuple[Input, ...]
    unscaled: Part
    graphs: list[onnx.ModelProto] = field(default_factory=list)
    histories: dict[str, History] = field(default_factory=dict)
    unused_columns: dict[str, list[str]] = field(default_factory=dict)


def fit(
    recipe: Recipe, split: Split, progress: Progress = quiet, checkpoint_folder: Path | None = None
) -> Trained:
    """Fit the recipe. With a folder, networks save their state there and go on from it."""
    started, cpu_started = time.monotonic(), time.process_time()
    checkpoints = None
    if checkpoint_folder:
        checkpoints = Checkpoints(checkpoint_folder, recipe.resolved().model_dump_json())

    def restored() -> float:
        return checkpoints.restored_seconds if checkpoints else 0

    def clock() -> float:
        return recipe.clock() + restored()

    recipe = _tuned(recipe, split, progress, checkpoints).resolved()
    end = clock() + (recipe.time_budget or math.inf)
    task = shared_task(split, recipe.seed)
    task = replace(task, progress=progress, clock=clock, checkpoints=checkpoints)
    counts_before = task.class_counts()
    shared = _apply(recipe.steps, _until(task, end, _SHARED_STEPS_SHARE))
    task = shared.task
    binary = _fit_stage(recipe.binary, _until(binary_task(task), end, _BINARY_SHARE))
    multiclass = _fit_stage(recipe.multiclass, _until(multiclass_task(task), end, 1))
    by_name = {attack.name: attack for attack in split.train.classes}
    return Trained(
        recipe=recipe,
        inputs=shared.inputs,
        unscaled=shared.unscaled,
        classes=tuple(by_name[name] for name, count in multiclass.counts_after.items() if count),
        scaler=chain(shared.graphs, len(shared.inputs), len(task.columns)),
        binary=binary,
        multiclass=multiclass,
        counts_before=counts_before,
        counts_after=task.class_counts(),
        seconds=time.monotonic() - started + restored(),
        cpu_seconds=time.process_time() - cpu_started + restored(),
        step_histories=shared.histories | binary.step_histories | multiclass.step_histories,
        unused_columns=dict(split.train.unused_columns)
        | shared.unused_columns
        | binary.unused_columns
        | multiclass.unused_columns,
    )


def _tuned(
    recipe: Recipe, split: Split, progress: Progress, checkpoints: Checkpoints | None
) -> Recipe:
    if not recipe.tuning:
        return recipe
    if checkpoints:
        path = checkpoints.path("tuning", split.train.features, split.train.labels)
        if stored := checkpoints.load(path):
            return Recipe.model_validate_json(str(stored["recipe"]))
    started, tuner = recipe.clock(), TUNERS.build(recipe.tuning)
    assert isinstance(tuner, Tuner)
    without_test = replace(split, test=split.test.take(np.zeros(0, np.intp)))
    tuned = tuner.tune(recipe.model_copy(update={"tuning": None}), without_test, progress)
    tuned = tuned.model_copy(update={"tuning": recipe.tuning})
    if checkpoints:
        arrays = {"recipe": np.array(tuned.model_dump_json())}
        checkpoints.save(path, arrays, recipe.clock() - started)
    return tuned


def _until(task: Task, end: float, share: float) -> Task:
    now = task.clock()
    return replace(task, deadline=now + (end - now) * share)


def _apply(choices: Sequence[Choice], task: Task) -> _Prepared:
    prepared = _Prepared(task, task.columns, task.train)
    for number, choice in enumerate(choices):
        step = STEPS.build(choice)
        if not step.enabled:
            continue
        task.progress(f"Preparing the {task.stage} columns and rows", number / len(choices))
        if isinstance(step, RowStep):
            task = replace(task, train=step.resample(task))
        elif isinstance(step, InputStep):
            kept = step.choose(task)
            for column in np.setdiff1d(np.arange(len(task.columns)), kept):
                reason = f"dropped by the {task.stage} step {choice.name}"
                prepared.unused_columns.setdefault(reason, []).append(task.columns[column].name)
            graph = column_graph(len(task.columns), kept)
            task = _transformed(task, graph, tuple(task.columns[column] for column in kept))
            if prepared.graphs or task.stage != "shared":
                prepared.graphs.append(graph)
            else:
                prepared.inputs = task.columns
        elif isinstance(step, ColumnStep):
            transform = step.fit(task)
            task = _transformed(task, transform.graph, transform.columns)
            prepared.graphs.append(transform.graph)
            if transform.history != History():
                prepared.histories[f"{task.stage} {choice.name}"] = transform.history
        if not prepared.graphs:
            prepared.unscaled = task.train
        task.progress(f"Preparing the {task.stage} columns and rows", (number + 1) / len(choices))
    prepared.task = task
    return prepared


def _transformed(task: Task, graph: onnx.ModelProto, columns: tuple[Input, ...]) -> Task:
    train, validation = (
        replace(part, features=run_graph(graph, part.features))
        for part in (task.train, task.validation)
    )
    benign = None if task.benign is None else run_graph(graph, task.benign)
    return replace(task, train=train, validation=validation, columns=columns, benign=benign)


def _fit_stage(stage: Stage, task: Task) -> FittedStage:
    width, counts_before = len(task.columns), task.class_counts()
    if len(task.classes) == 1:
        only = _only_class(width)
        return FittedStage((), only, only.graph, counts_before, counts_before)
    prepared = _apply(stage.steps, _until(task, task.deadline, _STAGE_STEPS_SHARE))
    counts_after = prepared.task.class_counts()
    task = replace(trained_classes(prepared.task), deadline=task.deadline)
    if task.stage == "binary":
        require_both_kinds(prepared.task.train)
    if not np.isfinite(task.train.features).all():
        raise RecipeError(f"blank cells reach the {task.stage} model: add a step that fills them")
    single = len(task.classes) == 1
    model = _only_class(len(task.columns)) if single else MODELS.build(stage.model).fit(task)
    graphs = [*prepared.graphs, model.graph]
    if task.stage == "binary" and run_graph(model.graph, task.train.features[:1]).shape[1] == 2:
        graphs.append(column_graph(2, [1]))
    graph = chain(graphs, width, 1 if task.stage == "binary" else len(task.classes))
    return FittedStage(
        prepared.graphs,
        model,
        graph,
        counts_before,
        counts_after,
        prepared.histories,
        prepared.unused_columns,
    )


def _only_class(width: int) -> Fitted:
    """Data with one kind of attack leaves stage 2 nothing to learn."""
    graph = GraphBuilder(width)
    ones = graph.op("Gemm", graph.input, np.zeros((width, 1)), np.ones(1))
    return Fitted(lambda rows: np.ones((len(rows), 1), np.float32), graph.finish(ones, 1), 0)
