"""A data set says where the labels are and what they mean. The service's readers do the rest."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowsieve.arrays import Indexes
from flowsieve.detection.bundle import file_digest
from flowsieve.detection.manifest import AttackClass
from flowsieve.flows.flows import Flows
from flowsieve.flows.plan import Target
from flowsieve.flows.reader import read_file
from flowsieve.schema import Input, View
from flowsieve_training.core.registry import Settings, TrainingDataError
from flowsieve_training.core.task import Progress, quiet
from flowsieve_training.datasets.labelled import BENIGN, LabelledFlows

Label = AttackClass | Literal["benign"] | None
"""None is a record without a label, which is left out."""

UNLABELLED = -1
_CELL_SEPARATOR = "\x1f"


def digests(files: Iterable[Path]) -> dict[str, str]:
    """Name and hash files for a manifest."""
    return {f"{file.resolve().parent.name}/{file.name}": file_digest(file) for file in files}


class DataSet(Settings):
    view: ClassVar[View]

    @classmethod
    @abstractmethod
    def recognises(cls, file: Path) -> bool: ...

    @abstractmethod
    def inputs(self, files: Sequence[Path]) -> tuple[Input, ...]:
        """List every field that a model may learn from."""

    @abstractmethod
    def label_columns(self, file: Path) -> tuple[str, ...]: ...

    @abstractmethod
    def label(self, *cells: str) -> Label:
        """Say what one distinct set of label cells means. A blank cell is the empty text."""

    def holds_flows(self, file: Path) -> bool:
        """Tell the data in a folder from its notes."""
        return not file.name.lower().startswith(("readme", "license", "licence"))

    def is_official_test(self, file: Path) -> bool:
        return False

    def source(self, file: Path) -> str:
        """Name the data set or capture that a file is part of."""
        return file.resolve().parent.name

    def blocks(self, file: Path, inputs: tuple[Input, ...]) -> Iterator[Flows]:
        return read_file(
            file,
            [Target("training", self.view, inputs)],
            extra=self.label_columns(file),
        )

    def read(
        self,
        files: Sequence[Path],
        inputs: tuple[Input, ...] | None = None,
        progress: Progress = quiet,
    ) -> LabelledFlows:
        inputs = inputs or self.inputs(files)
        source_names = tuple(dict.fromkeys(map(self.source, files)))
        classes: list[AttackClass] = []
        left_out: Counter[str] = Counter()
        features, labels, counts = [], [], np.zeros(len(files), np.intp)
        first_fault = ""
        for number, file in enumerate(files):
            progress("Reading", number / len(files))
            columns = self.label_columns(file)
            for flows in self.blocks(file, inputs):
                codes = self._codes([flows.table.text(name) for name in columns], classes)
                labelled = codes != UNLABELLED
                kept = flows.scorable & labelled
                left_out["unscored"] += int((labelled & ~kept).sum())
                left_out["unlabelled"] += int((~labelled).sum())
                first_fault = first_fault or next(iter(flows.errors.values()), "")
                features.append(flows.features[kept])
                labels.append(codes[kept])
                counts[number] += kept.sum()
            if not counts[number]:
                cause = first_fault or f"no label in {' or '.join(columns)}"
                raise TrainingDataError(f"{file} has no labelled flow that can be read: {cause}")
        progress("Reading", 1)
        ordered = sorted(classes, key=lambda attack: attack.name.casefold())
        renumbered = np.array([0, *(ordered.index(attack) + 1 for attack in classes)])
        return LabelledFlows(
            view=self.view,
            inputs=inputs,
            classes=tuple(ordered),
            source_names=source_names,
            features=np.concatenate(features),
            labels=renumbered[np.concatenate(labels)],
            sources=np.repeat([source_names.index(self.source(file)) for file in files], counts),
            official_test=np.repeat([self.is_official_test(file) for file in files], counts),
            files=digests(files),
            file_sizes=tuple(counts.tolist()),
            left_out=+left_out,
        )

    def record_labels(
        self, file: Path, blocks: Iterable[Flows], classes: list[AttackClass]
    ) -> Indexes:
        """Label every record of a file: `UNLABELLED`, 0 for benign, or a class from 1."""
        columns = self.label_columns(file)
        codes = [self._codes(list(map(flows.table.text, columns)), classes) for flows in blocks]
        return np.concatenate([np.empty(0, np.intp), *codes])

    def _codes(self, columns: list[pa.StringArray], classes: list[AttackClass]) -> Indexes:
        """Number each record's label, adding classes not met before to `classes`."""
        joined = pc.binary_join_element_wise(*columns, _CELL_SEPARATOR, null_handling="replace")
        encoded = joined.dictionary_encode()
        known = {attack.name.casefold(): code for code, attack in enumerate(classes, 1)}
        codes = []
        for cells in encoded.dictionary.to_pylist():
            label = self.label(*(cell.strip() for cell in cells.split(_CELL_SEPARATOR)))
            if not isinstance(label, AttackClass):
                codes.append(0 if label == BENIGN else UNLABELLED)
                continue
            if label.name.casefold() not in known:
                classes.append(label)
                known[label.name.casefold()] = len(classes)
            codes.append(known[label.name.casefold()])
        rows: Indexes = encoded.indices.to_numpy()
        return np.array(codes, np.intp)[rows]
