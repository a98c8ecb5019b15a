"""What became of each incident of the user's flows."""

from typing import NamedTuple

import numpy as np

from flowsieve.arrays import Indexes
from flowsieve.incidents.changes import Record
from flowsieve.incidents.grouping import groups
from flowsieve_training.adaptation.membership import NO_INCIDENT
from flowsieve_training.adaptation.routine import WORDING, Ground
from flowsieve_training.adaptation.sorting import Sorted
from flowsieve_training.datasets.traffic import Traffic

LEARNT = "Learnt as ordinary"
PARTLY_LEARNT = "Partly learnt as ordinary"
NOT_LEARNT = "Not learnt as ordinary"
NEW = "Raised only by the new bundle"


class Outcome(NamedTuple):
    incident: Record
    heading: str
    grounds: list[Ground]
    is_raised: bool
    """By the new bundle, on the same flows."""

    def lines(self) -> list[str]:
        incident = self.incident
        lines = [f"  {incident['id']}  {incident['family']}  {incident['reason']}"]
        if self.heading != NEW:
            why = "; ".join(WORDING[ground] for ground in self.grounds)
            lines.append(f"    {'Still' if self.is_raised else 'No longer'} raised. Why: {why}.")
        return lines


def outcomes(
    before: Traffic, sorted_flows: Sorted, later: list[Record], now: Indexes
) -> list[Outcome]:
    """`later` are the new bundle's incidents, and `now` has each flow's place among them."""
    was = sorted_flows.incident
    (rows,) = np.nonzero(was != NO_INCIDENT)
    members = {at: rows[places] for at, places in groups(was[rows].astype(np.uint64))}
    ids_before, ids_after = ({each["id"] for each in run} for run in (before.incidents, later))
    found = []
    for at, incident in enumerate(before.incidents):
        own = members.get(at, rows[:0])
        grounds = list(map(Ground, np.unique(sorted_flows.ground[own]))) or [Ground.OTHER_MODEL]
        learnt = [ground < Ground.OUTSIDER for ground in grounds]
        heading = LEARNT if all(learnt) else PARTLY_LEARNT if any(learnt) else NOT_LEARNT
        is_raised = incident["id"] in ids_after or bool((now[own] != NO_INCIDENT).any())
        found.append(Outcome(incident, heading, grounds, is_raised))
    continued = set(now[rows].tolist())
    return found + [
        Outcome(incident, NEW, [], is_raised=True)
        for at, incident in enumerate(later)
        if at not in continued and incident["id"] not in ids_before
    ]


def listing(found: list[Outcome]) -> list[str]:
    lines = []
    for heading in (LEARNT, PARTLY_LEARNT, NOT_LEARNT, NEW):
        if listed := [each for each in found if each.heading == heading]:
            lines.append(f"{heading} ({len(listed):,}):")
            lines += [*(line for each in listed for line in each.lines()), ""]
    return lines


def advice(found: list[Outcome]) -> list[str]:
    notes = []
    if any(each.heading in (LEARNT, PARTLY_LEARNT) for each in found):
        notes.append(
            "Check what was learnt as ordinary. If any of it is an attack, confirm it in triage "
            "or label it, and adapt the old bundle again."
        )
    if any(each.heading == LEARNT and each.is_raised for each in found):
        notes.append("What was learnt and is still raised is too like an attack: use --allow.")
    doubted = {Ground.BRIEF, Ground.FEW_HOSTS, Ground.SPREADING}
    if any(not doubted.isdisjoint(each.grounds) for each in found):
        notes.append(
            "If an incident that was not learnt is harmless, dismiss it and add --triage, "
            "or add --trust-log if all are."
        )
    return notes
