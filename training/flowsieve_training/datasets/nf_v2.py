"""NF-BoT-IoT-v2, and the other NetFlow data sets that share its 43 fields."""

from collections.abc import Sequence
from pathlib import Path

from flowsieve_training.datasets.base import Label
from flowsieve_training.datasets.table import Published, has_columns


class NetFlowV2(Published):
    families = {"DDoS": "dos", "DoS": "dos", "Reconnaissance": "scan", "Theft": "infiltration"}  # noqa: RUF012
    left_out = (
        "IPV4_SRC_ADDR",
        "IPV4_DST_ADDR",
        "L4_SRC_PORT",  # at random, so it would hide that two flows are the same
        "L4_DST_PORT",
        "FLOW_DURATION_MILLISECONDS",  # wrapped at 32 bits; DURATION_IN and DURATION_OUT are sound
        "Dataset",
    )

    @classmethod
    def has_header(cls, header: Sequence[str]) -> bool:
        return has_columns(header, "IN_BYTES", "OUT_PKTS", "L7_PROTO", "Attack")

    def label_columns(self, file: Path) -> tuple[str, ...]:
        return ("Attack",)

    def label(self, *cells: str) -> Label:
        return self.named(cells[0])
