"""KDD Cup 1999 and NSL-KDD, with each attack under its category."""

from collections.abc import Sequence
from pathlib import Path

from flowsieve.flows.headerless import KDD_FEATURES
from flowsieve_training.datasets.base import Label
from flowsieve_training.datasets.table import Published, has_columns

# Sources differ on a few attacks of the test files. This gives KDDTest+ its usual class counts.
_CATEGORIES = {
    "DoS": "apache2 back land mailbomb neptune pod processtable smurf teardrop udpstorm",
    "Probe": "ipsweep mscan nmap portsweep saint satan",
    "R2L": "ftp_write guess_passwd imap multihop named phf sendmail snmpgetattack snmpguess spy "
    "warezclient warezmaster worm xlock xsnoop",
    "U2R": "buffer_overflow httptunnel loadmodule perl ps rootkit sqlattack xterm",
}
_CATEGORY_OF = {attack: name for name, attacks in _CATEGORIES.items() for attack in attacks.split()}
# NSL-KDD is published with these subsets of its two files, and with ARFF copies.
_REPEATS = ("20percent", "test-21", ".arff")


class Kdd(Published):
    families = {"DoS": "dos", "Probe": "scan", "R2L": "infiltration", "U2R": "exploit"}  # noqa: RUF012

    @classmethod
    def has_header(cls, header: Sequence[str]) -> bool:
        has_label = len(header) - len(KDD_FEATURES) in (1, 2)
        return has_label and has_columns(header, *KDD_FEATURES[:6])

    def why_unwanted(self, name: str, file: Path) -> str | None:
        if name not in self.header(file)[: len(KDD_FEATURES)]:
            return "NSL-KDD's difficulty, which is worked out from the label"
        return super().why_unwanted(name, file)

    def label_columns(self, file: Path) -> tuple[str, ...]:
        return self.header(file)[len(KDD_FEATURES) : len(KDD_FEATURES) + 1] or ("label",)

    def label(self, *cells: str) -> Label:
        name = cells[0].removesuffix(".")
        return self.named(_CATEGORY_OF.get(name.casefold(), name))

    def holds_flows(self, file: Path) -> bool:
        return not any(mark in file.name.lower() for mark in _REPEATS) and self.recognises(file)

    def is_official_test(self, file: Path) -> bool:
        return file.name.lower().startswith(("kddtest", "corrected"))
