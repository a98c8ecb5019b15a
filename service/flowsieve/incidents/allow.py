"""Allow-lists: flows that would be part of an incident, and are known to be harmless."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from ipaddress import ip_address, ip_network
from typing import Any, Self
from urllib.parse import quote, unquote

from flowsieve.context.networks import Network
from flowsieve.errors import FlowsieveError
from flowsieve.incidents.changes import Record
from flowsieve.schema import FAMILIES

_DOMAIN = re.compile(r"(?=.{1,253}$)[\w-]+(\.[\w-]+)*", re.ASCII)
# A network wider than this says nothing about the hosts in it.
_SHORTEST_PREFIX = 8
_PROTOCOLS_WITH_PORTS = {"tcp", "udp", "sctp"}


@dataclass(frozen=True)
class Entry:
    """Every term that is given must match."""

    source: Network | None = None
    destination: Network | None = None
    port: range | None = None
    family: str | None = None
    site: str | None = None
    name: str | None = None
    """A domain, with its subdomains."""

    @classmethod
    def parse(cls, text: str) -> Self:
        terms: dict[str, Any] = {}
        try:
            for term in filter(None, text.split("+")):
                name, _, value = term.rpartition("=")
                name = name.lower() or "source"
                if name not in _READERS:
                    raise ValueError(f"'{name}' is not one of {', '.join(_READERS)}")
                if name in terms:
                    raise ValueError(f"'{name}' is given twice; write one entry for each")
                terms[name] = _READERS[name](value)
            if not terms:
                raise ValueError("it is empty")
        except ValueError as error:
            raise FlowsieveError(f"allow-list entry {text!r}: {error}") from error
        return cls(**terms)

    @classmethod
    def narrowest(cls, incident: Record) -> Self | None:
        """The least that covers an incident. None if that would not name any host or domain."""
        evidence, name = incident["evidence"], incident.get("name")
        ports = [int(port) for port in _all_of(evidence, "ports")]
        all_have_ports = set(evidence["protocols"]) <= _PROTOCOLS_WITH_PORTS
        entry = cls(
            source=_smallest_network(_all_of(evidence, "sources")),
            destination=_smallest_network(_all_of(evidence, "destinations")),
            port=range(min(ports), max(ports) + 1) if ports and all_have_ports else None,
            family=incident["family"],
            site=incident.get("site") or None,
            name=name.lower() if name and _DOMAIN.fullmatch(name) else None,
        )
        if not entry._covers_names(incident):
            entry = replace(entry, name=None)
        return entry if entry.source or entry.destination or entry.name else None

    def __str__(self) -> str:
        """What `parse` reads."""
        terms = {
            "source": self.source and _network_text(self.source),
            "destination": self.destination and _network_text(self.destination),
            "port": self.port and "-".join(map(str, sorted({self.port[0], self.port[-1]}))),
            "name": self.name,
            "family": self.family,
            "site": None if self.site is None else quote(self.site, safe=""),
        }
        return "+".join(f"{term}={value}" for term, value in terms.items() if value is not None)

    def matches_name(self, name: str | None) -> bool:
        return self.name is None or f".{name or ''}".lower().rstrip(".").endswith(f".{self.name}")

    def covers(self, incident: Record, *, surely: bool = False) -> bool:
        """A record lists only its commonest hosts and ports.

        Unless `surely`, they stand for the rest when the term is wide enough to hold them all.
        """
        evidence = incident["evidence"]

        def within(what: str, size: int, inside: Callable[[str], bool]) -> bool:
            listed = evidence[f"top_{what}"]
            room = len(listed) if surely else size
            return bool(listed) and evidence[what] <= room and all(map(inside, listed))

        def hosts_within(what: str, network: Network | None) -> bool:
            return network is None or within(
                what, network.num_addresses, lambda host: ip_address(host) in network
            )

        ports = self.port
        return (
            self.family in (None, incident["family"])
            and self.site in (None, incident.get("site") or "")
            and self._covers_names(incident)
            and hosts_within("sources", self.source)
            and hosts_within("destinations", self.destination)
            and (ports is None or within("ports", len(ports), lambda port: int(port) in ports))
        )

    def _covers_names(self, incident: Record) -> bool:
        names = incident["evidence"].get("top_names", {})
        matching: int = sum(flows for name, flows in names.items() if self.matches_name(name))
        return self.name is None or matching >= incident["flows"]


def _all_of(evidence: Record, what: str) -> list[str]:
    """Empty unless the record lists every one."""
    listed = list(evidence[f"top_{what}"])
    return listed if evidence[what] <= len(listed) else []


def _smallest_network(hosts: Iterable[str]) -> Network | None:
    addresses = [ip_address(host) for host in hosts]
    if len({address.version for address in addresses}) != 1:
        return None
    numbers = [int(address) for address in addresses]
    prefix = addresses[0].max_prefixlen - (min(numbers) ^ max(numbers)).bit_length()
    return ip_network((addresses[0], prefix), False) if prefix >= _SHORTEST_PREFIX else None


def _network_text(network: Network) -> str:
    return str(network.network_address if network.num_addresses == 1 else network)


def _ports(text: str) -> range:
    first, dash, last = text.partition("-")
    ends = (first, last if dash else first)
    if not all(end.isdecimal() for end in ends) or not int(first) <= int(ends[1]) < 2**16:
        raise ValueError(f"'{text}' is not a port or a range such as 8000-8100")
    return range(int(first), int(ends[1]) + 1)


def _family(text: str) -> str:
    if text.lower() not in FAMILIES:
        raise ValueError(f"'{text}' is not one of {', '.join(FAMILIES)}")
    return text.lower()


def _domain(text: str) -> str:
    domain = text.lower().removeprefix("*.").strip(".")
    if not _DOMAIN.fullmatch(domain):
        raise ValueError(f"'{text}' is not a domain such as example.com")
    return domain


_READERS: dict[str, Callable[[str], object]] = {
    "source": ip_network,
    "destination": ip_network,
    "port": _ports,
    "name": _domain,
    "family": _family,
    "site": unquote,
}
