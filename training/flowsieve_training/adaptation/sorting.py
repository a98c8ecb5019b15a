"""Decides what each of the user's flows teaches: ordinary traffic, an attack, or nothing."""

from dataclasses import dataclass

import numpy as np

from flowsieve.arrays import Floats, Indexes, Mask
from flowsieve.context.records import HOUR, MINUTE
from flowsieve.detection.bundle import Bundle
from flowsieve.detection.manifest import UNKNOWN, AttackClass
from flowsieve.incidents.grouping import conversation_keys, groups
from flowsieve.incidents.reasons import VERDICT_RULE
from flowsieve.schema import FAMILIES
from flowsieve_training.adaptation.labels import NO_LABEL, UNNAMED, label_of
from flowsieve_training.adaptation.membership import NO_INCIDENT, in_conversations_of, incident_of
from flowsieve_training.adaptation.routine import REPEATED_FLOWS, Ground, grounds
from flowsieve_training.adaptation.suspects import suspects
from flowsieve_training.adaptation.user_flows import UserFlows
from flowsieve_training.core.task import Part
from flowsieve_training.datasets.traffic import Traffic

TAUGHT = AttackClass(name="taught-attack", family=UNKNOWN)
"""A behaviour model's class for attacks that were labelled without a type."""

_LONGEST_SILENCE = 6 * HOUR
_EARLY_FLOWS = 2


@dataclass(frozen=True)
class Sorted:
    log: Traffic
    """The log's flows without a label, by time if all have one."""
    aside: Mask
    """Those of `log` that are not learnt as benign."""
    in_incident: Mask
    labelled: Part
    classes: tuple[AttackClass, ...]
    incident: Indexes
    """For each row of the whole traffic, a place in its incidents."""
    ground: Indexes
    """Likewise, the `Ground` of a flow that is in an incident."""


def sort_flows(bundle: Bundle, given: UserFlows, replay: Part, *, trust_log: bool) -> Sorted:
    traffic, labels, classes = given.traffic, given.labels, list(given.classes)
    incident = incident_of(traffic, traffic.incidents)
    in_incident, is_attack = incident != NO_INCIDENT, ~np.isin(labels, (0, NO_LABEL))
    dismissed, confirmed = labels == 0, is_attack
    if bundle.manifest.reads_context:
        ground = grounds(traffic, in_incident, duration(traffic.flows["start"]))
        # A conversation is one thing, however few of its flows were labelled.
        dismissed = dismissed | in_conversations_of(traffic, dismissed & in_incident)
        confirmed = in_conversations_of(traffic, is_attack) & (labels != 0)
        labels = _behaviour_labels(traffic, labels, in_incident, classes)
    else:
        # The incidents that this bundle's verdicts raise are what its false alarms look like.
        own = [set(each["evidence"]["rules"]) == {VERDICT_RULE} for each in traffic.incidents]
        ground = np.where(np.array([*own, False])[incident], Ground.VERDICTS, Ground.OTHER_MODEL)
    if trust_log:
        ground[ground != Ground.OTHER_MODEL] = Ground.TRUSTED
    ground[~given.is_logged] = Ground.UNLABELLED
    ground[dismissed], ground[confirmed] = Ground.DISMISSED, Ground.CONFIRMED

    aside = confirmed
    if not trust_log and len(traffic):
        learnt = in_incident & (ground < Ground.OUTSIDER)
        hostile = (in_incident & ~learnt) | confirmed
        aside = suspects(bundle, traffic, hostile, replay)
        if bundle.manifest.reads_context:
            aside &= hostile | ~in_conversations_of(traffic, learnt)
    (rows,) = np.nonzero(given.is_logged & (given.labels == NO_LABEL))
    if np.isfinite(start := traffic.flows["start"][rows]).all():
        rows = rows[np.argsort(start, kind="stable")]
    known, table = labels != NO_LABEL, given.table_rows
    labelled = Part(
        np.vstack([traffic.features[known], table.features]),
        np.concatenate([labels[known], table.labels]),
    )
    kept, numbers = _without_unused(classes, len(bundle.manifest.classes), labelled.labels)
    labelled = Part(labelled.features, numbers)
    log = traffic.take(rows)
    return Sorted(log, aside[rows], in_incident[rows], labelled, kept, incident, ground)


def duration(start: Floats) -> float | None:
    """How long a log ran, if it says. Stray times and days left out do not stretch it."""
    known = start[np.isfinite(start)]
    if len(known) <= len(start) / 2:
        return None
    gaps = np.diff(np.sort(known))
    seconds = float(gaps[gaps <= _LONGEST_SILENCE].sum())
    return seconds if seconds >= MINUTE else None


def _behaviour_labels(
    traffic: Traffic, given: Indexes, in_incident: Mask, classes: list[AttackClass]
) -> Indexes:
    """People label an attack from its first flow on, and often by its family or not at all."""
    labels, flows, judged = given.copy(), traffic.flows, traffic.judged
    is_attack = ~np.isin(labels, (0, NO_LABEL))
    if not is_attack.any():
        return labels
    # What the bundle finds already keeps its own type, unless the label is more exact.
    found = is_attack & in_incident & (judged["attack_class"] >= 0)
    by_family = [
        FAMILIES.index(each.family) if each.name == each.family else -1 for each in classes
    ]
    of_family = np.array([-1, *by_family])[np.maximum(labels, 0)] == judged["family"]
    own_type = found & ((labels == UNNAMED) | of_family)
    labels[own_type] = judged["attack_class"][own_type] + 1

    # Before it shows, an attack's flows are like any others, and would teach false alarms.
    early = is_attack & ~found & (in_conversations_of(traffic, found) | judged["is_reply"])
    of_found_hosts = np.isin(flows["source"], flows["source"][found])
    of_found_hosts |= np.isin(flows["destination"], flows["destination"][found])
    (rest,) = np.nonzero(is_attack & ~found & ~early & judged["has_context"])
    if len(rest):
        for _, places in groups(conversation_keys(flows[rest])):
            if len(places) >= REPEATED_FLOWS:
                early[rest[places[:_EARLY_FLOWS]]] = True
            else:
                early[rest[places]] = of_found_hosts[rest[places]]
    labels[early] = NO_LABEL
    if (labels == UNNAMED).any():
        labels[labels == UNNAMED] = label_of(TAUGHT, classes)
    return labels


def _without_unused(
    classes: list[AttackClass], old: int, labels: Indexes
) -> tuple[tuple[AttackClass, ...], Indexes]:
    """Drop the new classes that no flow is left in."""
    kept = np.union1d(np.arange(1, old + 1), labels[labels > 0])
    numbers = np.where(labels > 0, kept.searchsorted(labels) + 1, labels)
    return tuple(classes[label - 1] for label in kept), numbers
