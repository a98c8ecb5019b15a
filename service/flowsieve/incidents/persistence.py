"""The one fixed limit on behaviour: a lead that goes on for hours becomes a beacon.

The model's doubt about a plain beacon differs from one training run to the next. This limit keeps
such a beacon an incident with any of them. It yields to a model that is sure it is benign, unless
the calls have deliberate jitter and no other host of a whole office makes them.
"""

import numpy as np

from flowsieve.arrays import Indexes, Mask
from flowsieve.context.records import HOUR, Records
from flowsieve.incidents.kinds import BEACON, BEHAVIOURS, SURE_SCORE
from flowsieve.incidents.suspects import ATTACK_TYPE, Suspects
from flowsieve.schema import FAMILIES

_STEADY_CALLS, _SECONDS = 10, 2 * HOUR
_MOST_SIZE_JITTER = 0.3
_LEAST_DELIBERATE_JITTER = 0.04
_HOSTS_OF_AN_OFFICE = 50


def may_stand_out(inputs: Records) -> Mask:
    """A quick test, which every flow of `standing_out` passes."""
    lone: Mask = (inputs["steady_calls"] >= _STEADY_CALLS) & (inputs["destination_clients"] <= 1)
    return lone


def standing_out(inputs: Records) -> Indexes:
    """The flows that would be promoted whatever their scores."""
    (rows,) = may_stand_out(inputs).nonzero()
    lone, not_attack = inputs.take(rows), np.zeros(len(rows), np.bool_)
    return rows[_stands_out(lone) & _is_steady(lone) & _has_unknown_peer(lone, not_attack)]


def promote_persistent_leads(suspects: Suspects, inputs: Records, *, adapted: bool) -> None:
    """`inputs` are the suspects' own. An `adapted` bundle knows the site, so its benign stands."""
    rows = suspects.rows
    doubted = (rows["score"] < SURE_SCORE) & (inputs["steady_calls"] >= _STEADY_CALLS)
    if adapted:
        doubted &= rows["is_attack"]
    if not doubted.any():
        return
    promoted = doubted & _is_steady(inputs) & _has_unknown_peer(inputs, rows["is_attack"])
    beacon = BEHAVIOURS[BEACON]
    rows["family"][promoted] = FAMILIES.index(beacon.family)
    rows["sure_flows"][promoted] = beacon.sure_flows
    rows["score"][promoted] = rows["confidence"][promoted] = SURE_SCORE
    rows["is_attack"][promoted] = rows["by_conversation"][promoted] = True
    for other_kind in ("is_probe", "is_spraying", "is_tunnel", "is_upload"):
        rows[other_kind][promoted] = False
    suspects.texts[promoted, ATTACK_TYPE] = BEACON


def _is_steady(inputs: Records) -> Mask:
    steady: Mask = inputs["conversation_age"] >= _SECONDS
    steady &= inputs["size_jitter_out"] <= _MOST_SIZE_JITTER
    # Neither pieces of one connection, nor the clock, names or pings that every device needs.
    steady &= inputs["same_source_port_share"] < 0.5
    steady &= inputs["port_is_routine"] + inputs["port_is_dns"] + inputs["is_icmp"] == 0
    return steady


def _has_unknown_peer(inputs: Records, is_attack: Mask) -> Mask:
    unknown: Mask = inputs["source_is_home"] > inputs["destination_is_home"]
    unknown &= (inputs["destination_clients"] <= 1) & (inputs["service_clients"] <= 1)
    unknown &= inputs["name_is_popular"] == 0
    stands_out = _stands_out(inputs)
    unknown &= (inputs["destination_is_cloud"] == 0) | stands_out
    is_odd = is_attack | (inputs["port_is_uncommon"] > 0)
    unknown &= (inputs["destination_is_vendor"] == 0) | (stands_out & is_odd)
    return unknown


def _stands_out(inputs: Records) -> Mask:
    """Most software calls a cloud. It does so on a timer, and in an office from several hosts."""
    jittered: Mask = inputs["interval_jitter"] >= _LEAST_DELIBERATE_JITTER
    return jittered & (inputs["home_hosts"] >= _HOSTS_OF_AN_OFFICE)
