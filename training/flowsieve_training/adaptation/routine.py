"""Tells a site's own software from attacks, among the incidents of a log given as ordinary.

A beacon and a program that polls look alike. What differs is who else does the same, for how
long, and with whom.
"""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors

from flowsieve.arrays import Indexes, Mask
from flowsieve.context.keys import distinct
from flowsieve.context.records import HOUR, Records
from flowsieve.incidents.grouping import conversation_keys, groups, service_keys
from flowsieve.schema import FAMILIES
from flowsieve_training.adaptation.membership import is_relayed
from flowsieve_training.datasets.traffic import Traffic

SERVICE_HOSTS, ALIKE_HOSTS = 3, 5
REPEATED_FLOWS = 5
# To last is to go on for this share of the log, or for this long.
_LASTING_SHARE, _LASTING_SECONDS = 0.25, 4 * HOUR
# Sizes and intervals within this factor are alike.
_ALIKE = 1.3
_FEWEST_MONITORED = 5
_BY_CONVERSATION = [FAMILIES.index(family) for family in ("botnet", "exfiltration")]
_FLOOD = FAMILIES.index("dos")


class Ground(IntEnum):
    """Why a flow of an incident is learnt as ordinary, or from `OUTSIDER` on, why it is not."""

    SHARED = auto()
    ALIKE = auto()
    INTERNAL = auto()
    WELL_KNOWN = auto()
    ROUNDS = auto()
    VERDICTS = auto()
    TRUSTED = auto()
    DISMISSED = auto()
    OUTSIDER = auto()
    FLOOD = auto()
    BRIEF = auto()
    FEW_HOSTS = auto()
    SPREADING = auto()
    CONFIRMED = auto()
    UNLABELLED = auto()
    OTHER_MODEL = auto()


_OF_ONE_HOST = (Ground.INTERNAL, Ground.WELL_KNOWN, Ground.ROUNDS)
WORDING = {
    Ground.SHARED: f"{SERVICE_HOSTS} or more of your hosts keep calling that service",
    Ground.ALIKE: f"{ALIKE_HOSTS} or more of your hosts keep doing the same",
    Ground.INTERNAL: "it goes on between two of your hosts, and is answered",
    Ground.WELL_KNOWN: "it keeps calling a large vendor or a popular domain, and is answered",
    Ground.ROUNDS: "it keeps calling the same hosts of yours, which answer",
    Ground.VERDICTS: "it rests on single verdicts, and only plain attacks among them are set aside",
    Ground.TRUSTED: "--trust-log was given",
    Ground.DISMISSED: "it was marked as benign",
    Ground.OUTSIDER: "it comes from outside",
    Ground.FLOOD: "it is a flood",
    Ground.BRIEF: "it covers too little of the log to be routine",
    Ground.FEW_HOSTS: "too few of your hosts do it",
    Ground.SPREADING: "it tries logins or administration ports",
    Ground.CONFIRMED: "it was marked as an attack",
    Ground.UNLABELLED: "its flows have no label and are in no log",
    Ground.OTHER_MODEL: "it does not come from this bundle's verdicts",
}


class _Activity(NamedTuple):
    """One host's flows to one service, or else of one family."""

    rows: Indexes
    source: int
    traits: tuple[float, ...]
    ground: Ground


def grounds(log: Traffic, in_incident: Mask, seconds: float | None) -> Indexes:
    """Give a `Ground` for each flow. Only those of flows in incidents mean anything."""
    flows, family = log.flows, log.judged["family"]
    found = np.where(flows["source_is_home"], Ground.FLOOD, Ground.OUTSIDER)
    judged = in_incident & flows["source_is_home"] & (family != _FLOOD)
    lasting = min(_LASTING_SHARE * (seconds or np.inf), _LASTING_SECONDS)
    by_conversation = judged & np.isin(family, _BY_CONVERSATION)
    activities = _conversations(log, by_conversation, lasting)
    activities += _spread_out(log, judged & ~by_conversation, lasting)
    for activity in activities:
        found[activity.rows] = activity.ground
    for activity in _done_by_many([each for each in activities if each.ground == Ground.FEW_HOSTS]):
        found[activity.rows] = Ground.ALIKE
    # What one host does alone is not trusted if that host has other, unexplained incidents.
    suspected = np.isin(flows["source"], flows["source"][in_incident & (found >= Ground.OUTSIDER)])
    found[suspected & np.isin(found, _OF_ONE_HOST)] = Ground.FEW_HOSTS
    return found


def is_shared(log: Traffic) -> Mask:
    """Mark the flows to services that several home hosts keep calling."""
    services = service_keys(log.flows)
    (own,) = np.nonzero(log.flows["source_is_home"] & ~log.judged["is_reply"] & ~is_relayed(log))
    keys = conversation_keys(log.flows)[own]
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    used, hosts = np.unique(services[own[first[counts >= REPEATED_FLOWS]]], return_counts=True)
    return np.isin(services, used[hosts >= SERVICE_HOSTS])


def _conversations(log: Traffic, chosen: Mask, lasting: float) -> list[_Activity]:
    keys, shared, relayed = conversation_keys(log.flows), is_shared(log), is_relayed(log)
    (whole,) = np.nonzero(np.isin(keys, keys[chosen]))
    activities = []
    for _, places in groups(keys[whole]):
        rows = whole[places]
        flows, judged = log.flows[rows], log.judged[rows]
        works = flows["has_failed"].mean() < 0.5 and not relayed[rows[0]]
        if _span(flows) < lasting:
            ground = Ground.BRIEF
        elif shared[rows[0]]:
            ground = Ground.SHARED
        elif works and flows["destination_is_home"][0] and not flows["is_proxied"][0]:
            ground = Ground.SPREADING if _is_sensitive(judged) else Ground.INTERNAL
        elif works and (judged["destination_is_vendor"] | judged["name_is_popular"]).mean() > 0.5:
            ground = Ground.WELL_KNOWN
        else:
            ground = Ground.FEW_HOSTS
        gaps = np.diff(np.sort(flows["start"]))
        interval = float(np.median(gaps)) if len(gaps) else 0
        activities.append(_activity(rows[chosen[rows]], flows, judged, interval, ground))
    return activities


def _spread_out(log: Traffic, chosen: Mask, lasting: float) -> list[_Activity]:
    keys, activities = conversation_keys(log.flows), []
    (whole,) = np.nonzero(np.isin(keys, keys[chosen]))
    for _, places in groups(log.flows["source"][whole]):
        of_host = whole[places]
        marked = of_host[chosen[of_host]]
        for _, family in groups(log.judged["family"][marked].astype(np.uint64)):
            rows = marked[family]
            flows, judged = log.flows[rows], log.judged[rows]
            if _are_rounds(log.flows[of_host[np.isin(keys[of_host], keys[rows])]], lasting):
                ground = Ground.ROUNDS
            elif not _span(flows) >= lasting:
                ground = Ground.BRIEF
            else:
                ground = Ground.SPREADING if _is_sensitive(judged) else Ground.FEW_HOSTS
            activities.append(_activity(rows, flows, judged, 0, ground))
    return activities


def _are_rounds(flows: Records, lasting: float) -> bool:
    """Whether one host's conversations are a monitor's, even if only their start was flagged."""
    if (
        len(distinct(flows["destination"])) < _FEWEST_MONITORED
        or not flows["destination_is_home"].all()
        or flows["has_failed"].mean() >= 0.5
    ):
        return False
    calls = (flows[places] for _, places in groups(service_keys(flows)))
    kept_up = [len(each) >= REPEATED_FLOWS and _span(each) >= lasting for each in calls]
    return bool(np.mean(kept_up) > 0.5)


def _activity(
    rows: Indexes, flows: Records, judged: Records, interval: float, ground: Ground
) -> _Activity:
    exact = (judged["family"].max(), flows["protocol"][0], np.median(flows["port"]))
    rough = np.log1p([np.median(flows["bytes_out"]), interval]) / np.log(_ALIKE)
    traits = (*(2 * float(each) for each in exact), *np.nan_to_num(rough))
    return _Activity(rows, int(flows["source"][0]), traits, ground)


def _done_by_many(activities: list[_Activity]) -> list[_Activity]:
    if not activities:
        return []
    traits = np.array([each.traits for each in activities])
    sources = np.array([each.source for each in activities], np.uint64)
    search = NearestNeighbors(radius=1, metric="chebyshev", algorithm="kd_tree").fit(traits)
    alike = search.radius_neighbors(traits, return_distance=False)
    return [
        activity
        for activity, others in zip(activities, alike, strict=True)
        if len(distinct(sources[others])) >= ALIKE_HOSTS
    ]


def _span(flows: Records) -> float:
    return float((flows["start"] + flows["duration"]).max() - flows["start"].min())


def _is_sensitive(judged: Records) -> bool:
    return bool((judged["port_is_login"] | judged["port_is_windows_admin"]).mean() > 0.5)
