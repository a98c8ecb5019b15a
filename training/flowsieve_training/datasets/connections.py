"""Labelled flows of any feed, as the counters that all exporters share. Classes are families."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from pydantic import ConfigDict

from flowsieve.detection.manifest import UNKNOWN, AttackClass
from flowsieve.flows import portable
from flowsieve.flows.feed import Feed
from flowsieve.flows.feeds import recognise, zeek
from flowsieve.schema import Family, Input
from flowsieve_training.datasets import cic_labels
from flowsieve_training.datasets.base import DataSet, Label
from flowsieve_training.datasets.labelled import BENIGN
from flowsieve_training.datasets.table import first_row

# What the Stratosphere Laboratory's and the NF data sets' detailed labels contain.
_FAMILY_MARKS: dict[Family, str] = {
    "scan": r"scan|reconnaissance|external-attack|okiru",
    "dos": r"\bd?dos\b|flood",
    "brute-force": r"brute|password",
    "botnet": r"c&c|\bcc\b|heartbeat|filedownload|malware|mirai|torii|\bbot",
    "infiltration": r"theft|infilt",
}
_UNLABELLED = ("background", "unknown")


class Connections(DataSet):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    view = "portable"

    label_column: str = "label"
    benign_label: str = BENIGN

    @classmethod
    def recognises(cls, file: Path) -> bool:
        feed = _feed_of(file)
        return feed is not None and feed.counters is not None

    def inputs(self, files: Sequence[Path]) -> tuple[Input, ...]:
        return portable.INPUTS

    def source(self, file: Path) -> str:
        """Each Zeek log is a capture of its own."""
        return file.name.partition(".")[0] if _feed_of(file) is zeek.FEED else super().source(file)

    def holds_flows(self, file: Path) -> bool:
        return file.name != "catalogue.json" and super().holds_flows(file)

    def label_columns(self, file: Path) -> tuple[str, ...]:
        return (self.label_column, "detailed-label", "Attack")

    def label(self, *cells: str) -> Label:
        label = cells[0].casefold()
        if label in (self.benign_label.casefold(), "0") or cic_labels.is_benign(label):
            return "benign"
        if label in _UNLABELLED or cic_labels.is_unlabelled(label):
            return None
        family = _family(label, " ".join(cells).casefold())
        return AttackClass(name=family, family=family)


class Zeek(Connections):
    """conn.log with the Stratosphere Laboratory's label columns, as in IoT-23."""

    @classmethod
    def recognises(cls, file: Path) -> bool:
        return _feed_of(file) is zeek.FEED


def _feed_of(file: Path) -> Feed | None:
    return recognise(first_row(file))


def _family(label: str, details: str) -> Family:
    families: tuple[Family, ...] = get_args(Family)
    if label == "tunnel":
        return "botnet"
    if label in families:
        return families[families.index(label)]
    if (family := cic_labels.attack_class(label).family) != UNKNOWN:
        return family
    marked = (family for family, marks in _FAMILY_MARKS.items() if re.search(marks, details))
    return next(marked, "unknown")
