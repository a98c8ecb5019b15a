"""Training, validation and test parts, with equal rows kept on one side."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from flowsieve.arrays import Indexes, Mask, Matrix
from flowsieve_training.core.registry import Settings, TrainingDataError
from flowsieve_training.datasets.labelled import LabelledFlows

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_ROWS_PER_PASS = 16_384


class SplitSettings(Settings):
    folds: int = Field(5, ge=2, description="One fold in this many is the test part.")
    fold: int = Field(0, ge=0, description="Which one.")
    validation: float = Field(0.1, ge=0, le=0.5, description="The share of the other rows.")
    test_sources: tuple[str, ...] = Field((), description="Test on these data sets, whole.")
    seed: int = Field(0, ge=0, description="Apart from the recipe's, so recipes share a split.")

    @model_validator(mode="after")
    def _fold_exists(self) -> Self:
        if self.fold >= self.folds:
            raise ValueError(f"fold must be below folds ({self.folds})")
        return self


@dataclass(frozen=True)
class Split:
    train: LabelledFlows
    validation: LabelledFlows
    test: LabelledFlows
    method: str


def split_rows(rows: LabelledFlows, settings: SplitSettings, test: Mask | None = None) -> Split:
    """Split by the settings. A `test` mask replaces their choice of test rows."""
    groups = np.unique(row_hashes(rows.features), return_inverse=True)[1]
    strata = rows.sources * len(rows.label_names) + rows.labels
    random = np.random.default_rng(settings.seed)
    if test is not None:
        method = "chosen rows"
    elif settings.test_sources:
        test = _of_sources(rows, settings.test_sources)
        method = f"{', '.join(settings.test_sources)} left out whole"
    elif rows.official_test.any() and not rows.official_test.all():
        test, method = rows.official_test, "the official test files"
    else:
        test = _assign_folds(groups, strata, settings.folds, random) == settings.fold
        method = f"fold {settings.fold} of {settings.folds}, equal rows kept together"
    validation = np.zeros(len(rows), bool)
    if settings.validation and not test.all():
        folds = round(1 / settings.validation)
        validation[~test] = _assign_folds(groups[~test], strata[~test], folds, random) == 0
    train = ~test & ~validation
    # A class that is too small to share is of more use in training.
    unlearnt = validation & ~np.isin(rows.labels, rows.labels[train])
    returned = validation & np.isin(groups, groups[unlearnt])
    return Split(
        rows.take(train | returned), rows.take(validation & ~returned), rows.take(test), method
    )


def row_hashes(features: Matrix) -> NDArray[np.uint64]:
    """Give equal rows, and in practice only those, the same number."""
    hashes = np.zeros(len(features), np.uint64)
    for start in range(0, len(features), _ROWS_PER_PASS):
        block = features[start : start + _ROWS_PER_PASS]
        # Zero and NaN each have more than one bit pattern.
        bits = np.where(np.isnan(block), np.float32("nan"), block + np.float32(0)).view(np.uint32)
        mixed = hashes[start : start + _ROWS_PER_PASS]
        for column in bits.T:
            mixed ^= column
            mixed *= _MIXER
            mixed ^= mixed >> np.uint64(29)
    return hashes


def _assign_folds(
    groups: Indexes, strata: Indexes, folds: int, random: np.random.Generator
) -> Indexes:
    """Assign each stratum's groups to folds in turn, largest first, so that folds are even."""
    _, first, group_of_row, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    order = np.lexsort((random.random(len(first)), -sizes, strata[first]))
    fold = np.empty(len(first), np.intp)
    fold[order] = (np.arange(len(first)) + random.integers(folds)) % folds
    return fold[group_of_row]


def _of_sources(rows: LabelledFlows, names: tuple[str, ...]) -> Mask:
    for name in names:
        if name not in rows.source_names:
            raise TrainingDataError(f"{name!r} is not one of {', '.join(rows.source_names)}")
    return np.isin(rows.sources, [rows.source_names.index(name) for name in names])
