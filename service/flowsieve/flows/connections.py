"""What every exporter says about a flow, in one set of units. NaN or null means unknown."""

from dataclasses import dataclass

import pyarrow as pa

from flowsieve.arrays import Floats


@dataclass(frozen=True, slots=True)
class Endpoints:
    """Who spoke to whom, and when. The source opened the flow."""

    source: pa.StringArray
    destination: pa.StringArray
    source_port: Floats
    destination_port: Floats
    start: Floats  # seconds since the epoch


@dataclass(frozen=True, slots=True)
class Counters:
    """How much was said. In a one-way record the `back` counts are unknown, never zero."""

    protocol: Floats  # IANA number
    duration: Floats  # seconds
    packets_out: Floats
    packets_back: Floats
    bytes_out: Floats  # at the IP layer
    bytes_back: Floats
