"""Data sets whose inputs are the file's own columns, and a user's own labelled table."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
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

# A model that saw these would learn the capture's order, or the answer itself.
_NEVER_INPUTS = frozenset(
    """id uid uuid flowid index row unnamed0 ts time timestamp date datetime starttime endtime
    attack attackcat attackcategory attacktype attackname isattack malicious ismalicious
    category subcategory class target""".split()  # noqa: SIM905
)


class Tabular(DataSet):
    view = "table"
    left_out: ClassVar[tuple[str, ...]] = ()
    """The data set's columns that identify a record, or that are known to be broken."""

    columns: tuple[str, ...] = Field((), description="Learn from these columns only.")
    ignore: tuple[str, ...] = Field((), description="Further columns not to learn from.")

    def header(self, file: Path) -> tuple[str, ...]:
        return tuple(name.strip() for name in read_header(file))

    def inputs(self, files: Sequence[Path]) -> tuple[Input, ...]:
        surveys = [ColumnSurvey(name) for name in self.candidates(files[0])]
        names = [survey.name for survey in surveys]
        as_text = tuple(Input(name=name, vocabulary=(), may_be_blank=True) for name in names)
        for file in files if names else ():
            target = Target("training", "table", as_text)
            for flows in read_file(file, [target]):
                for survey, field in zip(surveys, flows.plan.scored, strict=True):
                    survey.add(flows.table.text(field).filter(flows.scorable))
        inputs = tuple(filter(None, (survey.as_input() for survey in surveys)))
        if not inputs:
            raise TrainingDataError(f"{files[0]} has no column of numbers or words to learn from")
        return inputs

    def candidates(self, file: Path) -> list[str]:
        header = self.header(file)
        labels = self.label_columns(file)
        for name in (*labels, *self.columns, *self.ignore):
            if name_key(name) not in map(name_key, header):
                raise TrainingDataError(f"{file} has no column {name!r}, only {', '.join(header)}")
        unwanted = {name_key(name) for name in (*labels, *self.ignore)}
        if not self.columns:
            unwanted |= {*_NEVER_INPUTS, *map(name_key, self.left_out)}
            unwanted |= {key for key in map(name_key, header) if key.endswith(("label", "labels"))}
        names = dict.fromkeys(self.columns or header)
        return [name for name in names if name and name_key(name) not in unwanted]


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
