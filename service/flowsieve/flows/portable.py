"""The inputs of `portable` bundles, made from what every exporter counts."""

from flowsieve.arrays import Floats
from flowsieve.flows.connections import Counters


def portable_features(counters: Counters) -> dict[str, Floats]:
    return {
        "protocol": counters.protocol,
        "duration": counters.duration,
        "packets_out": counters.packets_out,
        "packets_back": counters.packets_back,
        "bytes_out": counters.bytes_out,
        "bytes_back": counters.bytes_back,
    }
