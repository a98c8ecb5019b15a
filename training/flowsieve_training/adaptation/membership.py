"""Finds an incident's flows in a log. Its record has only its hosts, ports, family and times."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from flowsieve.arrays import Indexes, Mask
from flowsieve.context.addresses import parse_addresses
from flowsieve.context.keys import Keys
from flowsieve.incidents.changes import Record
from flowsieve.incidents.grouping import conversation_keys
from flowsieve.schema import FAMILIES
from flowsieve_training.datasets.traffic import NO_FAMILY, Traffic

NO_INCIDENT = -1
_SLACK_SECONDS = 1


def incident_of(traffic: Traffic, incidents: Sequence[Record]) -> Indexes:
    """Give each flow's place in `incidents`.

    Of two that fit, the one that names its sources has the flow, and otherwise the later one.
    """
    places = np.full(len(traffic), NO_INCIDENT, np.intp)
    judged = traffic.judged
    (flagged,) = np.nonzero(np.maximum(judged["family"], judged["behaviour_family"]) != NO_FAMILY)
    family, other = judged["family"][flagged], judged["behaviour_family"][flagged]
    by_family = [flagged[(family == n) | (other == n)] for n in range(len(FAMILIES))]
    ranks = [(_hosts(each, "source") is not None, at) for at, each in enumerate(incidents)]
    for _, at in sorted(ranks):
        incident = incidents[at]
        # One that rests on a list of bad peers, or on DNS names, owes nothing to a model.
        if incident["evidence"]["attack_flows"]:
            candidates = by_family[FAMILIES.index(incident["family"])]
            places[_matching(traffic, incident, candidates)] = at
    return places


def between_its_hosts(traffic: Traffic, incident: Record) -> Indexes:
    """For an incident that this bundle does not raise: all flows that its record describes."""
    sources, destinations = _hosts(incident, "source"), _hosts(incident, "destination")
    if sources is None or destinations is None or not incident["evidence"]["attack_flows"]:
        return np.empty(0, np.intp)
    rows = _matching(traffic, incident, np.flatnonzero(np.isin(traffic.flows["source"], sources)))
    return rows[~is_relayed(traffic.take(rows))]


def in_conversations_of(traffic: Traffic, chosen: Mask) -> Mask:
    """Add the other flows from the same sources to the same services."""
    keys = conversation_keys(traffic.flows)
    return chosen | np.isin(keys, keys[chosen & (traffic.flows["source"] != 0)])


def is_relayed(traffic: Traffic) -> Mask:
    """A resolver, or what may be a proxy, stands for any number of real destinations."""
    flows, judged = traffic.flows, traffic.judged
    to_proxy = judged["port_is_web"] | judged["port_is_proxy"]
    to_proxy &= flows["destination_is_home"] & (flows["name"] == 0)
    relayed: Mask = judged["port_is_dns"] | to_proxy
    return relayed


def _matching(traffic: Traffic, incident: Record, rows: Indexes) -> Indexes:
    flows, evidence = traffic.flows, incident["evidence"]
    for end in ("source", "destination"):
        if (hosts := _hosts(incident, end)) is not None:
            rows = rows[np.isin(flows[end][rows], hosts)]
    if 0 < evidence["ports"] <= len(evidence["top_ports"]):
        rows = rows[np.isin(flows["port"][rows], list(map(int, evidence["top_ports"])))]
    first, last = (
        datetime.fromisoformat(incident[f"{end}_seen"]).timestamp() for end in ("first", "last")
    )
    # A flow without a time passes.
    start = flows["start"][rows]
    return rows[~((start < first - _SLACK_SECONDS) | (start > last + _SLACK_SECONDS))]


def _hosts(incident: Record, end: str) -> Keys | None:
    """None if the record does not list them all."""
    listed = list(incident["evidence"][f"top_{end}s"])
    if 0 < incident["evidence"][f"{end}s"] <= len(listed):
        return parse_addresses(listed).key
    return parse_addresses([incident[end]]).key if incident[end] else None
