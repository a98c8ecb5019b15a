"""The one core behind HTTP, the command line, Python and Kafka."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from flowsieve.detection.bundle import Bundle, Scores, find_bundles
from flowsieve.detection.sessions import Device
from flowsieve.detection.verdicts import Verdicts
from flowsieve.errors import BundleError, NoFittingBundleError
from flowsieve.flows.cells import show
from flowsieve.flows.flows import Flows
from flowsieve.flows.formats.columnar import read_arrow, read_pandas
from flowsieve.flows.formats.records import read_records
from flowsieve.flows.plan import NO_EXPORTER, Plan
from flowsieve.flows.reader import Reader, read_file
from flowsieve.flows.table import Table


class Detector:
    """Sends each batch of records to the bundle that fits its feed."""

    def __init__(self, bundles: Iterable[Bundle]) -> None:
        self.bundles: dict[str, Bundle] = {}
        for bundle in bundles:
            other = self.bundles.setdefault(bundle.manifest.name, bundle)
            if other is not bundle:
                raise BundleError(
                    f"{other.folder} and {bundle.folder} are both named '{bundle.manifest.name}'"
                )
        # Of bundles that fit a feed alike the first gets it, so adapted ones go first.
        ranked = sorted(
            self.bundles.values(), key=lambda bundle: -len(bundle.manifest.provenance.adapted_from)
        )
        targets = [bundle.target for bundle in ranked]
        self._readers = {None: Reader(targets)} | {each.name: Reader([each]) for each in targets}

    @classmethod
    def load(cls, name_or_dir: str | Path | None = None, device: Device = "auto") -> Self:
        """Load a shipped bundle by name, a bundle's folder or a folder of bundles.

        With no argument, every shipped bundle is loaded.
        """
        return cls(Bundle.load(folder, device) for folder in find_bundles(name_or_dir))

    def reader(self, model: str | None = None) -> Reader:
        """The reader for all bundles, or for the one named."""
        if model not in self._readers:
            loaded = ", ".join(self.bundles)
            raise NoFittingBundleError(f"no bundle is named {show(model)}; loaded: {loaded}")
        return self._readers[model]

    def classify(self, flows: Any, *, model: str | None = None, explain: bool = False) -> Verdicts:
        """Classify a dictionary, a list of them, a data frame or an Arrow table."""
        planner = self.reader(model).planner
        if hasattr(flows, "iloc") and hasattr(flows, "columns"):
            read = read_pandas(flows, planner)
        elif isinstance(flows, pa.Table | pa.RecordBatch):
            read = read_arrow(flows, planner)
        elif hasattr(flows, "__arrow_c_stream__"):
            read = read_arrow(pa.table(flows), planner)
        elif isinstance(flows, str | bytes | Path):
            raise TypeError("classify takes records or a table; for a file, use classify_file")
        elif records := [flows] if isinstance(flows, Mapping) else list(flows):
            read = read_records(records, planner)
        else:
            nothing = Plan(NO_EXPORTER, planner.targets[0], (), {}, (), {})
            read = Flows(nothing, Table(np.empty((0, 0)), {}, {}))
        return self.judge(read, explain=explain)

    def classify_file(
        self, path: str | Path, extra: Sequence[str] = (), names: Sequence[str] | None = None
    ) -> Iterator[Verdicts]:
        """Classify a file a batch at a time. `extra` columns come along as text."""
        targets = self.reader().planner.targets
        return map(self.judge, read_file(path, targets, extra=extra, names=names))

    def judge(
        self,
        flows: Flows,
        *,
        explain: bool = False,
        observe: Callable[[str, float], None] | None = None,
    ) -> Verdicts:
        """Score flows that one of this detector's readers made."""
        bundle = self.bundles[flows.plan.target.name]
        if flows.all_scorable:
            scores = bundle.score(flows.features, observe)
        else:
            rows = np.flatnonzero(flows.scorable)
            scores = bundle.score(flows.features[rows], observe)
            spread = np.full(len(flows), np.nan, np.float32)
            spread[rows] = scores.score
            scores = scores._replace(score=spread, attack_rows=rows[scores.attack_rows])
        _refuse_unscored(flows, scores)
        verdicts = Verdicts(flows, bundle, scores)
        if explain:
            verdicts.explanations = verdicts.explain(scores.attack_rows)
        return verdicts


def _refuse_unscored(flows: Flows, scores: Scores) -> None:
    """NaN is below every threshold, and would otherwise read as benign."""
    failed = np.isnan(scores.score)
    if np.count_nonzero(failed):
        rows = np.flatnonzero(failed & flows.scorable)
        flows.errors.update(dict.fromkeys(rows.tolist(), "the model gave no score for its values"))
        flows.scorable[rows] = False
