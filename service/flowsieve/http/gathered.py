"""Many small batches kept as one, since handling a batch costs as much as twenty flows."""

import numpy as np

from flowsieve.detection.bundle import Bundle, Scores
from flowsieve.detection.verdicts import Verdicts
from flowsieve.flows.flows import Flows
from flowsieve.flows.formats.table_builder import TableBuilder
from flowsieve.flows.plan import Plan


class Gathered:
    def __init__(self, bundle: Bundle, plan: Plan) -> None:
        self._bundle = bundle
        self._rows = TableBuilder(plan)
        self._scores = bytearray()
        self._attack_rows: list[int] = []
        self._classes: list[int] = []
        self._confidence: list[float] = []

    def add(self, verdicts: Verdicts, rows: TableBuilder) -> None:
        """`rows` are what the verdicts' flows were built from."""
        if len(verdicts.attack_rows):
            self._attack_rows += [len(self._rows) + row for row in verdicts.attack_rows.tolist()]
            self._classes += verdicts.attack_classes.tolist()
            self._confidence += verdicts.attack_confidence.tolist()
        self._scores += verdicts.score.astype(np.float32, copy=False).tobytes()
        self._rows.extend(rows)

    def as_one(self) -> Verdicts:
        scores = Scores(
            np.frombuffer(self._scores, np.float32),
            np.array(self._attack_rows, np.intp),
            np.array(self._classes, np.intp),
            np.array(self._confidence, np.float32),
        )
        return Verdicts(Flows(self._rows.plan, self._rows.build()), self._bundle, scores)
