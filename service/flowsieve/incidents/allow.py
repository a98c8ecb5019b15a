"""Allow-lists: flows that would be part of an incident, and are known to be harmless."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from ipaddress import ip_network
from typing import Any, Self

import numpy as np

from flowsieve.arrays import Mask
from flowsieve.context.addresses import Network
from flowsieve.errors import FlowsieveError
from flowsieve.incidents.rows import FAMILIES, Rows
from flowsieve.incidents.rules import RULES, Claims


@dataclass(frozen=True)
class Entry:
    """Every term that is given must match."""

    source: Network | None = None
    destination: Network | None = None
    port: range | None = None
    family: str | None = None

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

    def matches(self, rows: Rows, claims: Claims) -> Mask:
        codes = [rule.code for rule in RULES if self.family in (None, rule.family)]
        matched = np.isin(claims, codes)
        if self.source is not None:
            matched &= rows.sources.within(self.source)
        if self.destination is not None:
            matched &= rows.destinations.within(self.destination)
        if self.port is not None:
            matched &= (rows.port >= self.port.start) & (rows.port < self.port.stop)
        return matched


def allowed(entries: Sequence[Entry], rows: Rows, claims: Claims) -> Mask:
    """Mark the claimed flows that some entry silences."""
    silenced = np.zeros(len(rows), np.bool_)
    if claims.any():
        for entry in entries:
            silenced |= entry.matches(rows, claims)
    return silenced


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


_READERS: dict[str, Callable[[str], object]] = {
    "source": ip_network,
    "destination": ip_network,
    "port": _ports,
    "family": _family,
}
