"""Train the papers' systems on the public data sets, and keep the figures of each run.

    OMP_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 TF_NUM_INTEROP_THREADS=1 \\
        python -m benchmarks papers.results --data ../shared/data

Stop it at any time. Started again, it skips the finished runs and goes on from its checkpoints.
"""

import argparse
import fnmatch
import shutil
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import lru_cache
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from benchmarks.papers import outcomes, runs
from benchmarks.papers.outcomes import Outcome, Scores, outcome_path

from flowsieve_training.balancing.filters import Deduplicate, LocalOutliers
from flowsieve_training.core.registry import Choice
from flowsieve_training.core.task import Part
from flowsieve_training.datasets.labelled import LabelledFlows
from flowsieve_training.datasets.loading import read_rows
from flowsieve_training.datasets.sampling import distinct_rows, sample_rows
from flowsieve_training.datasets.split import Split, SplitSettings, split_rows
from flowsieve_training.evaluation.scoring import evaluate
from flowsieve_training.experiments.comparison import measure
from flowsieve_training.models.keras_runtime import device_name
from flowsieve_training.plugins import MODELS
from flowsieve_training.recipe import Recipe, load_recipe
from flowsieve_training.training import Run, train

PAPERS_TEST_SHARE = 0.15


@lru_cache(maxsize=1)
def rows_of(folder: Path) -> LabelledFlows:
    return read_rows(Choice(name="auto"), [folder])


def recipe_of(job: runs.Job, seed: int, bfloat16: bool, budget: float) -> Recipe:
    clock = "cpu" if device_name() == "the CPU" else "wall"
    changes = {**job.settings, "seed": seed, "time_budget": budget, "budget_clock": clock}
    if job.outliers_first:
        changes["steps.lof.enabled"] = False
    recipe = load_recipe(job.recipe).overridden(changes)
    model = recipe.binary.model.name
    # The small network gains nothing from it.
    if bfloat16 and model != "mlp" and "bfloat16" in MODELS.find(model).model_fields:
        return recipe.overridden({"both.model.bfloat16": True})
    return recipe


def run_job(job: runs.Job, seed: int, args: argparse.Namespace) -> Outcome:
    rows, others = rows_of(args.data / job.data), {}
    if job.outliers_first:
        split, others["outliers"] = without_outliers(rows)
    else:
        split = split_rows(rows, SplitSettings())
    bundle = args.work / f"{job.data}-{job.name}-{seed}"
    recipe = recipe_of(job, seed, args.bfloat16, args.budget)
    outcome = outcome_of(train(recipe, split, bundle), others)
    shutil.rmtree(bundle)
    return outcome


def run_and_save(job: runs.Job, seed: int, args: argparse.Namespace) -> bool:
    name = f"{job.data}/{job.name}, seed {seed}"
    try:
        outcome = run_job(job, seed, args)
    except Exception:  # the other runs go on
        print(f"{name} failed:\n{traceback.format_exc()}", flush=True)
        return False
    outcome.save(outcome_path(args.out, job.data, job.name, seed))
    print(f"{name}: {outcome.epochs} epochs in {outcome.seconds:.0f} s", flush=True)
    return True


def without_outliers(rows: LabelledFlows) -> tuple[Split, LabelledFlows]:
    """Clean all rows, then split at random. Also give the outliers that would have been tested."""
    rows = rows.take(Deduplicate().keep(Part(rows.features, rows.labels), seed=0))
    filled = np.where(np.isnan(rows.features), np.nanmean(rows.features, axis=0), rows.features)
    kept = LocalOutliers().keep(Part(filled, rows.labels), seed=0)
    test = np.random.default_rng(0).random(len(rows)) < PAPERS_TEST_SHARE
    return split_rows(rows.take(kept), SplitSettings(), test[kept]), rows.take(test & ~kept)


def run_grid_row(reduction: str, args: argparse.Namespace) -> None:
    """Fit a reduction once, as an edge recipe does, and train each classifier on its output."""
    models = runs.ON_EVERY_REDUCTION
    if reduction in runs.SELECTIONS:
        models = models | runs.ON_SELECTIONS_ONLY
    paths = {name: outcome_path(args.out, "grid", f"{reduction}-{name}") for name in models}
    if all(path.exists() for path in paths.values()):
        return
    split = split_rows(rows_of(args.data / runs.GRID_DATA), SplitSettings())
    sample = split.train.take(sample_rows(split.train.labels, runs.GRID_ROWS, seed=0))
    step = Choice.model_validate((runs.SELECTIONS | runs.AUTOENCODERS)[reduction])
    base, bundle = load_recipe("decision-tree"), args.work / "grid"
    reducing = base.model_copy(update={"steps": (*base.steps[:-1], step), "edge": True})
    reduced = train(reducing, replace(split, train=sample), bundle).split
    for name, model in models.items():
        run = train(base.overridden({"steps": [], "both.model": model}), reduced, bundle)
        outcome_of(run, {}, with_gap=True).save(paths[name])


def outcome_of(run: Run, others: dict[str, LabelledFlows], *, with_gap: bool = False) -> Outcome:
    measured, trained = measure("", run, with_gap=with_gap), run.trained
    parts = {"validation": run.split.validation, **others}
    for name, part in (("test", run.split.test), ("validation", run.split.validation)):
        parts[f"distinct {name}"] = part.take(distinct_rows(part.features)[0])
    results = {name: evaluate(run.bundle, part).results for name, part in parts.items()}
    stages = trained.binary, trained.multiclass
    return Outcome(
        scores={
            name: Scores.of(each) for name, each in {"test": measured.results, **results}.items()
        },
        columns=len(trained.inputs),
        parameters=trained.parameters,
        epochs=[len(stage.model.history.curves.get("loss", ())) for stage in stages],
        training_rows=[sum(stage.counts_after.values()) for stage in stages],
        budget_limited=trained.budget_limited,
        bfloat16=bool(trained.recipe.binary.model.settings.get("bfloat16")),
        device=device_name(),
        seconds=trained.seconds,
        cpu_seconds=trained.cpu_seconds,
        flows_per_cpu_second=measured.flows_per_cpu_second,
        rmse_gap=measured.rmse_gap,
    )


def due(args: argparse.Namespace) -> list[tuple[runs.Job, int]]:
    """Give the unfinished runs, by seed and then in the order of the patterns."""
    found = {
        outcome_path(args.out, job.data, job.name, seed): (job, seed)
        for seed in args.seeds
        for pattern in args.only
        for job in runs.JOBS
        if fnmatch.fnmatch(f"{job.data}/{job.name}", pattern)
    }
    return [each for path, each in found.items() if not path.exists()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--data", type=Path, required=True, help="a folder for each data set")
    add("--out", type=Path, default=outcomes.FOLDER, help="for the figures")
    add("--work", type=Path, default=Path("build/papers"), help="for checkpoints")
    add("--only", nargs="*", default=["*"], help="such as 'kdd99/*' or 'grid/AE1'")
    add("--bfloat16", action="store_true", help="quicker on a processor that has it")
    add("--seeds", type=int, nargs="+", default=runs.SEEDS)
    add("--budget", type=float, default=runs.BUDGET, help="seconds for each run")
    add("--processes", type=int, default=1, help="runs at a time; they can share a GPU")
    args = parser.parse_args()
    with ProcessPoolExecutor(args.processes, get_context("spawn")) as pool:
        started = [pool.submit(run_and_save, job, seed, args) for job, seed in due(args)]
    for reduction in runs.SELECTIONS | runs.AUTOENCODERS:
        if any(fnmatch.fnmatch(f"grid/{reduction}", pattern) for pattern in args.only):
            run_grid_row(reduction, args)
    sys.exit(not all(each.result() for each in started))


if __name__ == "__main__":
    main()
