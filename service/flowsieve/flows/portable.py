"""The inputs of `portable` bundles: what every exporter counts, and no address or port."""

from flowsieve.arrays import Floats
from flowsieve.flows.connections import Counters
from flowsieve.schema import Input

INPUTS = (
    Input(name="protocol"),
    Input(name="duration"),
    Input(name="packets_out"),
    Input(name="packets_back", may_be_blank=True),
    Input(name="bytes_out"),
    Input(name="bytes_back", may_be_blank=True),
)


def portable_features(counters: Counters) -> dict[str, Floats]:
    return {entry.name: getattr(counters, entry.name) for entry in INPUTS}
