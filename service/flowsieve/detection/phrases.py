"""The inputs of a behaviour model in words, so that an explanation reads as a reason.

An input has a phrase for each direction in which it tells a person something. In any other
direction it is never cited: "few failures" may move a score, but explains no attack.
"""

from collections.abc import Callable
from typing import NamedTuple

from flowsieve.times import spoken_duration


def _count(value: float) -> str:
    return f"{value:,.0f}"


def _share(value: float) -> str:
    return f"{value:.0%}"


def _size(value: float) -> str:
    return f"{value:,.0f} bytes" if value < 1e6 else f"{value / 1e6:,.1f} MB"


class Phrase(NamedTuple):
    above: str | None
    """For a value above the usual ones. `{}` stands for the value."""
    below: str | None = None
    unit: Callable[[float], str] = _count
    zero_is_unknown: bool = False
    """Then many benign flows have no value, and their range says nothing."""

    def text(self, value: float, low: float, high: float) -> str:
        phrase = (self.above if value > high else self.below) or ""
        shown, end = self.unit(value), self.unit(high if value > high else low)
        if "{}" not in phrase or shown == end or (self.zero_is_unknown and low == 0):
            return phrase.format(shown)
        bound = "at least " if value < low else "up to " if high else ""
        return f"{phrase.format(shown)} (usually {bound}{end})"


def _either(phrase: str, unit: Callable[[float], str]) -> Phrase:
    return Phrase(phrase, phrase, unit, zero_is_unknown=True)


def _time(above: str | None, below: str | None = None) -> Phrase:
    return Phrase(above, below, spoken_duration)


_FACTS = {
    "is_udp": "it is UDP",
    "is_icmp": "it is ICMP",
    "has_failed": "it was unanswered or refused",
    "lacks_handshake": "it has no TCP handshake",
    "port_is_dns": "it goes to the DNS port",
    "port_is_login": "it goes to a port for logins, such as SSH, RDP or a database",
    "port_is_windows_admin": "it goes to a port for Windows administration",
    "port_is_smtp": "it goes to a mail port",
    "port_is_uncommon": "it goes to an uncommon port",
    "port_is_ephemeral": "it goes to a port that clients normally use",
    "port_is_proxy": "it goes to a proxy's port",
    "is_reply": "it comes from a server's port, as a reply does",
    "destination_is_cloud": "the destination is in a public cloud",
    "name_is_rare": "the destination's domain is not a popular one",
    "address_was_not_looked_up": "the source never looked the destination's address up",
}
_COUNTS = {
    "stray_replies_a_minute": "replies in a minute that the destination did not ask for",
    "flows_a_minute": "flows from this source to this service in a minute",
    "flows_a_day": "flows from this source to this service in a day",
    "calls": "times that the source has contacted this service",
    "steady_calls": "contacts that came at a steady interval",
    "new_ports_a_minute": "ports tried on this host in a minute",
    "new_ports_a_day": "ports tried on this host in a day",
    "failed_ports_an_hour": "closed or silent ports tried on this host in an hour",
    "failed_ports_a_day": "closed or silent ports tried on this host in a day",
    "answered_ports_a_day": "open ports reached on this host in a day",
    "new_hosts_a_minute": "new hosts tried on this port in a minute",
    "new_hosts_an_hour": "new hosts tried on this port in an hour",
    "new_hosts_a_day": "new hosts tried on this port in a day",
    "failed_hosts_an_hour": "hosts that refused or ignored the source on this port in an hour",
    "failed_hosts_a_day": "hosts that refused or ignored the source on this port in a day",
    "answered_hosts_a_day": "new hosts that answered the source on this port in a day",
    "port_flows_an_hour": "flows from the source to this port in an hour",
    "source_flows_an_hour": "flows from the source in an hour",
    "source_new_failures_a_day": "new services that refused or ignored the source in a day",
    "service_flows_a_minute": "flows to this service in a minute",
    "destination_new_clients_a_minute": "new clients of the destination in a minute",
    "destination_failures_a_minute": "unanswered or refused flows to the destination in a minute",
    "destination_failed_clients_a_day": "hosts that the destination refused or ignored in a day",
}
PHRASES = {
    **{name: Phrase(fact) for name, fact in _FACTS.items()},
    **{name: Phrase(what + ": {}") for name, what in _COUNTS.items()},
    "duration": _time("it lasted {}", "it was brief"),
    "packets_out": Phrase("packets sent: {}", "packets sent: {}"),
    "packets_back": Phrase("packets received: {}", "packets received: {}"),
    "bytes_out": Phrase("it sent {}", "it sent only {}", _size),
    "bytes_back": Phrase("it received {}", "it received only {}", _size),
    "packet_size_out": _either("its packets average {}", _size),
    "packet_size_back": _either("the reply's packets average {}", _size),
    "source_is_home": Phrase("the source is a home host", "the source is outside"),
    "destination_is_home": Phrase("the destination is a home host", "the destination is outside"),
    "destination_is_vendor": Phrase(None, "the destination is no large vendor's"),
    "name_is_popular": Phrase(None, "the destination has no popular domain"),
    "stray_bytes_a_minute": Phrase("unasked replies brought {} in a minute", None, _size),
    "conversation_age": _time("the source has used this service for {}"),
    "connection_age": _time("the connection has been open for {}"),
    "call_interval": _either("the source returns about every {}", spoken_duration),
    "interval_jitter": _either("the source returns at intervals that vary by {}", _share),
    "size_jitter_out": _either("what is sent varies in size by {} from flow to flow", _share),
    "size_jitter_back": _either("the replies vary in size by {} from flow to flow", _share),
    "port_size_jitter": _either("the source's flows to this port vary in size by {}", _share),
    "failed_share": Phrase("{} of these flows were unanswered or refused", None, _share),
    "was_answered": Phrase("this service answers the source", "this service has never answered"),
    "same_source_port_share": Phrase("{} of these flows reuse a source port", None, _share),
    "bytes_out_a_day": Phrase("the source sent this service {} in a day", None, _size),
    "bytes_back_a_day": Phrase("this service sent the source {} in a day", None, _size),
    "usual_packet_size_out": _either("packets to this service average {}", _size),
    "usual_packet_size_back": _either("packets from this service average {}", _size),
    "long_query_bytes": Phrase("its DNS queries are long"),
    "port_age": _time(None, "the source is new to this port"),
    "source_failed_share": Phrase(
        "{} of the source's flows were unanswered or refused", None, _share
    ),
    "service_failed_share": Phrase(
        "{} of flows to this service were unanswered or refused", None, _share
    ),
    "service_age": _time(None, "this service was not in use before"),
    "service_clients": Phrase("hosts that try this service: {}", "few hosts use this service"),
    "service_answered_clients": Phrase(None, "this service answers few hosts"),
    "subnet_clients": Phrase(None, "few hosts use the destination's network", zero_is_unknown=True),
    "destination_clients": Phrase(
        "hosts that contact the destination: {}", "few hosts contact the destination"
    ),
}
