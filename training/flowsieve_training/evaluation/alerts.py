"""Holds a network's incidents against its labelled flows."""

from collections.abc import Sequence

import numpy as np

from flowsieve.arrays import Indexes, Mask
from flowsieve.context.addresses import parse_addresses
from flowsieve.detection.manifest import UNKNOWN, AttackClass
from flowsieve.incidents.changes import Record
from flowsieve_training.datasets.base import UNLABELLED
from flowsieve_training.datasets.traffic import Traffic
from flowsieve_training.evaluation.metrics import AlertResults

_CONTROL = ("botnet", "exfiltration")


def alert_results(
    traffic: Traffic, labels: Indexes, classes: Sequence[AttackClass]
) -> AlertResults:
    """`labels` has `UNLABELLED`, 0 for benign, or a place in `classes` from 1, for each row."""
    flows = traffic.flows

    def of_family(*families: str) -> Mask:
        return np.isin(labels, [n for n, each in enumerate(classes, 1) if each.family in families])

    control = of_family(*_CONTROL)
    # An attack that was labelled without a family may well be control.
    may_be_control = control | of_family(UNKNOWN)
    # A resolver only passes a tunnel's queries on.
    resolvers = flows["destination"][control & traffic.judged["port_is_dns"]]
    own = control & flows["source_is_home"] & ~traffic.judged["is_reply"]
    infected = set(np.setdiff1d(flows["source"][own], resolvers).tolist())
    alerts = [each for each in traffic.incidents if each["severity"] != "low"]
    named, false, unsure = set(), [], 0
    for alert in alerts:
        between, claims_control = _between_its_hosts(traffic, alert), alert["family"] in _CONTROL
        if (may_be_control[between] if claims_control else labels[between] > 0).any():
            if claims_control:
                named.add(_key(alert["source"]))
        elif between.any() and (labels[between] == UNLABELLED).all():
            unsure += 1
        else:
            false.append(alert["reason"])
    return AlertResults(
        infected_hosts=len(infected),
        hosts_named=len(named & infected),
        alerts=len(alerts),
        unsure_alerts=unsure,
        false_alerts=len(false),
        false_alert_reasons=false,
    )


def _between_its_hosts(traffic: Traffic, alert: Record) -> Mask:
    between = np.ones(len(traffic), np.bool_)
    for end in ("source", "destination"):
        if alert[end]:
            between &= traffic.flows[end] == np.uint64(_key(alert[end]))
    return between


def _key(address: str | None) -> int:
    return int(parse_addresses([address]).key[0])
