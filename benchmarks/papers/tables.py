"""What is kept of each run of the papers' systems, and the tables made from it."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from benchmarks.papers import runs
from pydantic import BaseModel, JsonValue

from flowsieve_training.evaluation.metrics import Results
from flowsieve_training.evaluation.tables import Figures, decimal, percent
from flowsieve_training.experiments.comparison import Measured, rounded_rate

SETTLED_AFTER = 5


class Outcome(BaseModel):
    measured: Measured
    columns: int
    accuracies: list[list[float]]
    """For each stage, on the validation rows after each epoch."""
    stopped: list[bool]
    """For each stage, whether the budget ended its training."""
    recipe: dict[str, JsonValue]
    on_outliers: Results | None = None
    on_distinct: Results | None = None
    on_validation: Results | None = None

    @property
    def budget_limited(self) -> bool:
        """A stage has converged once several epochs in a row brought no better accuracy."""
        return any(
            stopped and (not curve or max(curve) not in curve[:-SETTLED_AFTER])
            for stopped, curve in zip(self.stopped, self.accuracies, strict=True)
        )


def outcome_path(out: Path, group: str, name: str) -> Path:
    return out / group / f"{name}.json"


def tables(out: Path) -> Iterator[Figures]:
    done = [(job, found) for job in runs.JOBS if (found := _load(out, job.data, job.name))]
    for data in runs.DATA_SETS:
        rows = [_row(job, each) for job, each in done if job.data == data]
        header = ("Recipe", "Paper", "Stage 1", "Recall", "FPR", "Stage 2", "End to end")
        yield Figures(data, (*header, "Macro-F1", "Parameters", "Epochs", "CPU s", "Flows/s"), rows)
    yield Figures(
        "What removing outliers before the split adds",
        ("Recipe", "Test rows", "Flows", "Stage 1", "Stage 2", "End to end"),
        [
            (job.name, *_accuracies(title, *parts))
            for job, each in done
            if each.on_outliers
            for title, parts in {
                "without outliers": [each.measured.results],
                "with them": [each.measured.results, each.on_outliers],
            }.items()
        ],
    )
    header = ("Recipe", "Flows", "Stage 1", "Stage 2", "End to end")
    for title, other_rows in {
        "Distinct test rows": lambda o: o.on_distinct,
        "Validation rows, which come from the training file": lambda o: o.on_validation,
    }.items():
        yield Figures(
            title,
            header,
            [
                _accuracies(f"{job.data} {job.name}", results)
                for job, each in done
                if (results := other_rows(each))
            ],
        )
    yield _grid(out, "Accuracy", lambda each: percent(each.results.end_to_end.accuracy))
    yield _grid(out, "RMSE gap", lambda each: decimal(each.rmse_gap))


def _row(job: runs.Job, outcome: Outcome) -> tuple[str, ...]:
    measured = outcome.measured
    results = measured.results
    return (
        job.name + (" †" if outcome.budget_limited else ""),
        job.claimed,
        percent(results.binary.accuracy),
        percent(results.binary.recall),
        percent(results.binary.false_positive_rate),
        percent(results.best_guess_accuracy),
        percent(results.end_to_end.accuracy),
        decimal(results.end_to_end.macro_f1),
        f"{measured.parameters:,}",
        " / ".join(str(len(curve)) for curve in outcome.accuracies if curve) or "-",
        f"{measured.cpu_seconds:.0f}",
        rounded_rate(measured.flows_per_cpu_second),
    )


def _accuracies(name: str, *parts: Results) -> tuple[str, ...]:
    flows, attacks = [part.flows for part in parts], [part.binary.attacks for part in parts]
    return (
        name,
        f"{sum(flows):,}",
        percent(np.average([part.binary.accuracy for part in parts], weights=flows)),
        percent(np.average([part.best_guess_accuracy for part in parts], weights=attacks)),
        percent(np.average([part.end_to_end.accuracy for part in parts], weights=flows)),
    )


def _grid(out: Path, title: str, shown: Callable[[Measured], str]) -> Figures:
    models = runs.ON_EVERY_REDUCTION | runs.ON_SELECTIONS_ONLY
    rows = []
    for reduction in runs.SELECTIONS | runs.AUTOENCODERS:
        cells = [_load(out, "grid", f"{reduction}-{model}") for model in models]
        if cells[0]:
            figures = (shown(cell.measured) if cell else "-" for cell in cells)
            rows.append((reduction, str(cells[0].columns), *figures))
    return Figures(title, ("Reduction", "Columns", *models), rows)


def _load(out: Path, group: str, name: str) -> Outcome | None:
    path = outcome_path(out, group, name)
    return Outcome.model_validate_json(path.read_text()) if path.exists() else None
