"""Write the finished runs' figures into benchmarks/papers/README.md and docs/papers.md.

python -m benchmarks papers.tables [--outcomes DIR]
"""

import argparse
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from benchmarks.papers import outcomes, runs
from benchmarks.papers.outcomes import Outcome, outcome_path

from flowsieve_training.evaluation.tables import Figures, decimal, percent
from flowsieve_training.experiments.comparison import rounded_rate

FULL_PAGE = Path(__file__).with_name("README.md")
MANUAL_PAGE = Path(__file__).parents[2] / "docs" / "papers.md"
GENERATED = re.compile(r"(?<=<!-- tables -->\n).*?(?=<!-- end of tables -->)", re.DOTALL)

SHARES = {"Stage 1": "stage_1", "Stage 2": "stage_2", "End to end": "end_to_end"}
RATES = {"Recall": "recall", "FPR": "false_positive_rate"}

Finished = list[tuple[runs.Job, list[Outcome]]]


def finished(folder: Path, jobs: Sequence[runs.Job]) -> Finished:
    """Give each job that has run, with an outcome for each of its seeds."""
    found = []
    for job in sorted(jobs, key=lambda job: (runs.DATA_SETS.index(job.data), job.name)):
        paths = (outcome_path(folder, job.data, job.name, seed) for seed in runs.SEEDS)
        if seeds := [outcome for path in paths if (outcome := outcomes.load(path))]:
            found.append((job, seeds))
    return found


def leading_part(job: runs.Job, part: str) -> str:
    """In NF-BoT-IoT-v2 a few repeated rows would decide every figure."""
    return f"distinct {part}" if job.data == runs.IOT else part


def shares(seeds: list[Outcome], part: str, columns: dict[str, str] = SHARES) -> Iterator[str]:
    for name in columns.values():
        values = [getattr(each.scores[part], name) for each in seeds]
        spread = f" ±{50 * np.ptp(values):.2f}" if len(values) > 1 else ""
        yield percent(np.mean(values)) + spread


def named(job: runs.Job, seeds: list[Outcome]) -> tuple[str, str]:
    return job.data, job.name + " †" * any(each.budget_limited for each in seeds)


def by_stage(counts: list[int]) -> str:
    return " / ".join(f"{count:,}" for count in counts if count) or "-"


def headline(folder: Path) -> Figures:
    rows = [
        (*named(job, seeds), job.claimed, *shares(seeds, leading_part(job, "test")))
        for job, seeds in finished(folder, (*runs.PUBLISHED, *runs.TUNED, *runs.REFERENCES))
    ]
    return Figures("Full runs", ("Data", "Recipe", "Paper", *SHARES), rows)


def details(done: Finished) -> Figures:
    header = ("Data", "Recipe", "Paper", *SHARES, *RATES, "Macro-F1", "Parameters", "Epochs")
    rows = []
    for job, seeds in done:
        first, part = seeds[0], leading_part(job, "test")
        rows.append(
            (
                *named(job, seeds),
                job.claimed,
                *shares(seeds, part, SHARES | RATES),
                decimal(np.mean([each.scores[part].macro_f1 for each in seeds])),
                f"{first.parameters:,}",
                by_stage(first.epochs),
                f"{first.cpu_seconds:.0f}",
                rounded_rate(first.flows_per_cpu_second),
            )
        )
    return Figures("Test part", (*header, "CPU s", "Flows/s"), rows)


def on_part(title: str, done: Finished, part: str, data_sets: Sequence[str]) -> Figures:
    rows = [
        (*named(job, seeds), f"{seeds[0].scores[part].flows:,}", *shares(seeds, part))
        for job, seeds in done
        if job.data in data_sets and part in seeds[0].scores
    ]
    return Figures(title, ("Data", "Recipe", "Flows", *SHARES), rows)


def ablations(folder: Path) -> Figures:
    rows = [
        (
            *named(job, seeds),
            *shares(seeds, leading_part(job, "validation")),
            by_stage(seeds[0].training_rows),
        )
        for job, seeds in finished(folder, runs.ABLATIONS)
    ]
    title = "Each recipe's steps before one small network, on the validation part"
    return Figures(title, ("Data", "Recipe", *SHARES, "Rows an epoch"), rows)


def grid(folder: Path, title: str, shown: Callable[[Outcome], str]) -> Figures:
    models = runs.ON_EVERY_REDUCTION | runs.ON_SELECTIONS_ONLY
    rows = []
    for name in runs.SELECTIONS | runs.AUTOENCODERS:
        cells = [outcomes.load(outcome_path(folder, "grid", f"{name}-{model}")) for model in models]
        if cells[0]:
            rows.append((name, str(cells[0].columns), *(shown(c) if c else "-" for c in cells)))
    return Figures(f"Paper 3's grid: {title}", ("Reduction", "Columns", *models), rows)


def all_tables(folder: Path) -> list[Figures]:
    done = finished(folder, [job for job in runs.JOBS if job not in runs.ABLATIONS])
    return [
        details(done),
        on_part("Test part with its repeats", done, "test", [runs.IOT]),
        on_part("Distinct test rows", done, "distinct test", ["kdd99"]),
        on_part("Validation rows of the training file", done, "validation", ["nsl-kdd", "kdd99"]),
        on_part("Outliers that paper 1 removes from its test rows", done, "outliers", [runs.CIC]),
        ablations(folder),
        grid(folder, "accuracy", lambda each: percent(each.scores["test"].end_to_end)),
        grid(folder, "RMSE gap", lambda each: decimal(each.rmse_gap)),
    ]


def write(page: Path, tables: Sequence[Figures]) -> None:
    text = "".join(f"{figures.markdown()}\n\n" for figures in tables if figures.rows)
    page.write_text(GENERATED.sub(lambda _: text, page.read_text("utf-8")), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--outcomes", type=Path, default=outcomes.FOLDER)
    folder = parser.parse_args().outcomes
    write(FULL_PAGE, all_tables(folder))
    write(MANUAL_PAGE, [headline(folder)])


if __name__ == "__main__":
    main()
