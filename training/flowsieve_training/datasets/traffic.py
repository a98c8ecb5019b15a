"""Logs as the service sees them: in time order, through its context, to verdicts and incidents."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from flowsieve.arrays import Indexes, Mask, Matrix
from flowsieve.context.connections import by_name, counters_of
from flowsieve.context.context import Seen
from flowsieve.context.records import FLOW, Records, fill_endpoints
from flowsieve.detection.bundle import Bundle
from flowsieve.detection.detector import Detector, select_inputs
from flowsieve.detection.manifest import UNKNOWN
from flowsieve.detection.verdicts import Verdicts
from flowsieve.flows.flows import Flows
from flowsieve.flows.reader import Reader
from flowsieve.flows.sources import files as sources
from flowsieve.incidents.changes import Record
from flowsieve.runtime.pipeline import Pipeline
from flowsieve.schema import FAMILIES
from flowsieve_training.core.task import Progress, quiet

NO_FAMILY = -1

_FLAGS = (
    *("has_context", "is_reply", "port_is_web", "port_is_dns", "port_is_login"),
    *("port_is_proxy", "port_is_windows_admin", "destination_is_vendor", "name_is_popular"),
)
JUDGED = np.dtype(
    [
        ("file", np.int32),  # a place in `Traffic.files`
        ("record", np.int64),  # counted from 0 in that file
        ("score", np.float32),  # NaN if it was not scored
        ("confidence", np.float32),
        ("attack_class", np.int16),
        # Places in FAMILIES, by this bundle and by the one that behaviour incidents come from.
        ("family", np.int8),
        ("behaviour_family", np.int8),
        *((name, np.bool_) for name in _FLAGS),
    ],
    align=True,
)


@dataclass(frozen=True)
class Traffic:
    """The arrays have one row for each record, in the order they were judged."""

    features: Matrix
    flows: Records
    judged: Records
    files: list[Path]
    incidents: list[Record]
    faults: int
    first_fault: str
    files_left_out: list[str]

    def __len__(self) -> int:
        return len(self.judged)

    @property
    def score(self) -> Matrix:
        return self.judged["score"]

    @property
    def is_scored(self) -> Mask:
        return ~np.isnan(self.score)

    def take(self, rows: Indexes | Mask) -> Self:
        return replace(
            self, features=self.features[rows], flows=self.flows[rows], judged=self.judged[rows]
        )

    def by_file(self, values: Indexes) -> dict[Path, Indexes]:
        """The reverse of `spread`, for traffic that has all its rows."""
        return {file: values[self.judged["file"] == n] for n, file in enumerate(self.files)}

    def spread(self, by_file: Mapping[Path, Indexes], missing: int) -> Indexes:
        """Put values that are listed by file and record in the order of the rows."""
        values = np.full(len(self), missing, np.intp)
        for number, file in enumerate(self.files):
            if file in by_file:
                # A log may have grown between two readings.
                rows = (self.judged["file"] == number) & (
                    self.judged["record"] < len(by_file[file])
                )
                values[rows] = by_file[file][self.judged["record"][rows]]
        return values


def read_flows(file: Path, reader: Reader) -> Iterator[Flows]:
    """Read one file, so that its records are numbered as in `read_traffic`."""
    return (batch.flows for batch in sources.read_paths([file], reader) if batch.flows is not None)


def read_traffic(
    bundle: Bundle,
    paths: Sequence[Path],
    home: Sequence[str] = (),
    progress: Progress = quiet,
    activity: str = "Reading",
) -> Traffic:
    """Read whatever `flowsieve classify` does, as the traffic of one site."""
    detector, read = Detector([bundle]), sources.Progress()
    features = [np.empty((0, len(bundle.manifest.inputs)), np.float32)]
    flows, judged = [np.empty(0, FLOW)], [np.empty(0, JUDGED)]
    files: dict[Path, int] = {}
    faults, first_fault = 0, ""
    with Pipeline(detector, home=home) as pipeline:
        for batch in sources.read_paths(paths, detector.reader(), progress=read):
            if batch.flows is None:
                continue
            observed = pipeline.observe(batch.flows)
            verdicts = pipeline.judge(observed)
            pipeline.count(observed, verdicts)
            rows = _judged(detector, verdicts, observed.seen)
            rows["file"] = files.setdefault(Path(batch.file).resolve(), len(files))
            rows["record"] = batch.first_record - 1 + np.arange(len(rows))
            judged.append(rows)
            features.append(verdicts.features)
            flows.append(observed.seen.flows if observed.seen else _without_context(verdicts))
            faults += len(batch.flows.errors)
            first_fault = first_fault or next(iter(batch.flows.errors.values()), "")
            progress(activity, read.bytes_read / max(read.size, 1))
        incidents = pipeline.incidents()
    progress(activity, 1)
    return Traffic(
        np.concatenate(features),
        np.concatenate(flows),
        np.concatenate(judged),
        list(files),
        incidents,
        faults,
        first_fault,
        read.files_left_out,
    )


def _judged(detector: Detector, verdicts: Verdicts, seen: Seen | None) -> Records:
    rows = np.zeros(len(verdicts), JUDGED)
    rows["score"], rows["confidence"] = verdicts.score, verdicts.confidence
    rows["attack_class"] = verdicts.attack_class
    rows["family"] = rows["behaviour_family"] = NO_FAMILY
    rows["family"][verdicts.attack_rows] = _families(verdicts.bundle, verdicts.attack_classes)
    if seen is None:
        return rows
    for name in _FLAGS:
        rows[name] = by_name(seen.inputs)[name] > 0
    if not verdicts.manifest.reads_context:
        other = detector.behaviour_bundle
        scores = other.score(select_inputs(other, seen.inputs))
        rows["behaviour_family"][scores.attack_rows] = _families(other, scores.classes)
    return rows


def _families(bundle: Bundle, classes: Indexes) -> Indexes:
    families = [*(each.family for each in bundle.manifest.classes), UNKNOWN]
    return np.array([FAMILIES.index(family) for family in families])[classes]


def _without_context(verdicts: Verdicts) -> Records:
    records = counters_of(verdicts.flows)
    if verdicts.flows.endpoints:
        fill_endpoints(records, verdicts.flows.endpoints)
    return records
