"""Which flows of a finished log belong to incidents."""

from collections.abc import Sequence

import numpy as np

from flowsieve.arrays import Mask
from flowsieve.detection.verdicts import Verdicts
from flowsieve.incidents.contacts import Contacts
from flowsieve.incidents.evidence import evidence_of
from flowsieve.incidents.rules import COUNTING_RULES, claim
from flowsieve.incidents.scene import Scene


def flows_in_incidents(batches: Sequence[Verdicts]) -> list[Mask]:
    """Give a mask for each batch. Nothing is let go here, so memory grows with the log.

    Incidents that rest on verdicts alone are left out: those may be the model's mistakes.
    """
    if not batches:
        return []
    evidence = evidence_of(batches)
    contacts = Contacts()
    contacts.add(evidence.contacts)
    scene = Scene(evidence.rows, contacts, evidence.unaddressed)
    ends = np.cumsum([len(verdicts) for verdicts in batches])
    members = np.zeros(ends[-1], np.bool_)
    members[evidence.positions] = claim(scene, ~scene.nothing(), COUNTING_RULES) != 0
    return np.split(members, ends[:-1])
