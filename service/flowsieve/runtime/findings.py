"""What a run over files has found, in bounded memory, as the console and a report show it."""

import time
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from flowsieve.detection.verdicts import VERDICTS, Verdicts
from flowsieve.flows.sources.batches import Batch
from flowsieve.incidents.changes import Record
from flowsieve.incidents.store import search
from flowsieve.runtime.pipeline import Pipeline
from flowsieve.runtime.verdict_table import as_table, iso_times
from flowsieve.times import iso_time

EXAMPLES = 50
"""Of each attack type, and of benign and of unscored records."""
MOST_LISTED = 2000
_HOSTS_WITH_PEERS = 50
_MOST_WARNINGS = 10


class Findings:
    def __init__(self, files: Iterable[str] = ()) -> None:
        """These `files` are listed even if they turn out to be empty."""
        self._counts: dict[str, Counter[str]] = {name: Counter() for name in files}
        self._warnings: dict[str, list[str]] = {}
        self._attack_types: Counter[str] = Counter()
        self._examples: list[Record] = []
        self._kept: Counter[tuple[str, int]] = Counter()

    def add(self, batch: Batch, verdicts: Verdicts) -> None:
        self._counts.setdefault(batch.file, Counter()).update(verdicts.counts())
        warnings = dict.fromkeys([*self._warnings.get(batch.file, ()), *verdicts.flows.warnings])
        self._warnings[batch.file] = list(warnings)[:_MOST_WARNINGS]
        self._attack_types += verdicts.attack_counts()
        self._add_examples(batch, verdicts)

    def record(self, pipeline: Pipeline, errors: list[str]) -> Record:
        """`errors` say which inputs could not be read."""
        pipeline.commit()
        database, everything = pipeline.store.database, search.Filter()
        incidents = search.incidents(database, everything, "severity", MOST_LISTED)
        hosts = search.hosts(database, everything, MOST_LISTED).items
        for host in hosts[:_HOSTS_WITH_PEERS]:
            host["peers"] = pipeline.state.peers(host["host"], host["site"] or "")
        return {
            "created": iso_time(time.time()),
            "files": [
                {
                    "name": _as_text(name),
                    "verdicts": {verdict: counts[verdict] for verdict in VERDICTS},
                    "warnings": self._warnings.get(name, []),
                }
                for name, counts in self._counts.items()
            ],
            "errors": list(map(_as_text, errors)),
            "attack_types": dict(self._attack_types.most_common()),
            "verdicts": self._examples,
            "incidents": incidents.items,
            "total_incidents": incidents.total,
            "leads": search.leads(database, everything, MOST_LISTED).items,
            "hosts": hosts,
        }

    def _add_examples(self, batch: Batch, verdicts: Verdicts) -> None:
        def first(kind: tuple[str, int], rows: np.ndarray) -> list[int]:
            taken: list[int] = rows[: EXAMPLES - self._kept[kind]].tolist()
            self._kept[kind] += len(taken)
            return taken

        model, flows = verdicts.manifest.name, verdicts.flows
        by_score = np.argsort(-verdicts.score[verdicts.attack_rows], kind="stable")
        attack_rows, classes = verdicts.attack_rows[by_score], verdicts.attack_classes[by_score]
        attacks = [
            row
            for index in np.unique(classes).tolist()
            for row in first((model, index), attack_rows[classes == index])
        ]
        rows = attacks + first(("unscored", 0), np.array(sorted(flows.errors), int))
        rows += first(("benign", 0), np.flatnonzero(flows.scorable & ~verdicts.is_attack))
        if not rows:
            return
        table = as_table(batch, verdicts).take(pa.array(rows))
        table = table.drop_columns("start").append_column("start", iso_times(table["start"]))
        examples = table.to_pylist()
        explanations = verdicts.explain(attacks) if attacks else []
        for example, reasons in zip(examples, explanations, strict=False):
            example["explanation"] = "; ".join(map(str, reasons))
        self._examples += examples


def _as_text(name: str) -> str:
    """A file's name need not be Unicode."""
    return name.encode(errors="replace").decode()
