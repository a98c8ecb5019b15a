"""IP protocols, which exporters give by name or by number."""

import math

import pyarrow as pa

from flowsieve.arrays import Floats
from flowsieve.flows.distinct import map_distinct
from flowsieve.flows.feed import name_key

ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58

# IANA's keywords, and the spellings of Zeek, Suricata, goflow2 and nfdump, as `name_key` has them.
_NUMBERS = {
    "hopopt": 0, "icmp": ICMP, "igmp": 2, "ggp": 3, "ipv4": 4, "ipip": 4, "ipencap": 4, "st": 5,
    "tcp": TCP, "egp": 8, "igp": 9, "udp": UDP, "rdp": 27, "dccp": 33, "ipv6": 41,
    "ipv6route": 43, "rte6": 43, "ipv6frag": 44, "frag6": 44, "rsvp": 46, "gre": 47, "esp": 50,
    "ah": 51, "narp": 54, "mobile": 55, "ipv6icmp": ICMPV6, "icmpv6": ICMPV6, "icmp6": ICMPV6,
    "ipv6nonxt": 59, "nohe6": 59, "ipv6opts": 60, "opts6": 60, "eigrp": 88, "ospf": 89,
    "ospfigp": 89, "etherip": 97, "pim": 103, "ipcomp": 108, "vrrp": 112, "pgm": 113,
    "l2tp": 115, "isis": 124, "sctp": 132, "udplite": 136, "mplsinip": 137, "hip": 139,
    "unknowntransport": 255,
}  # fmt: skip


def read_protocols(column: pa.StringArray) -> Floats:
    """IANA numbers, and NaN for anything that is not a protocol."""
    return map_distinct(column, _number)


def _number(text: str) -> float:
    if (known := _NUMBERS.get(name_key(text))) is not None:
        return known
    try:
        number = float(text)
    except ValueError:
        return math.nan
    return number if 0 <= number <= 255 and number.is_integer() else math.nan
