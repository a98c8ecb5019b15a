"""Training rows from flows in order: through the service's own context, then thinned out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flowsieve.arrays import Floats, Indexes, Mask, Matrix
from flowsieve.context.connections import Connections, by_name, own_inputs
from flowsieve.context.context import Context, Seen
from flowsieve.context.keys import mix
from flowsieve.context.name_events import NO_NAMES
from flowsieve.context.records import NO_PORT, Records
from flowsieve_training.behaviour.labelling import LABELS, LEFT_OUT, taught_labels

_PROBES = [LABELS.index(name) for name in ("port-scan", "sweep", "probe")]
_WHOLE_IN_ONE_FLOW = [LABELS.index(name) for name in ("flood", "dns-tunnel", "icmp-tunnel")]
_COPIES_OF_ONE_FLOW = {"flood": 6, "dns-tunnel": 3, "icmp-tunnel": 3, "bulk-upload": 8}
_COPIES_OF_ONE_FLOW |= {"control-connection": 2}
_COPIES_OF_RARE = 5
_ALONE_SHARE, _BEGINNINGS_SHARE = 0.06, 0.3


class Examples(NamedTuple):
    inputs: Matrix
    labels: Indexes


def observe(flows: Records, home: Sequence[str], events: Records | None = None) -> Seen:
    names = NO_NAMES if events is None else NO_NAMES._replace(events=events)
    scale = 2.0 ** np.clip(np.ceil(np.log2(len(flows) + 1)) - 19, -6, 0)
    return Context(home, scale=scale).observe(Connections("", flows, names))


def choose_examples(
    seen: Seen, labels: Indexes, activities: np.ndarray, most: int, random: np.random.Generator
) -> Examples:
    """Take about `most` flows of each activity, and a few of them again without context."""
    inputs = by_name(seen.inputs)
    true, labels = labels, taught_labels(inputs, labels)
    usable = (labels != LEFT_OUT) & (inputs["has_context"] > 0)
    # A conversation's or a scan's thousandth flow is much like its hundredth.
    tried = inputs["failed_ports_a_day"] + inputs["failed_hosts_a_day"].astype(np.float64)
    weights = usable / np.sqrt(1 + inputs["flows_a_day"]) / (4 + tried) ** 0.8
    rows = _drawn(weights, mix(activities, labels, inputs["is_reply"] > 0), most, random)
    # Few attacks begin, beside the ordinary flows that their beginnings are like.
    rows = rows[(labels[rows] == true[rows]) | (random.random(len(rows)) < _BEGINNINGS_SHARE)]
    suspicious = (true == 0) & _looks_suspicious(inputs)
    rows = np.union1d(rows, _drawn(weights * suspicious, activities, most, random))
    # Some attacks are one record, where others are dozens.
    whole = rows[(inputs["packets_out"][rows] >= 100) & (inputs["flows_a_day"][rows] < 4)]
    copies = np.array([_COPIES_OF_ONE_FLOW.get(name, 0) for name in LABELS])
    rows = np.concatenate([rows, np.repeat(whole, copies[labels[whole]])])
    # Few networks sample, and few floods go to many ports.
    is_spread = (labels[rows] == LABELS.index("flood")) & (tried[rows] > 20)
    rare = rows[((inputs["sampling_rate"][rows] > 0) & (labels[rows] > 0)) | is_spread]
    rows = np.concatenate([rows, np.repeat(rare, _COPIES_OF_RARE)])
    shares = np.where(inputs["packets_out"][rows] >= 100, 0.4, _ALONE_SHARE)
    alone = _alone(seen.flows, true, rows[random.random(len(rows)) < shares], random)
    return Examples(
        np.concatenate([seen.inputs[rows], alone.inputs]),
        np.concatenate([labels[rows], alone.labels]),
    )


def _drawn(weights: Floats, groups: np.ndarray, most: int, random: np.random.Generator) -> Indexes:
    places = np.unique(groups, return_inverse=True)[1]
    totals = np.maximum(np.bincount(places, weights), 1e-9)
    return np.flatnonzero(random.random(len(weights)) < weights * (most / totals)[places])


def _looks_suspicious(inputs: Records) -> Mask:
    """False alerts come from the rare benign flows that are like attacks, so these count more."""
    lonely = (inputs["service_clients"] <= 3) & (inputs["destination_is_home"] == 0)
    repeated = (
        (inputs["calls"] >= 4) | (inputs["connection_age"] > 600) | (inputs["bytes_out"] > 1e7)
    )
    failing = inputs["failed_ports_a_day"] + inputs["failed_hosts_an_hour"] >= 5
    busy = (inputs["flows_a_minute"] > 20) | (inputs["destination_failures_a_minute"] > 40)
    suspicious: Mask = ((lonely & repeated) | failing | busy) & (inputs["is_reply"] == 0)
    return suspicious


def _alone(flows: Records, labels: Indexes, rows: Indexes, random: np.random.Generator) -> Examples:
    """By itself a flow shows only that it is a probe, or a whole flood or tunnel."""
    flows, labels = flows.take(rows), labels[rows]
    flows["port"][random.random(len(flows)) < 0.4] = NO_PORT
    inputs = own_inputs(flows)
    own = by_name(inputs)
    is_probe = np.isin(labels, _PROBES) & (own["has_failed"] > 0) & (own["is_tcp"] > 0)
    is_whole = (
        np.isin(labels, _WHOLE_IN_ONE_FLOW)
        & (own["packets_out"] >= 100)
        & (flows["port"] != NO_PORT)
    )
    is_flood = labels == LABELS.index("flood")
    is_whole = np.where(is_flood, own["packets_out"] >= 10_000, is_whole)
    # One way, a stream of packets may as well be a call, a download or its acknowledgements.
    is_whole &= (own["is_one_way"] == 0) | (own["port_is_dns"] + own["is_icmp"] > 0)
    # A lone SYN is called a probe whoever sent it, since its sender is unknown.
    attempt = (
        (own["has_failed"] > 0) & (own["is_tcp"] > 0) & (own["packets_back"] <= own["packets_out"])
    )
    attempt &= (own["lacks_handshake"] == 0) & (own["duration"] < 200) & (own["packets_out"] > 0)
    kept = (is_probe | is_whole | ((labels == 0) & ~attempt)) & (own["sampling_rate"] == 0)
    return Examples(inputs[kept], np.where(is_probe, LABELS.index("probe"), labels)[kept])
