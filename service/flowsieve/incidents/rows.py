"""The flows that might matter to an incident, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from flowsieve.arrays import Floats, Indexes, Mask, Matrix
from flowsieve.incidents.addresses import Addresses
from flowsieve.incidents.keys import Keys
from flowsieve.incidents.traits import ICMP, ICMP6
from flowsieve.schema import Family

FAMILIES: tuple[Family, ...] = get_args(Family)
GRAVE_FAMILIES = ("exploit", "web-attack", "infiltration")
"""One confident flow of these is an incident."""
NO_PORT = -1
MINUTE, HOUR, DAY = 60, 3600, 86_400


@dataclass(slots=True)
class Rows:
    source: Keys
    source_high: Keys
    destination: Keys
    destination_high: Keys
    source_port: NDArray[np.int32]
    port: NDArray[np.int32]
    protocol: NDArray[np.uint8]
    start: Floats
    packets: Matrix
    bytes: Matrix
    """Packets and bytes are those that the source sent."""
    fingerprint: Keys
    """Equal for a flow and its resend."""
    traits: NDArray[np.uint16]
    score: Matrix
    family: NDArray[np.int8]
    """A place in `FAMILIES`, or -1 for a flow called benign."""
    seed: NDArray[np.uint8]
    """The code of a rule that this flow keeps in force after its fellows are gone, or 0."""
    id: pa.StringArray
    attack_type: pa.StringArray
    model: pa.StringArray
    """The name and version of the bundle that called it an attack."""
    explanation: pa.StringArray
    """JSON, for a few flows."""

    def __len__(self) -> int:
        return len(self.start)

    @property
    def sources(self) -> Addresses:
        return Addresses(self.source, self.source_high)

    @property
    def destinations(self) -> Addresses:
        return Addresses(self.destination, self.destination_high)

    @property
    def is_icmp(self) -> Mask:
        icmp: Mask = (self.protocol == ICMP) | (self.protocol == ICMP6)
        return icmp

    def having(self, traits: int) -> Mask:
        """Mark the rows that have any of these traits."""
        marked: Mask = self.traits & np.uint16(traits) != 0
        return marked

    def take(self, rows: Indexes) -> "Rows":
        return Rows(*(column.take(rows) for column in self._columns()))

    @classmethod
    def empty(cls) -> Self:
        return cls.from_arrow(SCHEMA.empty_table())

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        if len(parts) <= 1:
            return parts[0] if parts else cls.empty()
        return cls(
            *(
                np.concatenate(same) if isinstance(same[0], np.ndarray) else pa.concat_arrays(same)
                for same in zip(*(part._columns() for part in parts), strict=True)
            )
        )

    def to_arrow(self) -> pa.Table:
        return pa.table(self._columns(), schema=SCHEMA)

    @classmethod
    def from_arrow(cls, table: pa.Table) -> Self:
        columns = (column.combine_chunks() for column in table.cast(SCHEMA).columns)
        return cls(
            *(each if each.type == pa.string() else each.to_numpy().copy() for each in columns)
        )

    def _columns(self) -> list[Any]:
        return [getattr(self, name) for name in SCHEMA.names]


SCHEMA = pa.schema(
    {
        **dict.fromkeys(("source", "source_high", "destination", "destination_high"), pa.uint64()),
        **dict.fromkeys(("source_port", "port"), pa.int32()),
        "protocol": pa.uint8(),
        "start": pa.float64(),
        **dict.fromkeys(("packets", "bytes"), pa.float32()),
        "fingerprint": pa.uint64(),
        "traits": pa.uint16(),
        "score": pa.float32(),
        "family": pa.int8(),
        "seed": pa.uint8(),
        **dict.fromkeys(("id", "attack_type", "model", "explanation"), pa.string()),
    }
)
