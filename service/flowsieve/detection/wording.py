"""A bundle's input as the user knows it: under their exporter's name, in its unit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flowsieve.arrays import Floats, Indexes, Matrix
from flowsieve.flows.feed import Origin
from flowsieve.flows.flows import Flows
from flowsieve.flows.plan import Plan
from flowsieve.flows.protocols import ICMP, TCP, UDP
from flowsieve.schema import Input

_PROTOCOLS = {ICMP: "icmp", TCP: "tcp", UDP: "udp"}


@dataclass(frozen=True)
class Wording:
    name: str
    input: Input
    origin: Origin | None
    """None where no one field of the record holds the value, which is then the input's own."""

    @property
    def is_in_record(self) -> bool:
        return self.origin is not None or self.name != self.input.name

    def values(self, flows: Flows, rows: Indexes, inputs: Matrix) -> list[Any]:
        """What these records hold. `inputs` is what the model was given for it."""
        if self.origin is None:
            return _short(inputs)
        (field,) = self.origin.fields
        if flows.plan.fields[field].text:
            return list(flows.table.text(field).take(rows).to_pylist())
        written = flows.table.number(field)[rows]
        if not self.origin.per_packet:
            # An exporter that has changed a field's unit is shown in the unit of the usual range.
            expected = inputs * self.origin.scale
            if (other_unit := np.abs(written) > 2 * np.abs(expected) + 1e-30).any():
                written[other_unit] = _short(expected[other_unit])
        return list(written.tolist())

    def codes(self, codes: Sequence[int]) -> list[Any]:
        """Write out the codes of an input that is a choice, and not an amount."""
        if (vocabulary := self.input.vocabulary) is not None:
            return [(*vocabulary, "(other)")[code] for code in codes]
        return [_PROTOCOLS.get(code, str(code)) for code in codes]

    def quantiles(
        self, profile: Mapping[str, Sequence[float]], levels: Sequence[float]
    ) -> list[Any]:
        values = at_levels(profile[self.input.name], levels)
        if self.origin is None:
            return _short(values)
        # A flow with few bytes has few packets, so the two are read at the same level.
        packets = profile.get(self.input.name.replace("bytes", "packets"), [0])
        headers = self.origin.per_packet * at_levels(packets, levels)
        converted = values * self.origin.scale + headers
        return _short(np.maximum(converted, 0) if self.origin.per_packet else converted)


def wording(plan: Plan, given: Input) -> Wording:
    if plan.target.view != "portable":
        field = plan.scored[[each.name for each in plan.target.inputs].index(given.name)]
        return Wording(plan.spelling(field), given, Origin((field,)))
    origin = plan.feed.origins.get(given.name)
    if origin is None or not all(field in plan.columns for field in origin.fields):
        return Wording(given.name, given, None)
    spelt = " - ".join(map(plan.spelling, origin.fields))
    return Wording(spelt, given, origin if len(origin.fields) == 1 else None)


def at_levels(quantiles: Sequence[float], levels: Sequence[float]) -> Floats:
    return np.array([quantiles[round(level * (len(quantiles) - 1))] for level in levels])


def _short(values: Any) -> list[float]:
    """Keep the digits that a float32 has, and no more."""
    values = values.astype(np.float32).tolist()
    short = {value: float(str(np.float32(value))) for value in set(values)}
    return [short[value] for value in values]
