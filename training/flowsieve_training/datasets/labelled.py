"""Labelled flows in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Final, Self

import numpy as np

from flowsieve.arrays import Indexes, Mask, Matrix
from flowsieve.detection.manifest import AttackClass
from flowsieve.schema import Input, View

BENIGN: Final = "benign"


@dataclass(frozen=True)
class LabelledFlows:
    view: View
    inputs: tuple[Input, ...]
    classes: tuple[AttackClass, ...]
    source_names: tuple[str, ...]
    """The data sets or captures that were pooled."""
    features: Matrix
    labels: Indexes
    """0 is benign, and `n` is `classes[n - 1]`."""
    sources: Indexes
    official_test: Mask
    files: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each file that was read."""
    file_sizes: tuple[int, ...] = ()
    """How many rows each gave, in the order they were read."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    """How many records of those files are not here, by reason."""
    unused_columns: Mapping[str, list[str]] = field(default_factory=dict)
    """The files' columns that are not among the inputs, by reason."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def label_names(self) -> tuple[str, ...]:
        return (BENIGN, *(attack.name for attack in self.classes))

    def take(self, rows: Indexes | Mask) -> Self:
        return replace(
            self,
            features=self.features[rows],
            labels=self.labels[rows],
            sources=self.sources[rows],
            official_test=self.official_test[rows],
        )

    def features_for(self, inputs: Sequence[Input]) -> Matrix:
        """Lay the rows out as a bundle with these inputs takes them."""
        positions = {own.name: position for position, own in enumerate(self.inputs)}
        features = self.features.take([positions[wanted.name] for wanted in inputs], axis=1)
        for column, wanted in enumerate(inputs):
            words = self.inputs[positions[wanted.name]].vocabulary
            if words is not None and wanted.vocabulary is not None:
                known = {word: code for code, word in enumerate(wanted.vocabulary)}
                codes = np.array([*(known.get(word, -1) for word in words), -1])
                features[:, column] = codes[np.nan_to_num(features[:, column], nan=-1).astype(int)]
        return features


def joined(parts: Sequence[LabelledFlows]) -> LabelledFlows:
    """Put parts of the same rows back together."""
    return replace(
        parts[0],
        features=np.concatenate([part.features for part in parts]),
        labels=np.concatenate([part.labels for part in parts]),
        sources=np.concatenate([part.sources for part in parts]),
        official_test=np.concatenate([part.official_test for part in parts]),
    )
