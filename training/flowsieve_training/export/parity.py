"""Checks that the exported graphs, run by the service, agree with the trained models."""

import numpy as np

from flowsieve.arrays import Matrix
from flowsieve.detection.bundle import Bundle
from flowsieve.errors import BundleError
from flowsieve_training.core.graphs import run_graph
from flowsieve_training.fitting import Trained

TOLERANCE = 1e-3
# Nearest neighbours break a tie in distance differently in each library.
_SHARE_THAT_MAY_DIFFER = {False: 0.0, True: 0.02}


def check_parity(bundle: Bundle, trained: Trained, features: Matrix) -> None:
    scaled = run_graph(trained.scaler, features)
    served = bundle.scaler(features)
    stages = {
        "binary": (trained.binary, trained.binary.predict(scaled)[:, -1:], bundle.binary),
        "multiclass": (trained.multiclass, trained.multiclass.predict(scaled), bundle.multiclass),
    }
    for name, (stage, expected, graph) in stages.items():
        gaps = np.abs(graph(served) - expected).max(axis=1)
        differing = ~(gaps <= TOLERANCE)
        if differing.mean() > _SHARE_THAT_MAY_DIFFER[stage.model.has_ties]:
            raise BundleError(
                f"the exported {name} stage differs from the trained model on {differing.sum()} "
                f"of {len(gaps)} flows, by up to {gaps.max():.3g}. Nothing was written"
            )
