"""Verdicts for records: the bundle that fits, and its two stages."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from flowsieve.arrays import Mask, Matrix
from flowsieve.context.connections import connections_of, inputs_alone
from flowsieve.context.context import Context, Seen
from flowsieve.detection.bundle import SHIPPED, Bundle, Scores, find_bundles
from flowsieve.detection.sessions import Device
from flowsieve.detection.verdicts import Verdicts
from flowsieve.errors import BundleError, NoFittingBundleError
from flowsieve.flows.cells import show
from flowsieve.flows.flows import Flows
from flowsieve.flows.formats.columnar import read_arrow, read_pandas
from flowsieve.flows.plan import NO_EXPORTER, Plan
from flowsieve.flows.reader import Reader, read_file
from flowsieve.flows.table import Table


class Detector:
    """Sends each batch of records to the bundle that fits its feed."""

    def __init__(self, bundles: Iterable[Bundle], home: Sequence[str] = ()) -> None:
        self._home = home
        self._context: Context | None = None
        self._observing = threading.Lock()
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
    def load(
        cls,
        name_or_dir: str | Path | None = None,
        device: Device = "auto",
        home: Sequence[str] = (),
    ) -> Self:
        """Load a shipped bundle by name, a bundle's folder or a folder of bundles.

        With no argument, every shipped bundle is loaded. `home` has the user's own networks.
        """
        return cls([Bundle.load(folder, device) for folder in find_bundles(name_or_dir)], home)

    def reader(self, model: str | None = None) -> Reader:
        """The reader for all bundles, or for the one named."""
        if model not in self._readers:
            loaded = ", ".join(self.bundles)
            raise NoFittingBundleError(f"no bundle is named {show(model)}; loaded: {loaded}")
        return self._readers[model]

    @cached_property
    def behaviour_bundle(self) -> Bundle:
        """The bundle that incidents come from when another gives the verdicts."""
        ranked = (self.bundles[target.name] for target in self.reader().planner.targets)
        loaded = next((bundle for bundle in ranked if bundle.manifest.reads_context), None)
        return loaded or Bundle.load(SHIPPED / "portable")

    def read(self, records: Any, model: str | None = None) -> Flows:
        """Check a dictionary, a list of them, a data frame or an Arrow table."""
        planner = self.reader(model).planner
        if hasattr(records, "iloc") and hasattr(records, "columns"):
            return read_pandas(records, planner)
        if isinstance(records, pa.Table | pa.RecordBatch):
            return read_arrow(records, planner)
        if hasattr(records, "__arrow_c_stream__"):
            return read_arrow(pa.table(records), planner)
        if isinstance(records, str | bytes | Path):
            raise TypeError("classify takes records or a table; for a file, use classify_file")
        if listed := [records] if isinstance(records, Mapping) else list(records):
            return self.reader(model).read_records(listed)
        nothing = Plan(NO_EXPORTER, planner.targets[0], (), {}, (), {})
        return Flows(nothing, Table(np.empty((0, 0)), {}, {}))

    def classify(
        self, flows: Any, *, model: str | None = None, explain: bool = False, context: bool = True
    ) -> Verdicts:
        """Classify a dictionary, a list of them, a data frame or an Arrow table.

        The detector remembers the flows of earlier calls, unless `context` is false.
        """
        read = self.read(flows, model)
        return self.judge(read, seen=self._observe(read) if context else None, explain=explain)

    def classify_file(
        self,
        path: str | Path,
        extra: Sequence[str] = (),
        names: Sequence[str] | None = None,
        *,
        context: bool = True,
    ) -> Iterator[Verdicts]:
        """Classify a file a batch at a time. `extra` columns come along as text."""
        batches = read_file(path, self.reader().planner.targets, extra=extra, names=names)
        return (self.judge(each, seen=self._observe(each) if context else None) for each in batches)

    def judge(
        self,
        flows: Flows,
        *,
        seen: Seen | None = None,
        explain: bool = False,
        observe: Callable[[str, float], None] | None = None,
    ) -> Verdicts:
        """Score flows that one of this detector's readers made. Without `seen`, each is alone."""
        bundle, features = self.bundles[flows.plan.target.name], flows.features
        if bundle.manifest.reads_context:
            features = select_inputs(bundle, seen.inputs if seen else inputs_alone(flows))
        scores = score_rows(
            bundle, features, None if flows.all_scorable else flows.scorable, observe
        )
        _refuse_unscored(flows, scores)
        verdicts = Verdicts(flows, bundle, scores, features)
        if explain:
            verdicts.explanations = verdicts.explain(scores.attack_rows)
        return verdicts

    def _observe(self, flows: Flows) -> Seen | None:
        reads_context = self.bundles[flows.plan.target.name].manifest.reads_context
        if not reads_context or not (connections := connections_of(flows)):
            return None
        with self._observing:
            self._context = self._context or Context(self._home)
            return self._context.observe(connections)


def select_inputs(bundle: Bundle, inputs: Matrix) -> Matrix:
    """Of all that the context offers, the columns that a behaviour model reads."""
    columns = bundle.context_columns
    return inputs if columns is None else inputs.take(columns, axis=1)


def score_rows(
    bundle: Bundle,
    features: Matrix,
    marked: Mask | None,
    observe: Callable[[str, float], None] | None = None,
) -> Scores:
    """Score the marked rows, or all. The others get NaN."""
    if marked is None:
        return bundle.score(features, observe)
    rows = np.flatnonzero(marked)
    scores = bundle.score(features[rows], observe)
    spread = np.full(len(features), np.nan, np.float32)
    spread[rows] = scores.score
    return scores._replace(score=spread, attack_rows=rows[scores.attack_rows])


def _refuse_unscored(flows: Flows, scores: Scores) -> None:
    """NaN is below every threshold, and would otherwise read as benign."""
    failed = np.isnan(scores.score)
    if np.count_nonzero(failed):
        rows = np.flatnonzero(failed & flows.scorable)
        flows.errors.update(dict.fromkeys(rows.tolist(), "the model gave no score for its values"))
        flows.scorable[rows] = False
