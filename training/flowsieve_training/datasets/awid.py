"""AWID2: 802.11 frames as Wireshark's fields, without a header, with `?` for a blank."""

from collections.abc import Sequence
from pathlib import Path

from flowsieve_training.datasets.base import Label
from flowsieve_training.datasets.table import Published, has_columns

# The CLS files have the first word of each as their label, and the ATK files the rest.
_FLOODING = """flooding amok authentication_request beacon cts deauthentication disassociation
    power_saving probe_request probe_response rts"""
_IMPERSONATION = "impersonation cafe_latte evil_twin hirte"
_INJECTION = "injection arp chop_chop fragmentation"


class Awid(Published):
    families = {  # noqa: RUF012
        **dict.fromkeys(_FLOODING.split(), "dos"),
        **dict.fromkeys(_IMPERSONATION.split(), "infiltration"),
        **dict.fromkeys(_INJECTION.split(), "exploit"),
    }
    left_out = (
        *("frame.time_epoch", "frame.time_relative", "radiotap.mactime"),
        *("wlan_mgt.fixed.timestamp", "wlan_mgt.ssid", "wlan.wep.iv", "wlan.wep.icv"),
        *("wlan.tkip.extiv", "wlan.ccmp.extiv"),
    )

    @classmethod
    def has_header(cls, header: Sequence[str]) -> bool:
        return has_columns(header, "radiotap.length", "wlan.fc.type", "class")

    def label_columns(self, file: Path) -> tuple[str, ...]:
        return ("class",)

    def label(self, *cells: str) -> Label:
        return self.named(cells[0])

    def is_official_test(self, file: Path) -> bool:
        return "-tst" in f"{file.parent.name}/{file.name}".lower()
