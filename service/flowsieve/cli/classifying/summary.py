"""What a run has found so far, in bounded memory."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowsieve.detection.drift import FEWEST_FLOWS, Drift
from flowsieve.detection.manifest import UNKNOWN
from flowsieve.detection.verdicts import Verdicts

_HOSTS_KEPT = 1000
_FAULTS_KEPT = 3


@dataclass
class Finding:
    """The attacks of one type."""

    family: str
    flows: int = 0
    sources: Counter[str] = field(default_factory=Counter)
    destinations: Counter[str] = field(default_factory=Counter)
    example: list[str] = field(default_factory=list)


class Tally:
    """`detailed` adds what only the terminal shows; `timed` says that start times are in use."""

    def __init__(self, *, detailed: bool, timed: bool, explained: bool) -> None:
        self._detailed, self._timed, self._explained = detailed, timed, explained
        self.verdicts: Counter[str] = Counter()
        self.routes: Counter[tuple[str, str]] = Counter()
        """Records by feed and bundle."""
        self.findings: dict[str, Finding] = {}
        self._faults: list[str] = []
        self._untimed = 0
        self._untimed_example = ""
        self._drifts: dict[str, Drift] = {}
        self._before_drift: list[Verdicts] = []

    def add(self, verdicts: Verdicts, file: str, first_record: int) -> None:
        flows, manifest = verdicts.flows, verdicts.manifest
        self.verdicts.update(verdicts.counts())
        self.routes[flows.plan.feed.name, manifest.name] += len(verdicts)
        for row in sorted(flows.errors)[: _FAULTS_KEPT - len(self._faults)]:
            self._faults.append(f"{file}, record {first_record + row:,}: {flows.errors[row]}")
        self._add_drift(verdicts)
        if self._timed:
            self._count_untimed(verdicts)
        if self._detailed:
            self._add_findings(verdicts)

    def warnings(self) -> list[str]:
        found = []
        if not self.verdicts.total():
            found.append("No records were read.")
        if unscored := self.verdicts["unscored"]:
            lines = [f"Not scored, so not known to be benign: {unscored:,} records", *self._faults]
            found.append("\n  ".join(map(printable, lines)))
        if self._untimed:
            found.append(
                f"{self._untimed:,} start times, such as {self._untimed_example!r}, are unreadable "
                "or ambiguous as to day and month. Write them as 2024-07-05 13:00:00."
            )
        drifts = filter(None, (drift.warning() for drift in self._drifts.values()))
        return [*found, *map(printable, drifts)]

    def _add_drift(self, verdicts: Verdicts) -> None:
        """Setting the measure up slows a small file, of which it would say nothing."""
        self._before_drift.append(verdicts)
        if self.verdicts.total() >= FEWEST_FLOWS:
            for each in self._before_drift:
                if each.manifest.name not in self._drifts:
                    self._drifts[each.manifest.name] = Drift(each.manifest)
                self._drifts[each.manifest.name].add(each)
            self._before_drift.clear()

    def _count_untimed(self, verdicts: Verdicts) -> None:
        flows = verdicts.flows
        written = flows.table.texts.get("start")
        if written is None or flows.endpoints is None:
            return
        unread = written.filter(np.isnan(flows.endpoints.start) & flows.scorable).drop_null()
        if len(unread):
            self._untimed += len(unread)
            self._untimed_example = self._untimed_example or unread[0].as_py()[:40]

    def _add_findings(self, verdicts: Verdicts) -> None:
        for index in np.unique(verdicts.attack_classes).tolist():
            rows = verdicts.attack_rows[verdicts.attack_classes == index]
            kind = verdicts.manifest.classes[index] if index >= 0 else None
            name, family = (kind.name, kind.family) if kind else (UNKNOWN, UNKNOWN)
            finding = self.findings.setdefault(name, Finding(family))
            finding.flows += len(rows)
            if self._explained and not finding.example:
                finding.example = list(map(str, verdicts.explain(rows[:1])[0]))
            if ends := verdicts.flows.endpoints:
                finding.sources = _busiest(finding.sources, ends.source.take(rows))
                finding.destinations = _busiest(finding.destinations, ends.destination.take(rows))


def printable(text: str) -> str:
    """Keep a record's text from steering the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _busiest(known: Counter[str], hosts: pa.StringArray) -> Counter[str]:
    counts = pc.value_counts(hosts.drop_null())
    top = counts.take(pc.top_k_unstable(counts.field("counts"), _HOSTS_KEPT))
    seen = zip(top.field("values").to_pylist(), top.field("counts").to_pylist(), strict=True)
    known.update({host[:64]: count for host, count in seen})
    return Counter(dict(known.most_common(_HOSTS_KEPT)))
