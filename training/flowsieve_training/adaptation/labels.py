"""Labelled flows, and verdicts that an analyst corrected, in a bundle's own classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

from flowsieve.arrays import Indexes
from flowsieve.detection.bundle import Bundle
from flowsieve.detection.manifest import UNKNOWN, AttackClass
from flowsieve.flows.feed import name_key
from flowsieve.flows.reader import Reader
from flowsieve.schema import Family, View
from flowsieve_training.adaptation.corrections import Corrections, is_verdict_file
from flowsieve_training.core.registry import Choice, TrainingDataError
from flowsieve_training.core.task import Part
from flowsieve_training.datasets import cic_labels
from flowsieve_training.datasets.base import UNLABELLED, Label, digests
from flowsieve_training.datasets.connections import Connections
from flowsieve_training.datasets.loading import AUTO, list_files, read_rows
from flowsieve_training.datasets.traffic import read_flows

UNNAMED = -1
"""The label of an attack whose type was not given."""
NO_LABEL = -2
MOST_NEW_CLASSES = 100

_BENIGN_WORDS = ("false", "falsepositive", "falsealarm", "fp", "no", "ok", "clean", "legitimate")
_ATTACK_WORDS = (
    "attack",
    "malicious",
    "anomaly",
    "true",
    "truepositive",
    "tp",
    "yes",
    "1",
    UNKNOWN,
)
_NO_VERDICT = ("unscored", "skipped")


@dataclass(frozen=True)
class Labels:
    """Each is `NO_LABEL`, `UNNAMED`, 0 for benign, or a place in `classes` counted from 1."""

    by_file: dict[Path, Indexes]
    """For every record of each file of flows."""
    table_rows: Part
    """For a bundle that was trained on a table, the rows that were read as in training."""
    classes: tuple[AttackClass, ...]
    """The bundle's, and then the new ones."""
    files: dict[str, str]


class _OwnLabels(Connections):
    """Any feed, with a column of labels or of verdicts. A name of the user's own is kept."""

    reads: View

    def label_columns(self, file: Path) -> tuple[str, ...]:
        return (*super().label_columns(file), "verdict", "attack_type", "family")

    def label(self, *cells: str) -> Label:
        label, detail, attack, verdict, attack_type, family = cells
        if cic_labels.is_unlabelled(label):
            label = verdict
        elif verdict and name_key(verdict) != name_key(label):
            attack_type = family = (
                ""  # these are the model's own answers, which the label overrules
            )
        label = label.removesuffix(".0")  # a data frame with a blank label saves 1 as 1.0
        if name_key(label) in _BENIGN_WORDS:
            return "benign"
        found = None if label in _NO_VERDICT else super().label(label, detail, attack)
        if not isinstance(found, AttackClass):
            return found
        name = attack_type if name_key(label) in _ATTACK_WORDS else label
        if not name or name_key(name) in _ATTACK_WORDS:
            return (
                found if self.reads == "portable" else AttackClass(name=UNKNOWN, family="unknown")
            )
        if (published := cic_labels.attack_class(name)).family != UNKNOWN:
            # A portable bundle cannot tell the tools of one family apart.
            by_family = AttackClass(name=published.family, family=published.family)
            return by_family if self.reads == "portable" else published
        guessed = super().label(name, detail, attack)
        if not isinstance(guessed, AttackClass):
            return guessed
        families: dict[str, Family] = {each: each for each in get_args(Family) if each != UNKNOWN}
        name = families.get(name.casefold(), name)
        return AttackClass(name=name, family=families.get(family.casefold(), guessed.family))


def read_labels(bundle: Bundle, paths: Sequence[Path], settings: Mapping[str, str]) -> Labels:
    """`settings` may name the `label_column` and the `benign_label`."""
    manifest = bundle.manifest
    own, corrected = _OwnLabels(reads=manifest.view, **settings), _OwnLabels(reads=manifest.view)
    files = [file for file in list_files(paths) if file in paths or own.holds_flows(file)]
    if paths and not files:
        raise TrainingDataError(f"{paths[0]} has no files of flows")
    verdict_files = [file for file in files if is_verdict_file(file, bundle.target)]
    flow_files = [file for file in files if file not in verdict_files]
    found: list[AttackClass] = []
    by_file: dict[Path, Indexes] = {}
    for verdict_file in verdict_files:
        corrections = Corrections(verdict_file, flow_files)
        for file, verdicts in corrections.judged().items():
            blocks = corrections.flows(file, verdicts, bundle.target)
            labels = corrected.record_labels(file, blocks, found)
            earlier = by_file.get(file.resolve(), labels)
            by_file[file.resolve()] = np.where(labels == UNLABELLED, earlier, labels)
    flow_files = [file for file in flow_files if file.resolve() not in by_file]
    classes = list(manifest.classes)
    table_rows = Part(np.empty((0, len(manifest.inputs)), np.float32), np.empty(0, np.intp))
    if flow_files and manifest.view == "table":
        stored = manifest.provenance.recipe.get("data")
        data = {**(stored if isinstance(stored, dict) else {"name": AUTO}), **settings}
        choice = Choice.model_validate(data)
        rows = read_rows(choice, flow_files, view="table", inputs=manifest.inputs)
        table_rows = Part(rows.features, _renumbered(rows.labels, rows.classes, classes))
    else:
        for file in flow_files:
            blocks = read_flows(file, Reader([bundle.target], own.label_columns(file)))
            by_file[file.resolve()] = own.record_labels(file, blocks, found)
    by_file = {file: _renumbered(labels, found, classes) for file, labels in by_file.items()}
    if len(classes) - len(manifest.classes) > MOST_NEW_CLASSES:
        raise TrainingDataError(
            f"the labels name more than {MOST_NEW_CLASSES} new classes, which is the limit. "
            "Is --label the right column?"
        )
    return Labels(by_file, table_rows, tuple(classes), digests(files))


def label_of(attack: AttackClass, classes: list[AttackClass]) -> int:
    """Find a class by its name, and add it if it is new."""
    if name_key(attack.name) == UNKNOWN:
        return UNNAMED
    names = [name_key(each.name) for each in classes]
    if name_key(attack.name) in names:
        return names.index(name_key(attack.name)) + 1
    classes.append(attack)
    return len(classes)


def _renumbered(
    labels: Indexes, found: Sequence[AttackClass], classes: list[AttackClass]
) -> Indexes:
    numbers = np.zeros(len(found) + 2, np.intp)
    numbers[UNLABELLED] = NO_LABEL
    for label in np.unique(labels[labels > 0])[: len(classes) + MOST_NEW_CLASSES + 1]:
        numbers[label] = label_of(found[label - 1], classes)
    return numbers[labels]
