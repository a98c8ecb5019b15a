"""Flows of an unlabelled log that are too plainly attacks to be learnt as benign.

A high score is not enough: on a new network the false alarms score high too.
"""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from flowsieve.arrays import Mask, Matrix
from flowsieve.detection.bundle import Bundle
from flowsieve.incidents.grouping import conversation_keys
from flowsieve_training.adaptation.membership import in_conversations_of, is_relayed
from flowsieve_training.adaptation.routine import REPEATED_FLOWS, is_shared
from flowsieve_training.core.task import Part
from flowsieve_training.datasets.split import row_hashes
from flowsieve_training.datasets.traffic import Traffic

DOUBTFUL_SCORE = 0.02
"""From here up a behaviour model's score can make a lead."""

_SURE_TYPE = 0.99
# A plain attack is within this many standard deviations a column of a known one,
# and this many times nearer to it than to any known benign flow.
_NEAR = 0.25
_NEARER = 2
_MOST_PROVEN = 5000
_HOSTILE_SHARE = 0.8


def suspects(bundle: Bundle, log: Traffic, hostile: Mask, replay: Part) -> Mask:
    """`hostile` marks the flows of the incidents that are not learnt as ordinary."""
    if bundle.manifest.reads_context:
        return _by_behaviour(log, hostile)
    flagged = log.score >= bundle.manifest.thresholds.attack
    known = _like_known_attacks(bundle, log, hostile, flagged, replay)
    return hostile | (flagged & _from_attackers(log, hostile)) | known


def _by_behaviour(log: Traffic, hostile: Mask) -> Mask:
    flows, doubtful = log.flows, log.score >= DOUBTFUL_SCORE
    by_attackers = doubtful & np.isin(flows["source"], flows["source"][hostile])
    is_own = flows["source_is_home"] & log.judged["has_context"]
    probes = doubtful & flows["has_failed"] & ~is_own
    # A beacon that is too faint for an incident must stay a lead.
    lonely = is_own & ~flows["destination_is_home"] & ~is_shared(log) & ~is_relayed(log)
    keys = conversation_keys(flows)
    repeated, counts = np.unique(keys[lonely & doubtful], return_counts=True)
    leads = doubtful & np.isin(keys, repeated[counts >= REPEATED_FLOWS])
    aside: Mask = in_conversations_of(log, hostile) | by_attackers | probes | leads
    return aside


def _from_attackers(log: Traffic, hostile: Mask) -> Mask:
    """Mark the flows of hosts that do little but take part in incidents."""
    host = np.unique(log.flows["source"], return_inverse=True)[1]
    attackers = np.bincount(host, hostile) > _HOSTILE_SHARE * np.bincount(host)
    marked: Mask = attackers[host] & (log.flows["source"] != 0)
    return marked


def _like_known_attacks(
    bundle: Bundle, log: Traffic, hostile: Mask, flagged: Mask, replay: Part
) -> Mask:
    manifest = bundle.manifest
    if not replay:
        known = manifest.profile.attack_scores if manifest.profile else ()
        as_high: Mask = log.score >= np.median(known or 1)
        return flagged & as_high & (log.judged["confidence"] >= _SURE_TYPE)
    named = flagged & (log.judged["confidence"] >= manifest.thresholds.confidence)
    alike = named.copy()
    if named.any():
        flows = log.features[named]
        _, first, copies = np.unique(row_hashes(flows), return_index=True, return_inverse=True)
        scaled, known_flows = bundle.scaler(flows[first]), bundle.scaler(replay.features)
        # Stragglers of an incident look like its other flows.
        members = np.flatnonzero(flagged & hostile)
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
