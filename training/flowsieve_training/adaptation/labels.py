"""Labelled flows, and verdicts that an analyst corrected, in a bundle's own classes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, get_args

import numpy as np

from flowsieve.detection.bundle import Bundle
from flowsieve.detection.manifest import UNKNOWN, AttackClass, Manifest
from flowsieve.flows.feed import name_key
from flowsieve.flows.flows import Flows
from flowsieve.flows.plan import Target
from flowsieve.flows.reader import read_file
from flowsieve.schema import Family, Input, View
from flowsieve_training.adaptation.corrections import Corrections, is_verdict_file
from flowsieve_training.core.registry import Choice, TrainingDataError
from flowsieve_training.core.task import Part
from flowsieve_training.datasets import cic_labels
from flowsieve_training.datasets.base import Label
from flowsieve_training.datasets.connections import Connections
from flowsieve_training.datasets.labelled import LabelledFlows
from flowsieve_training.datasets.loading import AUTO, list_files, read_rows

UNNAMED = -1
"""The label of an attack whose type was not given. It teaches stage 1 only."""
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
class Labelled:
    flows: Part
    """Labels are 0 for benign, `UNNAMED`, or a place in `classes` counted from 1."""
    classes: tuple[AttackClass, ...]
    """The bundle's, and then the new ones."""
    files: dict[str, str]
    notes: list[str]

    @classmethod
    def empty(cls, manifest: Manifest) -> Self:
        nothing = Part(np.empty((0, len(manifest.inputs)), np.float32), np.empty(0, np.intp))
        return cls(nothing, manifest.classes, {}, [])


class _OwnLabels(Connections):
    """Any feed, with a column of labels or of verdicts. A name of the user's own is kept."""

    reads: View

    def label_columns(self, file: Path) -> tuple[str, ...]:
        return (*super().label_columns(file), "verdict", "attack_type", "family")

    def blocks(self, file: Path, inputs: tuple[Input, ...]) -> Iterator[Flows]:
        target = Target("adapted", self.reads, inputs)
        return read_file(file, [target], extra=self.label_columns(file))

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
            # A portable bundle's classes are whole families.
            by_family = AttackClass(name=published.family, family=published.family)
            return by_family if self.reads == "portable" else published
        guessed = super().label(name, detail, attack)
        if not isinstance(guessed, AttackClass):
            return guessed
        families: dict[str, Family] = {each: each for each in get_args(Family) if each != UNKNOWN}
        return AttackClass(name=name, family=families.get(family.casefold(), guessed.family))


class _Corrected(_OwnLabels):
    """A file of verdicts, joined to the flows that they were given on."""

    flow_files: tuple[Path, ...]

    def blocks(self, file: Path, inputs: tuple[Input, ...]) -> Iterator[Flows]:
        return Corrections(file, self.flow_files).flows(Target("adapted", self.reads, inputs))


def read_labelled(bundle: Bundle, paths: Sequence[Path], settings: Mapping[str, str]) -> Labelled:
    """`settings` may name the `label_column` and the `benign_label`."""
    manifest = bundle.manifest
    own = _OwnLabels(reads=manifest.view, **settings)
    files = [file for file in list_files(paths) if file in paths or own.holds_flows(file)]
    verdict_files = [file for file in files if is_verdict_file(file, bundle.target)]
    flow_files = tuple(file for file in files if file not in verdict_files)
    parts: list[LabelledFlows] = []
    if verdict_files:
        corrected = _Corrected(reads=manifest.view, flow_files=flow_files)
        parts.append(corrected.read(verdict_files, manifest.inputs))
        judged = {each for file in verdict_files for each in Corrections(file, flow_files).judged()}
        flow_files = tuple(file for file in flow_files if file not in judged)
    if flow_files and manifest.view == "table":
        stored = manifest.provenance.recipe.get("data")
        data = {**(stored if isinstance(stored, dict) else {"name": AUTO}), **settings}
        choice = Choice.model_validate(data)
        parts.append(read_rows(choice, flow_files, view="table", inputs=manifest.inputs))
    elif flow_files:
        parts.append(own.read(flow_files, manifest.inputs))
    if not parts:
        raise TrainingDataError(f"{paths[0]} has no files of flows")
    return _in_classes_of(bundle, parts)


def _in_classes_of(bundle: Bundle, parts: Sequence[LabelledFlows]) -> Labelled:
    classes = list(bundle.manifest.classes)
    codes = {name_key(attack.name): code for code, attack in enumerate(classes, 1)}
    codes[UNKNOWN] = UNNAMED
    labels = []
    for rows in parts:
        present = [rows.classes[label - 1] for label in np.unique(rows.labels) if label]
        for attack in present:
            if codes.setdefault(name_key(attack.name), len(classes) + 1) > len(classes):
                classes.append(attack)
        renumbered = [0, *(codes.get(name_key(attack.name), UNNAMED) for attack in rows.classes)]
        labels.append(np.array(renumbered)[rows.labels])
    if (added := len(classes) - len(bundle.manifest.classes)) > MOST_NEW_CLASSES:
        raise TrainingDataError(
            f"the labels name {added:,} new classes, and the limit is {MOST_NEW_CLASSES}. "
            "Is --label the right column?"
        )
    unscored = sum(rows.left_out.get("unscored", 0) for rows in parts)
    return Labelled(
        Part(np.concatenate([rows.features for rows in parts]), np.concatenate(labels)),
        tuple(classes),
        {name: digest for rows in parts for name, digest in rows.files.items()},
        [f"{unscored:,} labelled records could not be scored."] if unscored else [],
    )
