"""What is kept of each finished run: one small JSON file."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from flowsieve.outputs import replacing
from flowsieve_training.evaluation.metrics import Results

FOLDER = Path(__file__).with_name("outcomes")


class Scores(BaseModel):
    flows: int
    stage_1: float | None
    recall: float | None
    false_positive_rate: float | None
    stage_2: float | None
    end_to_end: float | None
    macro_f1: float | None

    @classmethod
    def of(cls, results: Results) -> Self:
        return cls(
            flows=results.flows,
            stage_1=results.binary.accuracy,
            recall=results.binary.recall,
            false_positive_rate=results.binary.false_positive_rate,
            stage_2=results.best_guess_accuracy,
            end_to_end=results.end_to_end.accuracy,
            macro_f1=results.end_to_end.macro_f1,
        )


class Outcome(BaseModel):
    scores: dict[str, Scores]
    """On the `test` and `validation` parts, their `distinct` rows, and the test `outliers`."""
    columns: int
    parameters: int
    epochs: list[int]
    training_rows: list[int]
    """These two are for each stage."""
    budget_limited: bool
    bfloat16: bool
    device: str
    seconds: float
    cpu_seconds: float
    flows_per_cpu_second: float
    rmse_gap: float | None

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as stream:
            stream.write(self.model_dump_json().encode() + b"\n")


def outcome_path(folder: Path, group: str, name: str, seed: int = 0) -> Path:
    return folder / group / f"{name}.{seed}.json"


def load(path: Path) -> Outcome | None:
    return Outcome.model_validate_json(path.read_text()) if path.exists() else None
