"""Labelled CICFlowMeter files: CICIDS2017, its corrected release, CSE-CIC-IDS2018, CIC-DDoS2019."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from flowsieve.arrays import Matrix
from flowsieve.errors import FlowsieveError
from flowsieve.flows.feed import Presence, name_key
from flowsieve.flows.feeds import cic, recognise
from flowsieve.flows.reader import read_header
from flowsieve.schema import Input
from flowsieve_training.core.task import Progress, quiet
from flowsieve_training.datasets import cic_labels
from flowsieve_training.datasets.base import DataSet, Label
from flowsieve_training.datasets.labelled import BENIGN, LabelledFlows

_ROUNDED_FROM = 1e7


class Cic(DataSet):
    view = "cic"

    label_column: str = "Label"
    benign_label: str = "BENIGN"

    @classmethod
    def recognises(cls, file: Path) -> bool:
        try:
            return recognise(read_header(file)) is cic.FEED
        except FlowsieveError:
            return False

    def inputs(self, files: Sequence[Path]) -> tuple[Input, ...]:
        """Take the fields that every file has, since republished copies often drop some."""
        headers = [set(map(name_key, read_header(file))) for file in files]
        return tuple(
            Input(name=name, may_be_blank=field.presence is Presence.MAY_BE_BLANK)
            for name, field in cic.FEATURES.items()
            if name in cic.FEED.signature
            or all(header.intersection(map(name_key, field.spellings)) for header in headers)
        )

    def label_columns(self, file: Path) -> tuple[str, ...]:
        return (self.label_column,)

    def label(self, *cells: str) -> Label:
        (label,) = cells
        if cic_labels.is_unlabelled(label):
            return None
        if cic_labels.is_benign(label) or label.casefold() == self.benign_label.casefold():
            return BENIGN
        return cic_labels.attack_class(label)

    def read(
        self,
        files: Sequence[Path],
        inputs: tuple[Input, ...] | None = None,
        progress: Progress = quiet,
    ) -> LabelledFlows:
        rows = super().read(files, inputs, progress)
        if inputs is None:  # rows for a finished bundle stay as the service would get them
            round_large_values(rows.features)
        return rows


def round_large_values(features: Matrix) -> None:
    """Round to three digits, in place, as a spreadsheet did to some of the CICIDS2017 files.

    Otherwise a model can tell the files apart by their rounding, and with them the labels.
    """
    for block in np.array_split(features, len(features) // 65_536 + 1):
        large = np.abs(block) >= _ROUNDED_FROM
        values = block[large].astype(np.float64)
        unit = 10 ** (np.floor(np.log10(np.abs(values))) - 2)
        block[large] = np.round(values / unit) * unit
