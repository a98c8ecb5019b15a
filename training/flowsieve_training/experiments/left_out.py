"""How a recipe does on what it never saw: it is trained again without each family or data set."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from flowsieve.arrays import Mask
from flowsieve.detection.manifest import UNKNOWN
from flowsieve_training.core.registry import TrainingDataError
from flowsieve_training.core.task import Progress, quiet
from flowsieve_training.datasets.labelled import BENIGN, LabelledFlows, joined
from flowsieve_training.datasets.split import Split, split_rows
from flowsieve_training.evaluation.metrics import mean, recall_at, share
from flowsieve_training.evaluation.scoring import Evaluation
from flowsieve_training.evaluation.tables import Figures, percent
from flowsieve_training.recipe import Recipe
from flowsieve_training.training import train

Unit = Literal["family", "data-set"]

_FALSE_POSITIVE_RATE = 0.01
_SAME_NETWORK_SUFFIX = "-corrected"


class Round(BaseModel):
    attacks: int
    benign: int
    recall: float | None
    false_positive_rate: float | None
    recall_at_1_percent: float | None
    detected: int
    unknown_share: float | None
    """Of the detected attacks, those called `unknown`."""


class LeftOut(BaseModel):
    unit: Unit
    rounds: dict[str, Round]
    mean_recall_at_1_percent: float | None
    mean_unknown_share: float | None

    def figures(self) -> Figures:
        header = ["Left out", "Attacks", "Recall", "False-positive rate"]
        header += ["Recall at 1% false positives", "Detected", "Of those, called unknown"]
        rows = [
            (
                name,
                f"{each.attacks:,}",
                *map(percent, (each.recall, each.false_positive_rate, each.recall_at_1_percent)),
                f"{each.detected:,}",
                percent(each.unknown_share),
            )
            for name, each in self.rounds.items()
        ]
        recall, unknown = percent(self.mean_recall_at_1_percent), percent(self.mean_unknown_share)
        rows.append(("mean", "", "", "", recall, "", unknown))
        return Figures(f"Each {self.unit.replace('-', ' ')} left out of training", header, rows)


def leave_out(recipe: Recipe, split: Split, unit: Unit, progress: Progress = quiet) -> LeftOut:
    names = _choices(split.train, unit)
    activity = f"Leaving out each {unit.replace('-', ' ')}"
    rounds = {}
    recipe = recipe.overridden({"replay_rows": 0})
    for number, (name, parts) in enumerate(_splits(recipe, split, unit, names)):
        progress(activity, number / len(names))
        with tempfile.TemporaryDirectory() as folder:
            evaluation = train(recipe, parts, Path(folder) / "bundle").evaluation
        assert evaluation is not None
        rounds[name] = _round(evaluation)
    progress(activity, 1)
    return LeftOut(
        unit=unit,
        rounds=rounds,
        mean_recall_at_1_percent=mean([each.recall_at_1_percent for each in rounds.values()]),
        mean_unknown_share=mean([each.unknown_share for each in rounds.values()]),
    )


def _choices(rows: LabelledFlows, unit: Unit) -> list[str]:
    """List what can be left out in turn."""
    names = _families(rows)[1:] if unit == "family" else _networks(rows)
    if len(set(names)) < 2:
        raise TrainingDataError(
            f"leaving out a {unit.replace('-', ' ')} takes at least two, and this data has only "
            f"{', '.join(set(names)) or 'none'}"
            + (". Each folder is one data set" if unit == "data-set" else "")
        )
    return sorted(set(names))


def _splits(
    recipe: Recipe, split: Split, unit: Unit, names: list[str]
) -> Iterator[tuple[str, Split]]:
    rows = joined([split.train, split.validation, split.test])

    def of(part: LabelledFlows, name: str) -> Mask:
        if unit == "family":
            return np.isin(_families(part), name)[part.labels]
        return np.isin(_networks(part), name)[part.sources]

    for name in names:
        if unit == "data-set":
            yield name, split_rows(rows, recipe.split, test=of(rows, name))
            continue
        fitted, validation = (
            part.take(~of(part, name)) for part in (split.train, split.validation)
        )
        test = joined([rows.take(of(rows, name)), split.test.take(split.test.labels == 0)])
        yield name, Split(fitted, validation, test, split.method)


def _families(rows: LabelledFlows) -> list[str]:
    """Name each label's family. A class without one stands for itself."""
    families = [each.name if each.family == UNKNOWN else each.family for each in rows.classes]
    return [BENIGN, *families]


def _networks(rows: LabelledFlows) -> list[str]:
    """A corrected release holds the same packets as its original, so they leave together."""
    return [name.removesuffix(_SAME_NETWORK_SUFFIX) for name in rows.source_names]


def _round(evaluation: Evaluation) -> Round:
    binary, attack = evaluation.results.binary, evaluation.is_attack
    detected = attack & evaluation.detected
    return Round(
        attacks=binary.attacks,
        benign=binary.benign,
        recall=binary.recall,
        false_positive_rate=binary.false_positive_rate,
        recall_at_1_percent=recall_at(
            _FALSE_POSITIVE_RATE, evaluation.score[~attack], evaluation.score[attack]
        ),
        detected=int(detected.sum()),
        unknown_share=share(evaluation.unknown[detected].sum(), detected.sum()),
    )
