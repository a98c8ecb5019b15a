"""Put the side that opened a flow first, in two-way records that may list either."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from flowsieve.arrays import Floats, Mask
from flowsieve.flows.feeds.details import FIN, PSH, RST, SYN
from flowsieve.flows.table import Table

# Below the first are services' ports, and from the second on those that systems give to clients.
_PORT_RANGES = (1024, 32768)
_FTP_DATA = 20
# A bare RST, and the same with Ethernet's padding. Nearly every SYN has options, and is longer.
_RESET_SIZES = (40, 46)
_NUMBER_PAIRS = (
    ("source_port", "destination_port"),
    ("packets_out", "packets_back"),
    ("bytes_out", "bytes_back"),
)
_TEXT_PAIRS = (("source", "destination"), ("source6", "destination6"))


def only_destination_spoke(table: Table) -> Mask:
    silent: Mask = table.number("packets_out") == 0
    return silent & (table.number("packets_back") > 0)


def listed_backwards(table: Table, flags: Floats | None) -> Mask:
    """Go by who sent anything, then by who refused a connection, then by the ports."""
    out, back = table.number("packets_out"), table.number("packets_back")
    if not np.any(back > 0):
        return np.zeros(len(table), np.bool_)
    source, destination = table.number("source_port"), table.number("destination_port")
    backwards = np.digitize(source, _PORT_RANGES) < np.digitize(destination, _PORT_RANGES)
    # An FTP server opens its data connections. ICMP's type and code stand in for ports.
    backwards &= (source > 0) & (source != _FTP_DATA) & (destination > 0)
    if flags is not None:
        # nfcapd keeps the flags of one side only, so a refusal may show as just SYN or just RST.
        bits = np.where(flags < 256, flags, 0).astype(np.int64)
        refused = (out == back) & (bits & (SYN | RST) > 0) & (bits & (PSH | FIN) == 0)
        source_reset = np.isin(table.number("bytes_out") / out, _RESET_SIZES)
        destination_reset = np.isin(table.number("bytes_back") / back, _RESET_SIZES)
        backwards = np.where(refused & (source_reset != destination_reset), source_reset, backwards)
    return only_destination_spoke(table) | ((back > 0) & backwards)


def turned(table: Table, rows: Mask) -> Table:
    """A copy with the two sides of these records exchanged."""
    numbers, texts = table.numbers.copy(order="K"), dict(table.texts)
    for pair in _NUMBER_PAIRS:
        for name, other in (pair, pair[::-1]):
            if name in table.slots:
                numbers[rows, table.slots[name]] = table.number(other)[rows]
    for pair in _TEXT_PAIRS:
        for name, other in (pair, pair[::-1]):
            if name in texts:
                texts[name] = pc.if_else(rows, table.text(other), table.text(name))
    return replace(table, numbers=numbers, texts=texts)
