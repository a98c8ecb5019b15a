"""A lead that goes on for hours becomes a beacon, unless something explains it."""

import numpy as np
import pytest

from flowsieve.context.inputs import INPUTS
from flowsieve.incidents.kinds import SURE_SCORE
from flowsieve.incidents.persistence import promote_persistent_leads, standing_out
from flowsieve.incidents.suspects import ATTACK_TYPE, Suspects

PERSISTENT = {
    "steady_calls": 12,
    "conversation_age": 12 * 3600,
    "source_is_home": 1,
    "service_clients": 1,
    "destination_clients": 1,
    "home_hosts": 3,
}
JITTERED_IN_A_CLOUD = {"destination_is_cloud": 1, "interval_jitter": 0.1}
JITTERED_AT_A_VENDOR = {"destination_is_vendor": 1, "interval_jitter": 0.1, "home_hosts": 200}


def after_promotion(adapted=False, is_attack=False, **changes):
    lead, inputs = Suspects.blank(1), np.zeros(1, INPUTS)
    lead.rows["score"], lead.rows["is_attack"] = 0.7 if is_attack else 0.1, is_attack
    for name, value in (PERSISTENT | changes).items():
        inputs[name] = value
    promote_persistent_leads(lead, inputs, adapted=adapted)
    return lead.texts[0, ATTACK_TYPE], bool(lead.rows["score"][0] >= np.float32(SURE_SCORE))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"adapted": True, "is_attack": True},
        JITTERED_IN_A_CLOUD | {"home_hosts": 200},
        JITTERED_AT_A_VENDOR | {"is_attack": True},
        JITTERED_AT_A_VENDOR | {"port_is_uncommon": 1},
    ],
    ids=" ".join,
)
def test_a_persistent_lead_becomes_a_sure_beacon(changes):
    assert after_promotion(**changes) == ("beacon", True)


@pytest.mark.parametrize(
    "changes",
    [
        {"adapted": True},
        {"steady_calls": 5},
        {"conversation_age": 1800},
        {"size_jitter_out": 0.5},
        {"same_source_port_share": 1},
        {"port_is_routine": 1},
        {"destination_clients": 2},
        {"destination_is_home": 1},
        JITTERED_AT_A_VENDOR,
        {"name_is_popular": 1},
        JITTERED_IN_A_CLOUD,
        {"destination_is_cloud": 1, "home_hosts": 200},
    ],
    ids=" ".join,
)
def test_a_lead_with_an_ordinary_explanation_stays_a_lead(changes):
    assert after_promotion(**changes) == (None, False)


def test_only_jitter_in_an_office_stands_out_whatever_the_score():
    in_an_office = PERSISTENT | JITTERED_IN_A_CLOUD | {"home_hosts": 200}
    changes = [{"home_hosts": 3}, {}, {"interval_jitter": 0}, {"destination_clients": 2}]
    inputs = np.zeros(len(changes), INPUTS)
    for row, changed in zip(inputs, changes, strict=True):
        for name, value in (in_an_office | changed).items():
            row[name] = value
    assert standing_out(inputs).tolist() == [1]
