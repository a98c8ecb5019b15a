"""Flows of an unlabelled log that are too plainly attacks to be learnt as benign.

A high score is not enough: on a new network the false alarms score high too.
"""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from flowsieve.arrays import Mask, Matrix
from flowsieve.detection.bundle import Bundle
from flowsieve_training.adaptation.log import Log
from flowsieve_training.datasets.split import row_hashes
from flowsieve_training.task import Part

_SURE_SCORE = 0.9
_SURE_TYPE = 0.99
# How much nearer to a known attack than to any known benign flow.
_NEARER = 2
_MOST_PROVEN = 5000


def plain_attacks(bundle: Bundle, log: Log, replay: Part | None) -> Mask:
    manifest = bundle.manifest
    sure = log.score >= max(_SURE_SCORE, manifest.thresholds.attack)
    if replay is None:
        known = manifest.profile.attack_scores if manifest.profile else ()
        as_high: Mask = log.score >= np.median(known or 1)
        return sure & as_high & (log.confidence >= _SURE_TYPE)
    if sure.any():
        flows = log.features[sure]
        _, first, copies = np.unique(row_hashes(flows), return_index=True, return_inverse=True)
        scaled, known_flows = bundle.scaler(flows[first]), bundle.scaler(replay.features)
        # Stragglers of an incident look like its other flows.
        proven = np.flatnonzero(sure & log.in_incident)
        proven = bundle.scaler(log.features[proven[:: len(proven) // _MOST_PROVEN + 1]])
        to_attack = _distance(scaled, np.vstack([known_flows[replay.labels != 0], proven]))
        to_benign = _distance(scaled, known_flows[replay.labels == 0])
        sure[sure] = (_NEARER * to_attack < to_benign)[copies]
    return sure


def _distance(flows: Matrix, known: Matrix) -> Matrix:
    if not len(known):
        return np.full(len(flows), np.inf, np.float32)
    nearest: Matrix = NearestNeighbors(n_neighbors=1).fit(known).kneighbors(flows)[0][:, 0]
    return nearest
