"""What the two stages said of a batch, as arrays and as the records users receive."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, overload

import msgspec
import numpy as np
import pyarrow as pa

from flowsieve.arrays import Floats, Indexes, Mask, Matrix
from flowsieve.detection.bundle import UNKNOWN_CLASS, Bundle, Scores
from flowsieve.detection.explanations import Reason, explain_rows
from flowsieve.detection.manifest import UNKNOWN
from flowsieve.flows.flows import Flows

VERDICTS = ("benign", "attack", "unscored", "skipped")
DECIMALS = 6

RecordId = str | int | float | None


class Result(msgspec.Struct, tag_field="verdict", omit_defaults=True, gc=False):
    """One record's verdict as JSON has it."""


class Benign(Result, tag="benign"):
    score: float
    id: RecordId = None


class Attack(Result, tag="attack"):
    score: float
    attack_type: str
    family: str
    confidence: float
    id: RecordId = None
    explanation: list[Reason] | None = None


class Unscored(Result, tag="unscored"):
    error: str
    id: RecordId = None


class Skipped(Result, tag="skipped"):
    id: RecordId = None


class Verdicts(Sequence[dict[str, Any]]):
    """One verdict per record, in order. Each item is a dictionary like a result of `/classify`."""

    def __init__(
        self, flows: Flows, bundle: Bundle, scores: Scores, features: Matrix | None = None
    ) -> None:
        self.flows = flows
        self.features = flows.features if features is None else features
        """The bundle's inputs."""
        self.bundle = bundle
        self.manifest = bundle.manifest
        self.score = scores.score
        """NaN where the record was not scored."""
        self.attack_rows = scores.attack_rows
        self.attack_classes = scores.classes
        """For each of `attack_rows`, its place in the manifest's classes, or -1 for unknown."""
        self.attack_confidence = scores.confidence
        self.explanations: list[list[Reason]] | None = None
        """For each of `attack_rows`, its most telling fields, if they were asked for."""

    def __len__(self) -> int:
        return len(self.score)

    @overload
    def __getitem__(self, index: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice) -> list[dict[str, Any]]: ...
    def __getitem__(self, index: int | slice) -> Any:
        return msgspec.to_builtins(self._results[index])

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self[:])

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in self.counts().items())
        return f"<Verdicts of '{self.manifest.name}': {counts}>"

    @cached_property
    def is_attack(self) -> Mask:
        attack = np.zeros(len(self), np.bool_)
        attack[self.attack_rows] = True
        return attack

    @cached_property
    def attack_class(self) -> Indexes:
        """Each record's class; -1 unless it is an attack of a known type."""
        classes = np.full(len(self), UNKNOWN_CLASS, np.intp)
        classes[self.attack_rows] = self.attack_classes
        return classes

    @cached_property
    def confidence(self) -> Matrix:
        confidence = np.full(len(self), np.nan, np.float32)
        confidence[self.attack_rows] = self.attack_confidence
        return confidence

    def explain(self, rows: Sequence[int] | Indexes) -> list[list[Reason]]:
        """The most telling fields of these records, which must have been scored."""
        return explain_rows(self.bundle, self.flows, rows, self.features)

    def counts(self) -> dict[str, int]:
        """How many records got each verdict."""
        attacks, unscored = len(self.attack_rows), len(self.flows.errors)
        skipped = 0 if self.flows.skipped is None else int(np.count_nonzero(self.flows.skipped))
        benign = len(self) - attacks - unscored - skipped
        return dict(zip(VERDICTS, (benign, attacks, unscored, skipped), strict=True))

    def attack_counts(self) -> Counter[str]:
        return Counter(map(self._class_names.__getitem__, self.attack_classes.tolist()))

    @cached_property
    def _class_names(self) -> list[str]:
        # Index -1 is the unknown class.
        return [*(entry.name for entry in self.manifest.classes), UNKNOWN]

    @cached_property
    def _families(self) -> list[str]:
        return [*(entry.family for entry in self.manifest.classes), UNKNOWN]

    @cached_property
    def _results(self) -> list[Result]:
        return self.to_results()

    def to_results(self) -> list[Result]:
        scores = _rounded(self.score).tolist()
        ids = self.flows.table.ids or [None] * len(self)
        results: list[Result] = list(map(Benign, scores, ids, strict=False))
        if len(self.attack_rows):
            names, families = self._class_names, self._families
            for row, index, confidence, explanation in zip(
                self.attack_rows.tolist(),
                self.attack_classes.tolist(),
                _rounded(self.attack_confidence).tolist(),
                self.explanations or repeat(None),
                strict=False,
            ):
                results[row] = Attack(
                    scores[row], names[index], families[index], confidence, ids[row], explanation
                )
        for row, error in self.flows.errors.items():
            results[row] = Unscored(error, ids[row])
        if self.flows.skipped is not None:
            for row in np.flatnonzero(self.flows.skipped).tolist():
                results[row] = Skipped(ids[row])
        return results

    def counters(self) -> dict[str, pa.Array]:
        """Each flow's duration, packets and bytes, as in the plain schema. Null is unknown."""
        counters, columns = self.flows.counters, {}
        for name in ("duration", "packets_out", "packets_back", "bytes_out", "bytes_back"):
            values = getattr(counters, name) if counters else np.full(len(self), np.nan)
            unknown = ~(np.abs(values) < 2.0**63)
            if name != "duration":
                values = np.rint(np.where(unknown, 0, values)).astype(np.int64)
            columns[name] = pa.array(values, mask=unknown)
        return columns

    def to_arrow(self) -> pa.Table:
        """The verdicts as columns; `.to_pandas()` on the result makes a data frame."""
        flows = self.flows
        codes = self.is_attack.astype(np.int8)
        errors = np.full(len(self), -1)
        errors[list(flows.errors)] = np.arange(len(flows.errors))
        codes[errors >= 0] = VERDICTS.index("unscored")
        if flows.skipped is not None:
            codes[flows.skipped] = VERDICTS.index("skipped")
        classes = pa.array(self.attack_class % len(self._class_names), mask=~self.is_attack)
        return pa.table(
            {
                "verdict": pa.array(VERDICTS).take(codes),
                "score": pa.array(_rounded(self.score), from_pandas=True),
                "attack_type": pa.array(self._class_names).take(classes),
                "family": pa.array(self._families).take(classes),
                "confidence": pa.array(_rounded(self.confidence), from_pandas=True),
                "error": pa.array(flows.errors.values(), pa.string()).take(
                    pa.array(errors, mask=errors < 0)
                ),
                **self.counters(),
            }
        )


def _rounded(values: Matrix) -> Floats:
    rounded: Floats = np.rint(values * np.float64(10**DECIMALS)) / 10**DECIMALS
    return rounded
