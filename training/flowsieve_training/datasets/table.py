"""Data sets whose inputs are the file's own columns, and a user's own labelled table."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from pydantic import ConfigDict, Field

from flowsieve.detection.manifest import AttackClass
from flowsieve.errors import FlowsieveError
from flowsieve.flows.feed import name_key
from flowsieve.flows.plan import Target
from flowsieve.flows.reader import read_file, read_header
from flowsieve.schema import Family, Input
from flowsieve_training.core.registry import TrainingDataError
from flowsieve_training.core.task import Progress, quiet
from flowsieve_training.datasets.base import DataSet, Label
from flowsieve_training.datasets.columns import ColumnSurvey
from flowsieve_training.datasets.labelled import BENIGN, LabelledFlows

# A model that saw these would learn the capture's order, its hosts, or the answer itself.
_END = "(s|src|source|d|dst|dest|destination|orig|resp|client|server|local|remote)"
_NEVER_INPUTS = {
    "named like an identifier": "id|uid|uuid|flowid|index|row|unnamed0",
    "named like a time": "ts|time|timestamp|date|datetime|start|starttime|endtime",
    "named like an address": "src|source|dst|dest|destination|idorigh|idresph|"
    f"(ipv?[46]?)?{_END}?(ip(v[46])?(addr|address)?|addr|address|host|mac)(dec|int)?|ip{_END}",
    "named like a label": "attack(cat|category|type|name)?|isattack|(is)?malicious|"
    "(sub)?category|class|target|.*labels?",
}


class Tabular(DataSet):
    view = "table"
    left_out: ClassVar[tuple[str, ...]] = ()
    """The data set's columns that identify a record, or that are known to be broken."""

    columns: tuple[str, ...] = Field((), description="Learn from these columns only.")
    ignore: tuple[str, ...] = Field((), description="Further columns not to learn from.")

    def header(self, file: Path) -> tuple[str, ...]:
        return tuple(name.strip() for name in read_header(file))

    def inputs(self, files: Sequence[Path]) -> tuple[Input, ...]:
        return self._survey(files)[0]

    def read(
        self,
        files: Sequence[Path],
        inputs: tuple[Input, ...] | None = None,
        progress: Progress = quiet,
    ) -> LabelledFlows:
        inputs, unused = (inputs, {}) if inputs else self._survey(files)
        return replace(super().read(files, inputs, progress), unused_columns=unused)

    def why_unwanted(self, name: str, file: Path) -> str | None:
        """Say why a column is left out, whatever it holds."""
        key = name_key(name)
        if key in map(name_key, self.ignore):
            return "in data.ignore"
        if self.columns:
            return None if key in map(name_key, self.columns) else "not in data.columns"
        if key in map(name_key, self.left_out):
            return "identifies a record, or is known to be wrong in this data set"
        return next((why for why, names in _NEVER_INPUTS.items() if re.fullmatch(names, key)), None)

    def _survey(self, files: Sequence[Path]) -> tuple[tuple[Input, ...], dict[str, list[str]]]:
        """Give the inputs, and the other columns by the reason for leaving them out."""
        names = self._columns(files[0])
        reasons = {name: self.why_unwanted(name, files[0]) for name in names}
        surveys = [ColumnSurvey(name) for name in names if not reasons[name]]
        as_text = tuple(Input(name=each.name, vocabulary=(), may_be_blank=True) for each in surveys)
        for file in files if surveys else ():
            for flows in read_file(file, [Target("training", "table", as_text)]):
                for survey, field in zip(surveys, flows.plan.scored, strict=True):
                    survey.add(flows.table.text(field).filter(flows.scorable))
        reasons |= {survey.name: survey.why_unusable() for survey in surveys}
        known = set(map(name_key, (*self.header(files[0]), "")))
        for file in files[1:]:
            later = (name for name in self.header(file) if name_key(name) not in known)
            reasons |= dict.fromkeys(later, "not in the first file")
        unused: dict[str, list[str]] = {}
        for name, reason in reasons.items():
            if reason:
                unused.setdefault(reason, []).append(name)
        inputs = tuple(survey.as_input() for survey in surveys if not reasons[survey.name])
        if not inputs:
            raise TrainingDataError(
                f"{files[0]} has no column of numbers or words to learn from"
                + "".join(f"; {', '.join(columns)}: {why}" for why, columns in unused.items())
            )
        return inputs, unused

    def _columns(self, file: Path) -> list[str]:
        """List every column but the labels, with those of `columns` first."""
        header, labels = self.header(file), self.label_columns(file)
        for name in (*labels, *self.columns, *self.ignore):
            if name_key(name) not in map(name_key, header):
                raise TrainingDataError(f"{file} has no column {name!r}, only {', '.join(header)}")
        others = (name for name in header if name_key(name) not in map(name_key, self.columns))
        names = dict.fromkeys((*self.columns, *others))
        return [name for name in names if name and name_key(name) not in map(name_key, labels)]


class Published(Tabular):
    """A public data set, recognised by its columns."""

    families: ClassVar[Mapping[str, Family]]
    """By each attack's name, as it is reported."""

    @classmethod
    @abstractmethod
    def has_header(cls, header: Sequence[str]) -> bool: ...

    @classmethod
    def recognises(cls, file: Path) -> bool:
        return cls.has_header(first_row(file))

    def holds_flows(self, file: Path) -> bool:
        return self.recognises(file)

    def named(self, name: str) -> Label:
        if name.casefold() in ("normal", BENIGN):
            return "benign"
        for known, family in self.families.items():
            if known.casefold() == name.casefold():
                return AttackClass(name=known, family=family)
        return AttackClass(name=name, family="unknown") if name else None


class OwnTable(Tabular):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    label_column: str = ""
    benign_label: str = BENIGN
    families: Mapping[str, Family] = Field({}, description="By label. The rest are `unknown`.")

    @classmethod
    def recognises(cls, file: Path) -> bool:
        return bool(first_row(file))

    def label_columns(self, file: Path) -> tuple[str, ...]:
        if not self.label_column:
            raise TrainingDataError(
                f"{file} is not a labelled file of a known data set. "
                "For a table of your own, give --label and --benign-label"
            )
        return (self.label_column,)

    def read(
        self,
        files: Sequence[Path],
        inputs: tuple[Input, ...] | None = None,
        progress: Progress = quiet,
    ) -> LabelledFlows:
        rows = super().read(files, inputs, progress)
        if inputs is None and rows.labels.all():  # a bundle may well be scored on attacks alone
            raise TrainingDataError(
                f"no row has the benign label {self.benign_label!r}. Give --benign-label one of: "
                + ", ".join(rows.label_names[1:20])
            )
        return rows

    def label(self, *cells: str) -> Label:
        name = _plain(cells[0])
        if name.casefold() == _plain(self.benign_label).casefold():
            return "benign"
        if name.casefold() == BENIGN:
            raise TrainingDataError(
                f"some rows are labelled {name!r}, but the benign label is {self.benign_label!r}"
            )
        families = {label.casefold(): family for label, family in self.families.items()}
        family = families.get(name.casefold(), "unknown")
        return AttackClass(name=name, family=family) if name else None


def first_row(file: Path) -> tuple[str, ...]:
    """Give the header, or nothing if this is no table."""
    try:
        return tuple(cell.strip() for cell in read_header(file))
    except FlowsieveError:
        return ()


def has_columns(row: Sequence[str], *names: str) -> bool:
    return set(map(name_key, names)) <= set(map(name_key, row))


def _plain(label: str) -> str:
    """A data frame with a blank label saves `0` as `0.0`."""
    return label.strip().removesuffix(".0")
