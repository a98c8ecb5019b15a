"""Which of an attack's flows a model should be taught to call attacks.

A scan's first probe is like any failed connection. Until the context shows something, a flow is
taught as benign; then for a while it is left out; and from there on it is an attack.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from flowsieve.arrays import Indexes
from flowsieve.context.records import HOUR, Records
from flowsieve.incidents.kinds import BEHAVIOURS

LABELS = ("benign", *BEHAVIOURS)
BENIGN, LEFT_OUT = 0, -1
_SHOWN_WHEN_SAMPLED = ("flood", "port-scan", "sweep")


class Sign(NamedTuple):
    amount: Callable[[Records], Any]
    ordinary_below: float
    plain_from: float


def _unanswered_hosts(inputs: Records) -> Any:
    unheard = (inputs["new_hosts_a_day"] - inputs["answered_hosts_a_day"]) * inputs["is_one_way"]
    # A sampled packet of browsing is often an empty acknowledgement, which looks like a failure.
    browses = inputs["answered_hosts_a_day"] > inputs["failed_hosts_a_day"] / 8
    browses &= inputs["sampling_rate"] * inputs["port_is_web"] > 0
    return np.maximum(inputs["failed_hosts_a_day"], unheard * _has_history(inputs) / 2) * ~browses


def _has_history(inputs: Records) -> Any:
    """When a busy site is first seen, a monitor's usual round is new too."""
    return (inputs["site_age"] > HOUR / 2) | (inputs["home_hosts"] < 5)


def _guesses(inputs: Records) -> Any:
    inbound = inputs["destination_is_home"] > inputs["source_is_home"]
    return inputs["flows_a_day"] * np.where(inbound & (inputs["port_is_login"] > 0), 3, 1)


def _flooding(inputs: Records) -> Any:
    rates = ("destination_failures_a_minute", "service_flows_a_minute", "stray_replies_a_minute")
    rate = np.max([inputs[name] for name in rates], axis=0) * (1 + inputs["lateness"] / 300)
    return np.maximum(rate, inputs["packets_a_minute"] / 12)


def _calls(inputs: Records) -> Any:
    """The less regular they are, the more it takes."""
    jitter = inputs["interval_jitter"]
    like_browsing = (
        np.maximum(jitter - 0.4, 0) * inputs["port_is_web"] * (inputs["failed_share"] < 0.5)
    )
    calls = (inputs["calls"] - inputs["has_failed"]) / (1 + 6 * jitter + 100 * like_browsing)
    calls = np.minimum(calls, inputs["conversation_age"] / 25)
    # Through a proxy a beacon shows only if the host's other traffic does not drown it.
    steady = inputs["steady_calls"] * inputs["port_is_proxy"] * (inputs["flows_a_minute"] < 30)
    return np.where(inputs["destination_is_home"] > 0, np.minimum(calls, steady / 2), calls)


def _held_open(inputs: Records) -> Any:
    """A few bytes now and then are any device's heartbeat."""
    packets = inputs["packets_out"] + (inputs["bytes_out"] + inputs["bytes_back"]) / 200
    # Browsers hold connections open too.
    age = inputs["connection_age"] / np.where(inputs["port_is_web"] > 0, 120, 30)
    return np.minimum(age, packets) * _goes_outside(inputs)


def _long_queries(inputs: Records) -> Any:
    large = (inputs["usual_packet_size_out"] >= 86) | (inputs["usual_packet_size_back"] >= 290)
    large |= (inputs["packet_size_out"] >= 110) & (inputs["packets_out"] >= 75)
    return np.maximum(inputs["flows_a_minute"], inputs["packets_out"] / 5) * large


def _goes_outside(inputs: Records) -> Any:
    return inputs["destination_is_home"] == 0


_SIGNS = {
    "port-scan": Sign(lambda inputs: inputs["new_ports_a_day"], 3.5, 6),
    "sweep": Sign(_unanswered_hosts, 3.5, 6),
    "password-guessing": Sign(_guesses, 3.5, 7.5),
    "password-spraying": Sign(lambda each: each["new_hosts_a_day"] * _has_history(each), 4, 9),
    "flood": Sign(_flooding, 40, 120),
    "beacon": Sign(_calls, 2.7, 3.8),
    "control-connection": Sign(_held_open, 10, 20),
    "dns-tunnel": Sign(_long_queries, 5, 15),
    "icmp-tunnel": Sign(lambda inputs: inputs["bytes_out_a_day"], 2000, 15_000),
    "spam": Sign(lambda inputs: inputs["new_hosts_an_hour"], 5, 12),
    "bulk-upload": Sign(lambda each: each["bytes_out_a_day"] * _goes_outside(each), 8e7, 2.5e8),
    "lateral-movement": Sign(lambda each: each["new_hosts_a_day"] * _has_history(each), 2.5, 4.5),
}


def taught_labels(inputs: Records, true: Indexes) -> Indexes:
    labels = true.copy()
    for name, sign in _SIGNS.items():
        (rows,) = (true == LABELS.index(name)).nonzero()
        own = inputs.take(rows)
        amount = sign.amount(own)
        if name not in _SHOWN_WHEN_SAMPLED:
            amount = amount * (own["sampling_rate"] == 0)
        early = np.where(amount < sign.ordinary_below, BENIGN, LEFT_OUT)
        if name in _SHOWN_WHEN_SAMPLED:
            # An outsider's failed connection is a probe from the first.
            inbound = own["destination_is_home"] > own["source_is_home"]
            early[inbound & (own["has_failed"] > 0)] = LABELS.index("probe")
        labels[rows] = np.where(amount >= sign.plain_from, labels[rows], early)
    reflected = (true == LABELS.index("flood")) & (inputs["stray_replies_a_minute"] > 0)
    unjudged = (inputs["destination_is_group"] > 0) | ((inputs["is_reply"] > 0) & ~reflected)
    # Late answers and traceroutes also go unanswered to one high UDP port after another.
    high_udp = inputs["is_udp"] * inputs["port_is_ephemeral"] > 0
    unjudged |= high_udp & (true == LABELS.index("port-scan"))
    labels[(labels > 0) & unjudged] = LEFT_OUT
    labels[(labels == LABELS.index("probe")) & (inputs["sampling_rate"] > 0)] = BENIGN
    return labels
