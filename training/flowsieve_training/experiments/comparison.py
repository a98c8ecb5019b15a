"""What sets trained recipes apart: accuracy, size, cost and overfitting."""

import time
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from flowsieve.arrays import Matrix
from flowsieve.detection.bundle import Bundle
from flowsieve_training.datasets.labelled import LabelledFlows
from flowsieve_training.evaluation.metrics import Results
from flowsieve_training.evaluation.tables import Figures, decimal, percent
from flowsieve_training.training import Run

_TIMED_ROWS = 1000
_TIMED_SECONDS = 0.25
_GAP_ROWS = 20_000


class Measured(BaseModel):
    name: str
    results: Results
    parameters: int
    cpu_seconds: float
    budget_limited: bool
    flows_per_cpu_second: float
    rmse_gap: float | None = None
    """The root mean squared error of the attack score on test rows, less that on training rows."""


def measure(name: str, run: Run, *, with_gap: bool = True) -> Measured:
    assert run.evaluation is not None
    gap = None
    if with_gap:
        seen = _sample(run.split.train, _GAP_ROWS)
        scores = run.bundle.score(seen.features_for(run.bundle.manifest.inputs)).score
        on_test = _rmse(run.evaluation.score - run.evaluation.is_attack)
        gap = on_test - _rmse(scores - (seen.labels > 0))
    return Measured(
        name=name,
        results=run.evaluation.results,
        parameters=run.trained.parameters,
        cpu_seconds=run.trained.cpu_seconds,
        budget_limited=run.trained.budget_limited,
        flows_per_cpu_second=_speed(run.bundle, _sample(run.split.test, _TIMED_ROWS)),
        rmse_gap=gap,
    )


def comparison_figures(title: str, measured: Sequence[Measured]) -> Figures:
    header = ("Recipe", "Recall", "False-positive rate", "Stage 2 accuracy", "End to end")
    return Figures(
        title,
        (*header, "Macro-F1", "RMSE gap", "Parameters", "Training CPU s", "Flows per CPU s"),
        [
            (
                each.name + (" (budget-limited)" if each.budget_limited else ""),
                percent(each.results.binary.recall),
                percent(each.results.binary.false_positive_rate),
                percent(each.results.best_guess_accuracy),
                percent(each.results.end_to_end.accuracy),
                decimal(each.results.end_to_end.macro_f1),
                decimal(each.rmse_gap, 4),
                f"{each.parameters:,}",
                f"{each.cpu_seconds:,.1f}",
                rounded_rate(each.flows_per_cpu_second),
            )
            for each in measured
        ],
    )


def rounded_rate(rate: float) -> str:
    """Two digits are all that so short a timing can give."""
    return f"{float(f'{rate:.2g}'):,.0f}"


def _speed(bundle: Bundle, rows: LabelledFlows) -> float:
    """Time the scaler and both stages, on rows that are already parsed."""
    features = rows.features_for(bundle.manifest.inputs)
    started, scored = time.process_time(), 0
    while (spent := time.process_time() - started) < _TIMED_SECONDS:
        scored += len(bundle.score(features).score)
    return scored / spent


def _sample(rows: LabelledFlows, size: int) -> LabelledFlows:
    return rows.take(np.random.default_rng(0).permutation(len(rows))[:size])


def _rmse(errors: Matrix) -> float:
    return float(np.sqrt(np.mean(np.square(errors, dtype=np.float64))))
