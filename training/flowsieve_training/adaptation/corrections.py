"""Joins what `flowsieve classify` wrote, and an analyst corrected, to the flows it is about."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowsieve.arrays import Indexes
from flowsieve.errors import NoFittingBundleError
from flowsieve.flows.cells import parse_numbers, show
from flowsieve.flows.flows import Flows
from flowsieve.flows.plan import Planner, Target
from flowsieve.flows.reader import Reader, read_file
from flowsieve.schema import Input
from flowsieve_training.core.registry import TrainingDataError
from flowsieve_training.datasets.table import first_row, has_columns
from flowsieve_training.datasets.traffic import read_flows

_ANSWERS = ("verdict", "attack_type", "family")
_VERDICTS = Target("verdicts", "table", (Input(name="verdict", vocabulary=("",)),))
_PLACE = ("file", "record", "source_port")


def is_verdict_file(file: Path, target: Target) -> bool:
    """Tell verdicts alone from flows that have a verdict column."""
    if not has_columns(header := first_row(file), "verdict"):
        return False
    # `classify --output` has each flow's counters too, but not the flows around it.
    if has_columns(header, "file", "record"):
        return True
    try:
        Planner((target,)).for_header(header)
    except NoFittingBundleError:
        return has_columns(header, "score") or has_columns(header, "record")
    return False


class Corrections:
    """Verdicts name their file and record. Those that do not follow one file, line for line."""

    def __init__(self, file: Path, flow_files: Sequence[Path]) -> None:
        self._file, self._flow_files = file, flow_files
        batches = []
        for flows in read_file(file, [_VERDICTS], extra=(*_ANSWERS[1:], *_PLACE)):
            if flows.errors:
                raise TrainingDataError(f"{file}: {next(iter(flows.errors.values()))}")
            columns = {name: flows.table.text(name) for name in (*_ANSWERS[1:], *_PLACE)}
            columns |= {"verdict": flows.table.text(flows.plan.scored[0]), "id": _ids(flows)}
            if flows.endpoints:  # The columns of `classify --output` make a feed.
                ports = pa.array(flows.endpoints.source_port, from_pandas=True)
                columns["source_port"] = ports.cast(pa.string())
            batches.append(pa.table(columns))
        if not batches:
            raise TrainingDataError(f"{file} has no verdicts")
        self._table = pa.concat_tables(batches)

    def judged(self) -> dict[Path, pa.Table]:
        """Give the verdicts on each file of flows."""
        names = self._table["file"].fill_null("")
        return {
            self._find(name): self._table.filter(pc.equal(names, name))
            for name in names.unique().to_pylist()
        }

    def flows(self, file: Path, verdicts: pa.Table, target: Target) -> Iterator[Flows]:
        """Read the flows of a judged file, with the verdicts' columns as if they were their own."""
        in_order = verdicts["record"].null_count == len(verdicts)
        records = np.arange(len(verdicts)) if in_order else self._records(verdicts)
        count = 0
        for flows in read_flows(file, Reader([target])):
            (own,) = np.nonzero((records >= count) & (records < count + len(flows)))
            places = np.full(len(flows), -1)
            places[records[own] - count] = own
            spread = verdicts.take(pa.array(places, mask=places < 0))
            self._check_same(file, flows, spread, count)
            answers = {name: spread[name].combine_chunks() for name in _ANSWERS}
            flows.table.texts = {**flows.table.texts, **answers}
            count += len(flows)
            yield flows
        if records.max() >= count or (in_order and count != len(verdicts)):
            raise TrainingDataError(
                f"{self._file} goes up to record {records.max() + 1:,}, but {file} has "
                f"{count:,}. To correct only some verdicts, start from `classify --output`"
            )

    def _records(self, verdicts: pa.Table) -> Indexes:
        numbers = parse_numbers(verdicts["record"].combine_chunks())[0]
        if not ((numbers >= 1) & (numbers < 2**53) & (numbers == np.rint(numbers))).all():
            raise TrainingDataError(f"{self._file}: `record` must be a whole number from 1")
        return numbers.astype(np.intp) - 1

    def _find(self, name: str) -> Path:
        if not name:
            if len(self._flow_files) != 1:
                raise TrainingDataError(
                    f"{self._file} does not say which flows it is about: "
                    "give --data that one file as well"
                )
            return self._flow_files[0]
        given = [file for file in self._flow_files if file.name == Path(name).name]
        places = given if len(given) == 1 else [Path(name), self._file.parent / name]
        for place in filter(Path.is_file, places):
            return next((file for file in given if file.samefile(place)), place)
        raise TrainingDataError(
            f"{self._file} is about {show(name)}, which was not found: give it to --data as well"
        )

    def _check_same(self, file: Path, flows: Flows, verdicts: pa.Table, before: int) -> None:
        """Refuse a log that has been rotated since. A spreadsheet spoils long ids, but no port."""
        same = pc.equal(verdicts["id"].combine_chunks(), _ids(flows))
        if flows.endpoints:
            ports = parse_numbers(verdicts["source_port"].combine_chunks())[0]
            own = flows.endpoints.source_port
            same = pc.coalesce(pa.array(ports == own, mask=np.isnan(ports + own)), same)
        if (row := pc.index(same, False).as_py()) >= 0:
            raise TrainingDataError(
                f"record {before + row + 1:,} of {file} is not the flow that {self._file} is about"
            )


def _ids(flows: Flows) -> pa.StringArray:
    ids = flows.table.ids or [None] * len(flows)
    return pa.array([None if each is None else str(each) for each in ids], pa.string())
