"""What a run has found so far, in bounded memory."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flowsieve.cli.printing import printable, warn
from flowsieve.detection.drift import FEWEST_FLOWS, Drift
from flowsieve.detection.manifest import UNKNOWN
from flowsieve.detection.verdicts import Verdicts
from flowsieve.flows.sources.batches import Batch

_HOSTS_KEPT = 1000
_FAULTS_KEPT = 3
_WARNINGS_KEPT = 100


@dataclass
class Finding:
    """The attacks of one type."""

    family: str
    flows: int = 0
    sources: Counter[str] = field(default_factory=Counter)
    destinations: Counter[str] = field(default_factory=Counter)
    example: list[str] = field(default_factory=list)


class Summary:
    """`detailed` adds what only the terminal shows."""

    def __init__(self, *, detailed: bool, explained: bool) -> None:
        self._detailed, self._explained = detailed, explained
        self.verdicts: Counter[str] = Counter()
        self.routes: Counter[tuple[str, str]] = Counter()
        """Flows by feed and bundle."""
        self.findings: dict[str, Finding] = {}
        self._faults: list[str] = []
        self._warnings: dict[str, str] = {}
        """The first file that each applies to."""
        self._warnings_printed = 0
        self._drifts: dict[str, Drift] = {}
        self._before_drift: list[Verdicts] = []

    def add(self, batch: Batch, verdicts: Verdicts) -> None:
        flows, counts = verdicts.flows, verdicts.counts()
        self.verdicts.update(counts)
        for warning in flows.warnings[: _WARNINGS_KEPT - len(self._warnings)]:
            self._warnings.setdefault(warning, batch.file)
        if len(verdicts) == counts["skipped"]:
            return
        self.routes[flows.plan.feed.name, verdicts.manifest.name] += len(flows) - counts["skipped"]
        for row in sorted(flows.errors)[: _FAULTS_KEPT - len(self._faults)]:
            fault = f"{batch.file}, record {batch.first_record + row:,}: {flows.errors[row]}"
            self._faults.append(printable(fault))
        self._add_drift(verdicts)
        if self._detailed:
            self._add_findings(verdicts)

    @property
    def found_no_flows(self) -> bool:
        """Something was there, such as alerts or packets, but no flow. An empty log is not that."""
        return not self.routes and bool(self.verdicts["skipped"] or self._warnings)

    def print_warnings(self) -> None:
        """Those that have not been printed yet."""
        for warning, file in list(self._warnings.items())[self._warnings_printed :]:
            warn(printable(f"{file}: {warning}"))
        self._warnings_printed = len(self._warnings)

    def print_conclusions(self) -> None:
        self.print_warnings()
        if not self.verdicts.total():
            warn("No records were read.")
        elif not self.routes:
            warn(
                f"No flows were found in {self.verdicts.total():,} records, so nothing is known to "
                "be benign. Give Zeek's conn log, or add `flow` to the types of Suricata's eve-log."
            )
        if unscored := self.verdicts["unscored"]:
            lines = [f"Not scored, so not known to be benign: {unscored:,} records", *self._faults]
            warn("\n  ".join(lines))
        for drift in self._drifts.values():
            if warning := drift.warning():
                warn(printable(warning))

    def _add_drift(self, verdicts: Verdicts) -> None:
        """Setting the measure up slows a small file, of which it would say nothing."""
        self._before_drift.append(verdicts)
        if self.verdicts.total() >= FEWEST_FLOWS:
            for each in self._before_drift:
                if each.manifest.name not in self._drifts:
                    self._drifts[each.manifest.name] = Drift(each.manifest)
                self._drifts[each.manifest.name].add(each)
            self._before_drift.clear()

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


def _busiest(known: Counter[str], hosts: pa.StringArray) -> Counter[str]:
    counts = pc.value_counts(hosts.drop_null())
    top = counts.take(pc.top_k_unstable(counts.field("counts"), _HOSTS_KEPT))
    seen = zip(top.field("values").to_pylist(), top.field("counts").to_pylist(), strict=True)
    known.update({host[:64]: count for host, count in seen})
    return Counter(dict(known.most_common(_HOSTS_KEPT)))
