"""Train the papers' systems on the public data sets, and print the tables of docs/papers.md.

    OMP_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 TF_NUM_INTEROP_THREADS=1 \\
        python -m benchmarks.papers.results --data ../shared/data --out build/papers

Each finished run is kept in --out and not repeated, so the command may be stopped and resumed.
"""

import argparse
import fnmatch
import tempfile
import time
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from benchmarks.papers import runs
from benchmarks.papers.tables import Outcome, outcome_path, tables

from flowsieve.errors import FlowsieveError
from flowsieve_training.balancing.filters import Deduplicate, LocalOutliers
from flowsieve_training.core.registry import Choice
from flowsieve_training.core.task import Part
from flowsieve_training.datasets.labelled import LabelledFlows
from flowsieve_training.datasets.loading import read_rows
from flowsieve_training.datasets.sampling import distinct_rows, sample_rows
from flowsieve_training.datasets.split import Split, SplitSettings, split_rows
from flowsieve_training.evaluation.scoring import evaluate
from flowsieve_training.evaluation.tables import Figures, percent
from flowsieve_training.experiments.comparison import measure
from flowsieve_training.recipe import Recipe, load_recipe
from flowsieve_training.training import Run, train

PAPERS_TEST_SHARE = 0.15


@lru_cache(maxsize=1)
def rows_of(folder: Path) -> LabelledFlows:
    return read_rows(Choice(name="auto"), [folder])


def run_job(job: runs.Job, data: Path, scale: float) -> Outcome:
    budget = {"time_budget": job.budget and job.budget * scale, "budget_clock": "cpu"}
    recipe = load_recipe(job.recipe).overridden({**job.settings, **budget})
    rows = rows_of(data / job.data)
    split, outliers = split_rows(rows, SplitSettings()), None
    if job.outliers_first:
        split, outliers = without_outliers(rows)
        recipe = recipe.overridden({"steps.lof.enabled": False})
    run = trained(recipe, split)
    outcome = outcome_of(job.name, run, with_gap=False)
    if outliers is not None:
        outcome.on_outliers = evaluate(run.bundle, outliers).results
    distinct = split.test.take(distinct_rows(split.test.features)[0])
    if len(distinct) < len(split.test) / 2:
        outcome.on_distinct = evaluate(run.bundle, distinct).results
    if rows.official_test.any() and not rows.official_test.all():
        outcome.on_validation = evaluate(run.bundle, split.validation).results
    return outcome


def without_outliers(rows: LabelledFlows) -> tuple[Split, LabelledFlows]:
    """Clean all rows, then split at random. Also give the outliers that would have been tested."""
    rows = rows.take(Deduplicate().keep(Part(rows.features, rows.labels), seed=0))
    filled = np.where(np.isnan(rows.features), np.nanmean(rows.features, axis=0), rows.features)
    kept = LocalOutliers().keep(Part(filled, rows.labels), seed=0)
    test = np.random.default_rng(0).random(len(rows)) < PAPERS_TEST_SHARE
    return split_rows(rows.take(kept), SplitSettings(), test[kept]), rows.take(test & ~kept)


def run_grid_row(reduction: str, data: Path, out: Path) -> None:
    """Fit a reduction once, as an edge recipe does, and train each classifier on its output."""
    models = runs.ON_EVERY_REDUCTION
    if reduction in runs.SELECTIONS:
        models = models | runs.ON_SELECTIONS_ONLY
    paths = {name: outcome_path(out, "grid", f"{reduction}-{name}") for name in models}
    if all(path.exists() for path in paths.values()):
        return
    split = split_rows(rows_of(data / runs.GRID_DATA), SplitSettings())
    sample = split.train.take(sample_rows(split.train.labels, runs.GRID_ROWS, seed=0))
    step = Choice.model_validate((runs.SELECTIONS | runs.AUTOENCODERS)[reduction])
    base = load_recipe("decision-tree")
    reducing = base.model_copy(update={"steps": (*base.steps[:-1], step), "edge": True})
    reduced = trained(reducing, replace(split, train=sample)).split
    for name, model in models.items():
        run = trained(base.overridden({"steps": [], "both.model": model}), reduced)
        save(paths[name], outcome_of(name, run, with_gap=True))


def ceilings(data: Path) -> Figures:
    """Equal rows get one answer, so where their labels differ no model can be right on all."""
    found = []
    for name in runs.DATA_SETS:
        test = split_rows(rows_of(data / name), SplitSettings()).test
        which = distinct_rows(test.features)[1]
        counts = np.zeros((which.max() + 1, len(test.label_names)))
        np.add.at(counts, (which, test.labels), 1)
        best = counts.max(axis=1).sum() / len(test)
        found.append((name, f"{len(test):,}", f"{len(counts):,}", percent(best)))
    return Figures(
        "Test parts", ("Data set", "LabelledFlows", "Distinct", "Best possible accuracy"), found
    )


def trained(recipe: Recipe, split: Split) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        return train(recipe, split, Path(folder, recipe.name))


def outcome_of(name: str, run: Run, *, with_gap: bool) -> Outcome:
    stages = run.trained.binary, run.trained.multiclass
    return Outcome(
        measured=measure(name, run, with_gap=with_gap),
        columns=len(run.trained.inputs),
        accuracies=[stage.model.history.curves.get("val_accuracy", []) for stage in stages],
        stopped=[stage.model.history.budget_limited for stage in stages],
        recipe=run.trained.recipe.model_dump(mode="json"),
    )


def save(path: Path, outcome: Outcome) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".part")
    draft.write_text(outcome.model_dump_json())
    draft.replace(path)
    print(f"{path.parent.name}/{path.stem} done at {time.process_time():.0f} CPU s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="a folder for each data set")
    parser.add_argument("--out", type=Path, default=Path("build/papers"))
    parser.add_argument("--only", nargs="*", default=["*"], help="such as 'kdd99/*' or 'grid/AE1'")
    parser.add_argument("--scale", type=float, default=1, help="multiply every budget by this")
    args = parser.parse_args()
    for pattern in args.only:
        for job in runs.JOBS:
            path = outcome_path(args.out, job.data, job.name)
            if fnmatch.fnmatch(f"{job.data}/{job.name}", pattern) and not path.exists():
                try:
                    save(path, run_job(job, args.data, args.scale))
                except FlowsieveError as error:
                    print(f"{job.data}/{job.name} failed: {error}", flush=True)
        for reduction in runs.SELECTIONS | runs.AUTOENCODERS:
            if fnmatch.fnmatch(f"grid/{reduction}", pattern):
                run_grid_row(reduction, args.data, args.out)
    print("\n\n".join(figures.markdown() for figures in (ceilings(args.data), *tables(args.out))))


if __name__ == "__main__":
    main()
