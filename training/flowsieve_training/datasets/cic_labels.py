"""One name and one family for each attack in the four CIC data sets."""

import re

from flowsieve.detection.manifest import AttackClass
from flowsieve.schema import Family

# After each name come its other spellings, as `_key` leaves them.
_ATTACKS: dict[Family, dict[str, tuple[str, ...]]] = {
    "scan": {"PortScan": ("infiltrationportscan",)},
    "brute-force": {"FTP-Patator": ("ftpbruteforce",), "SSH-Patator": ("sshbruteforce",)},
    "web-attack": {
        "Web Attack - Brute Force": ("bruteforceweb",),
        "Web Attack - XSS": ("bruteforcexss",),
        "Web Attack - SQL Injection": ("sqlinjection",),
    },
    "botnet": {"Bot": ("botnet", "botnetares")},
    "infiltration": {"Infiltration": ("infilteration",)},
    "exploit": {"Heartbleed": ()},
    "dos": {
        "DoS GoldenEye": ("dosattacksgoldeneye",),
        "DoS Hulk": ("dosattackshulk",),
        "DoS Slowhttptest": ("dosattacksslowhttptest",),
        "DoS Slowloris": ("dosattacksslowloris",),
        "DDoS": ("ddosattacksloichttp", "ddosloichttp"),  # CICIDS2017's DDoS is LOIC over HTTP
        "DDoS HOIC": ("ddosattackhoic",),
        "DDoS LOIC-UDP": ("ddosattackloicudp",),
        "DDoS SYN": ("syn",),
        "DDoS UDP": ("drdosudp", "udp"),
        "DDoS UDP-Lag": ("udplag",),
        "DDoS Web": ("webddos",),
        **{
            f"DrDoS {service}": (service.lower(),)
            for service in ("DNS", "LDAP", "MSSQL", "NetBIOS", "NTP", "Portmap", "SNMP", "SSDP")
        },
        "DrDoS TFTP": ("tftp",),
    },
}


def _key(label: str) -> str:
    """Keep ASCII letters and digits: the dash in the web attacks' names is garbled many ways."""
    return re.sub(r"[^a-z0-9]", "", label.lower())


_BY_KEY = {
    spelling: AttackClass(name=name, family=family)
    for family, attacks in _ATTACKS.items()
    for name, others in attacks.items()
    for spelling in (_key(name), *others)
}


def is_benign(label: str) -> bool:
    # The corrected sets' authors advise reading an attempt that carried no payload as benign.
    return _key(label) in ("benign", "normal") or _key(label).endswith("attempted")


def is_unlabelled(label: str) -> bool:
    """`Label` itself turns up because the 2018 files repeat their header."""
    return not label or _key(label) in ("needmanuallabel", "nolabel", "label")


def attack_class(label: str) -> AttackClass:
    """A label of the user's own keeps its name."""
    return _BY_KEY.get(_key(label), AttackClass(name=label, family="unknown"))
