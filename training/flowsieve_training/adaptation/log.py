"""A stretch of the user's own traffic, without labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowsieve.arrays import Floats, Mask, Matrix
from flowsieve.cli.classifying.inputs import Source
from flowsieve.detection.bundle import Bundle, file_digest
from flowsieve.detection.detector import Detector
from flowsieve.detection.manifest import Manifest
from flowsieve.detection.verdicts import Verdicts
from flowsieve.errors import NoFittingBundleError
from flowsieve.flows.flows import Flows
from flowsieve.flows.reader import Reader
from flowsieve.incidents.membership import flows_in_incidents
from flowsieve_training.core.registry import TrainingDataError
from flowsieve_training.core.task import Progress, quiet
from flowsieve_training.datasets.loading import list_files

# Incidents are looked for in this many flows at a time, after which their records are let go.
_FLOWS_PER_SEARCH = 500_000
_SHORTEST_SECONDS = 60
_LONGEST_SILENCE = 6 * 3600


@dataclass(frozen=True)
class Log:
    """The flows that could be scored, by time if all have one and otherwise as they were read."""

    features: Matrix
    score: Matrix
    confidence: Matrix
    """Stage 2's, or NaN."""
    in_incident: Mask
    start: Floats
    sources: pa.ChunkedArray
    files: dict[str, str]
    notes: list[str]

    @classmethod
    def empty(cls, manifest: Manifest) -> Self:
        features, nothing = np.empty((0, len(manifest.inputs)), np.float32), np.empty(0, np.float32)
        sources = pa.chunked_array([], pa.string())
        return cls(features, nothing, nothing, np.empty(0, bool), np.empty(0), sources, {}, [])

    def __len__(self) -> int:
        return len(self.score)

    def seconds(self) -> float | None:
        """How long the log ran, if it says. Stray times and days left out do not stretch it."""
        known = self.start[np.isfinite(self.start)]
        if len(known) <= len(self) / 2:
            return None
        gaps = np.diff(np.sort(known))
        seconds = float(gaps[gaps <= _LONGEST_SILENCE].sum())
        return seconds if seconds >= _SHORTEST_SECONDS else None

    def top_sources(self, rows: Mask, count: int) -> dict[str, int]:
        counts = pc.value_counts(self.sources.filter(pa.array(rows)).drop_null())
        busiest = counts.take(pc.array_sort_indices(counts.field("counts"), "descending")[:count])
        return {each["values"]: each["counts"] for each in busiest.to_pylist()}


def read_flows(file: Path, reader: Reader) -> Iterator[Flows]:
    """Read whatever `flowsieve classify` does, so that records are numbered alike."""
    source = Source(str(file))
    yield from source.read(reader)
    if source.failure:
        raise source.failure


def read_log(bundle: Bundle, paths: Sequence[Path], progress: Progress = quiet) -> Log:
    detector, files = Detector([bundle]), list_files(paths)
    columns: list[pa.RecordBatch] = []
    features: list[Matrix] = []
    waiting: list[Verdicts] = []
    digests: dict[str, str] = {}
    others: list[NoFittingBundleError] = []
    faults, first_fault = 0, ""
    for number, file in enumerate(files):
        progress("Reading the log", number / len(files))
        try:
            for flows in read_flows(file, detector.reader()):
                waiting.append(detector.judge(flows))
                features.append(flows.features[flows.scorable])
                faults += len(flows.errors)
                first_fault = first_fault or next(iter(flows.errors.values()), "")
                if sum(map(len, waiting)) >= _FLOWS_PER_SEARCH:
                    columns += map(_columns, waiting, flows_in_incidents(waiting))
                    waiting.clear()
        except NoFittingBundleError as error:
            if file in paths:
                raise
            others.append(error)  # Zeek keeps dns.log and the rest beside conn.log
        else:
            digests[f"{file.resolve().parent.name}/{file.name}"] = file_digest(file)
    columns += map(_columns, waiting, flows_in_incidents(waiting))
    progress("Reading the log", 1)
    if not sum(map(len, features)):
        cause = first_fault or next(iter(others), "it is empty")
        raise TrainingDataError(f"{paths[0]} has no flow that can be scored: {cause}")

    notes = []
    if faults:
        notes.append(f"{faults:,} records of the log could not be scored. The first: {first_fault}")
    if others:
        notes.append(f"{len(others):,} files were passed over. The first: {others[0]}")
    table, stacked = pa.Table.from_batches(columns), np.concatenate(features)
    if np.isfinite(start := table["start"].to_numpy()).all():
        order = np.argsort(start, kind="stable")
        table, stacked = table.take(order), stacked[order]
    arrays = {name: table[name].to_numpy() for name in table.column_names if name != "sources"}
    return Log(stacked, sources=table["sources"], files=digests, notes=notes, **arrays)


def _columns(verdicts: Verdicts, in_incident: Mask) -> pa.RecordBatch:
    count, ends = len(verdicts), verdicts.flows.endpoints
    columns = {
        "score": verdicts.score,
        "confidence": verdicts.confidence,
        "in_incident": in_incident,
        "start": ends.start if ends else np.full(count, np.nan),
        "sources": ends.source if ends else pa.nulls(count, pa.string()),
    }
    return pa.record_batch(columns).filter(pa.array(verdicts.flows.scorable))
