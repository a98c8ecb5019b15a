"""Flows of an unlabelled log that are too plainly attacks to be learnt as benign.

A high score is not enough: on a new network the false alarms score high too.
"""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from flowsieve.arrays import Mask, Matrix
from flowsieve.detection.bundle import Bundle
from flowsieve_training.adaptation.log import Log
from flowsieve_training.core.task import Part
from flowsieve_training.datasets.split import row_hashes

_SURE_TYPE = 0.99
# A plain attack is within this many standard deviations a column of a known one,
# and this many times nearer to it than to any known benign flow.
_NEAR = 0.25
_NEARER = 2
_MOST_PROVEN = 5000
_HOSTILE_SHARE = 0.8


def suspects(bundle: Bundle, log: Log, replay: Part) -> Mask:
    flagged = log.score >= bundle.manifest.thresholds.attack
    known = _like_known_attacks(bundle, log, flagged, replay)
    return log.in_incident | (flagged & _from_attackers(log)) | known


def _from_attackers(log: Log) -> Mask:
    """Mark the flows of hosts that do little but take part in incidents."""
    hosts = log.sources.combine_chunks().dictionary_encode()
    nobody = len(hosts.dictionary)
    host = hosts.indices.fill_null(nobody).to_numpy()
    hostile = np.bincount(host, log.in_incident) > _HOSTILE_SHARE * np.bincount(host)
    marked: Mask = hostile[host] & (host != nobody)
    return marked


def _like_known_attacks(bundle: Bundle, log: Log, flagged: Mask, replay: Part) -> Mask:
    manifest = bundle.manifest
    if not replay:
        known = manifest.profile.attack_scores if manifest.profile else ()
        as_high: Mask = log.score >= np.median(known or 1)
        return flagged & as_high & (log.confidence >= _SURE_TYPE)
    named = flagged & (log.confidence >= manifest.thresholds.confidence)
    alike = named.copy()
    if named.any():
        flows = log.features[named]
        _, first, copies = np.unique(row_hashes(flows), return_index=True, return_inverse=True)
        scaled, known_flows = bundle.scaler(flows[first]), bundle.scaler(replay.features)
        # Stragglers of an incident look like its other flows.
        members = np.flatnonzero(flagged & log.in_incident)
        proven = bundle.scaler(log.features[members[:: len(members) // _MOST_PROVEN + 1]])
        to_attack = _distance(scaled, np.vstack([known_flows[replay.labels != 0], proven]))
        to_benign = _distance(scaled, known_flows[replay.labels == 0])
        alike[named] = ((to_attack < _NEAR) & (_NEARER * to_attack < to_benign))[copies]
    return alike


def _distance(flows: Matrix, known: Matrix) -> Matrix:
    if not len(known):
        return np.full(len(flows), np.inf, np.float32)
    search = NearestNeighbors(n_neighbors=1).fit(known)
    per_column: Matrix = search.kneighbors(flows)[0][:, 0] / np.sqrt(flows.shape[1])
    return per_column
