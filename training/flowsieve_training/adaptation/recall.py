"""An estimate of the recall that a new stage 1 and threshold lose on the attacks a bundle knew."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flowsieve.arrays import Floats, Indexes, Mask, Matrix
from flowsieve.detection.manifest import Manifest
from flowsieve.incidents.kinds import SURE_SCORE

# A handful of rows cannot speak for the whole of a common class.
_FEWEST_ROWS = 100


@dataclass(frozen=True)
class KnownAttacks:
    """Stand-ins for the training attacks, which a bundle does not carry."""

    found_before: Mask
    score: Matrix
    weights: Floats
    classes: dict[str, Mask]

    @classmethod
    def from_replay(cls, old: Manifest, labels: Indexes, before: Matrix, after: Matrix) -> Self:
        """Weigh each class as the training data did."""
        flows = old.profile.class_flows if old.profile else {}
        names = {label: attack.name for label, attack in enumerate(old.classes, 1)}
        attacks = labels != 0
        if old.reads_context:
            # Only these open incidents. Of the barely found, any retraining loses some by chance.
            attacks &= before >= SURE_SCORE
        classes = {
            names.get(label, "unnamed attacks"): labels[attacks] == label
            for label in np.unique(labels[attacks]).tolist()
        }
        weights = np.zeros(attacks.sum())
        for name, rows in classes.items():
            share = flows.get(name, np.mean(list(flows.values()) or 1))
            weights[rows] = share / max(rows.sum(), _FEWEST_ROWS)
        found = before[attacks] >= old.thresholds.attack
        return cls(found, after[attacks], weights / weights.sum(), classes)

    @classmethod
    def from_profile(cls, old: Manifest) -> Self:
        """For a stage 1 that stays as it is."""
        score = np.array(old.profile.attack_scores if old.profile else (), np.float32)
        return cls(score >= old.thresholds.attack, score, np.ones(len(score)) / len(score), {})

    def cost(self, threshold: float) -> float | None:
        if not len(self.score):
            return None
        return max(float(self.weights @ self._lost(threshold)), 0)

    def class_costs(self, threshold: float) -> dict[str, float]:
        lost = self._lost(threshold)
        return {name: float(lost[rows].mean()) for name, rows in self.classes.items()}

    def highest_threshold(self, cost: float) -> float:
        """Give the highest threshold that costs no more than this."""
        order = np.argsort(self.score)
        missed = np.cumsum(self.weights[order]) - self.weights @ ~self.found_before
        too_many = order[missed > cost]
        return float(self.score[too_many[0]]) if len(too_many) else 1

    def _lost(self, threshold: float) -> Floats:
        return self.found_before.astype(np.float64) - (self.score >= threshold)
