"""One self-contained HTML page on one or more evaluations."""

from collections.abc import Sequence
from pathlib import Path

import jinja2

from flowsieve.outputs import save_report, writing
from flowsieve_training.datasets.labelled import BENIGN
from flowsieve_training.evaluation.metrics import Results
from flowsieve_training.evaluation.report_charts import detection_charts, training_charts
from flowsieve_training.evaluation.scoring import Evaluation
from flowsieve_training.evaluation.tables import Figures, result_figures
from flowsieve_training.fitting import FittedStage, Trained

Entry = tuple[str, Evaluation, Trained | None]
"""A name, its evaluation, and its training if that was part of this run."""

_Confusion = tuple[Sequence[str], Sequence[Sequence[int]]]
_Counts = dict[str, tuple[int, int]]


def write_report(path: Path, entries: Sequence[Entry], summary: Figures | None = None) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template("report.html").render(
        summary=summary,
        charts=detection_charts({name: evaluation for name, evaluation, _ in entries}),
        entries=[_section(*entry) for entry in entries],
    )
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    save_report(path, page.encode(errors="replace").decode())  # a file's name need not be UTF-8


def _section(name: str, evaluation: Evaluation, trained: Trained | None) -> dict[str, object]:
    section = {
        "name": name,
        "results": evaluation.results,
        "tables": result_figures(evaluation.results),
        "confusions": _confusions(evaluation.results),
        "trained": trained,
    }
    if trained:
        stages = {
            "stage 1": trained.binary.model.history,
            "stage 2": trained.multiclass.model.history,
        }
        section["charts"] = training_charts({**stages, **trained.step_histories})
        section["counts"] = _counts(trained)
    return section


def _confusions(results: Results) -> dict[str, _Confusion]:
    binary = results.binary
    two_by_two = [
        [binary.benign - binary.false_positives, binary.false_positives],
        [binary.missed, binary.attacks - binary.missed],
    ]
    return {
        "Stage 1": ([BENIGN, "attack"], two_by_two),
        "Stage 2, on true attacks": (results.multiclass.labels, results.multiclass.confusion),
        "End to end": (results.end_to_end.labels, results.end_to_end.confusion),
    }


def _counts(trained: Trained) -> dict[str, _Counts]:
    phases: dict[str, Trained | FittedStage] = {
        "Shared steps": trained,
        "Stage 1": trained.binary,
        "Stage 2": trained.multiclass,
    }
    return {
        title: {
            name: (count, phase.counts_after[name]) for name, count in phase.counts_before.items()
        }
        for title, phase in phases.items()
    }
