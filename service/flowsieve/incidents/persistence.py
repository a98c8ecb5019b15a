"""The one fixed limit on behaviour: a lead that goes on for hours becomes a beacon.

The model's doubt about a plain beacon differs from one training run to the next. This limit keeps
such a beacon an incident with any of them, and yields to a model that is sure it is benign.
"""

from flowsieve.arrays import Mask
from flowsieve.context.records import HOUR, Records
from flowsieve.incidents.kinds import BEACON, BEHAVIOURS, SURE_SCORE
from flowsieve.incidents.suspects import ATTACK_TYPE, Suspects
from flowsieve.schema import FAMILIES

_STEADY_CALLS, _SECONDS = 10, 2 * HOUR
_MOST_SIZE_JITTER = 0.3
_LEAST_DELIBERATE_JITTER = 0.04
_HOSTS_OF_AN_OFFICE = 50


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
    # Most software calls a cloud. It does so on a timer, and in an office from more than one host.
    stands_out = inputs["interval_jitter"] >= _LEAST_DELIBERATE_JITTER
    stands_out &= inputs["home_hosts"] >= _HOSTS_OF_AN_OFFICE
    unknown &= (inputs["destination_is_cloud"] == 0) | stands_out
    unknown &= (inputs["destination_is_vendor"] == 0) | (stands_out & is_attack)
    return unknown
