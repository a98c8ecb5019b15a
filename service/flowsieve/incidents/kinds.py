"""The kinds of incident, and how many sure flows it takes to open one."""

from typing import NamedTuple

from flowsieve.context.records import DAY, HOUR
from flowsieve.schema import Family

SURE_SCORE = 0.9
UPLOAD_BYTES = 1e8
CONTROL_FAMILIES: tuple[Family, ...] = ("botnet", "exfiltration", "lateral-movement")
"""What a compromised host does. An outsider is never blamed for these."""
ONE_FLOW_FAMILIES: tuple[Family, ...] = ("exploit", "web-attack", "infiltration")
"""One confident flow of these is an incident."""


class Kind(NamedTuple):
    technique: str | None
    technique_name: str | None
    severity: str
    gap: float
    """A longer silence in event time makes a new incident."""


KINDS: dict[Family, Kind] = {
    "scan": Kind("T1046", "Network Service Discovery", "medium", 6 * HOUR),
    "dos": Kind("T1498", "Network Denial of Service", "high", HOUR),
    "brute-force": Kind("T1110", "Brute Force", "high", 6 * HOUR),
    "web-attack": Kind("T1190", "Exploit Public-Facing Application", "high", HOUR),
    "botnet": Kind("T1071", "Application Layer Protocol", "high", DAY),
    "infiltration": Kind("T1105", "Ingress Tool Transfer", "critical", 6 * HOUR),
    "exploit": Kind("T1190", "Exploit Public-Facing Application", "critical", HOUR),
    "unknown": Kind(None, None, "medium", DAY),
    "exfiltration": Kind("T1048", "Exfiltration Over Alternative Protocol", "high", DAY),
    "lateral-movement": Kind("T1021", "Remote Services", "high", 6 * HOUR),
}
BACKGROUND = Kind("T1595", "Active Scanning", "low", KINDS["scan"].gap)
SEVERITIES = [(family, kind.severity) for family, kind in (*KINDS.items(), ("scan", BACKGROUND))]


class Behaviour(NamedTuple):
    family: Family
    sure_flows: int
    by_conversation: bool = False
    """Each conversation must have its own sure flows."""


PROBE = "probe"
BEACON = "beacon"
LISTED = "listed-peer"
DNS_TUNNEL = "dns-tunnel"
BEHAVIOURS = {
    "port-scan": Behaviour("scan", 3),
    "sweep": Behaviour("scan", 3),
    PROBE: Behaviour("scan", 20),
    "password-guessing": Behaviour("brute-force", 10),
    "password-spraying": Behaviour("brute-force", 6),
    "flood": Behaviour("dos", 50),
    BEACON: Behaviour("botnet", 3, by_conversation=True),
    "control-connection": Behaviour("botnet", 1, by_conversation=True),
    DNS_TUNNEL: Behaviour("botnet", 20, by_conversation=True),
    "icmp-tunnel": Behaviour("botnet", 20, by_conversation=True),
    "spam": Behaviour("botnet", 10),
    "bulk-upload": Behaviour("exfiltration", 1, by_conversation=True),
    "lateral-movement": Behaviour("lateral-movement", 3),
}
"""The classes of the `portable` bundle."""
OTHER_SURE_FLOWS = 3
"""For a class that an adapted or retrained bundle adds."""
