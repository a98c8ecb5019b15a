"""UNSW-NB15: its training and testing sets, or its four whole files, which have no header."""

from collections.abc import Sequence
from pathlib import Path

from flowsieve_training.datasets.base import Label
from flowsieve_training.datasets.labelled import BENIGN
from flowsieve_training.datasets.table import Published, has_columns


class Unsw(Published):
    families = {  # noqa: RUF012
        "Analysis": "scan",
        "Backdoor": "infiltration",
        "DoS": "dos",
        "Exploits": "exploit",
        "Fuzzers": "exploit",
        "Generic": "unknown",
        "Reconnaissance": "scan",
        "Shellcode": "exploit",
        "Worms": "botnet",
    }
    left_out = ("srcip", "sport", "dstip", "dsport", "stime", "ltime")

    @classmethod
    def has_header(cls, header: Sequence[str]) -> bool:
        return has_columns(header, "sttl", "ct_srv_src", "attack_cat", "label")

    def label_columns(self, file: Path) -> tuple[str, ...]:
        return ("attack_cat", "label")

    def label(self, *cells: str) -> Label:
        category, is_attack = cells
        return self.named(BENIGN if is_attack == "0" else category.replace("Backdoors", "Backdoor"))

    def is_official_test(self, file: Path) -> bool:
        return "testing" in file.name.lower()
