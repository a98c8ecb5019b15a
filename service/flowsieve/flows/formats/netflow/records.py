"""The records of one template, as the plain schema's columns. NaN means unknown."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from flowsieve.arrays import Floats
from flowsieve.flows.connections import PACKED_ADDRESS
from flowsieve.flows.formats.netflow.templates import Element, Template

# The values of IPFIX's biflowDirection that name the side that opened a flow.
SOURCE_OPENED, DESTINATION_OPENED = 1, 2

_TCP, _PROTOCOLS_WITH_PORTS = 6, (6, 17, 33, 132, 136)
_SYN, _ACK = 0x02, 0x10
_TCP_HEADERS, _OTHER_HEADERS = 40, 28
_NTP_EPOCH = 2_208_988_800
_WRAP = 2.0**32
_GREATEST_LEAD_MS = 3_600_000
_UNKNOWN = np.full(1, np.nan)


class Records:
    """A column of one value stands for every record, so that absent fields cost nothing."""

    def __init__(self, template: Template, data: bytes) -> None:
        self._places = template.places
        self._bytes = np.frombuffer(data, np.uint8).reshape(-1, template.size)

    def has(self, *elements: Element) -> bool:
        return any(element in self._places for element in elements)

    def number(self, *elements: Element) -> Floats:
        """The first of these that the template has."""
        cells = self._cells(*elements)
        if cells is None:
            return _UNKNOWN
        size = cells.shape[1]
        if size not in (1, 2, 4, 8):
            cells, size = np.pad(cells, ((0, 0), (8 - size, 0))), 8
        return cells.view(f">u{size}")[:, 0].astype(np.float64)

    def _cells(self, *elements: Element) -> NDArray[np.uint8] | None:
        for element in elements:
            if element in self._places:
                offset, size = self._places[element]
                return self._bytes[:, offset : offset + size]
        return None

    def addresses(self) -> dict[str, pa.FixedSizeBinaryArray]:
        """As `PACKED_ADDRESS`, since the context would only turn text back into numbers."""
        ipv4 = self._cells(Element.SOURCE), self._cells(Element.DESTINATION)
        ipv6 = self._cells(Element.SOURCE_6), self._cells(Element.DESTINATION_6)
        # A template may have both kinds, and fill the unused one with zeros.
        is_ipv6 = np.zeros(len(self._bytes), np.bool_)
        for cells in ipv6:
            is_ipv6 |= False if cells is None else cells.any(axis=1)
        columns = {}
        for name, short, long in zip(("source", "destination"), ipv4, ipv6, strict=True):
            words = np.zeros((len(is_ipv6), 4), ">u4")
            if short is not None:
                words[:, 2], words[:, 3] = 0xFFFF, short.view(">u4")[:, 0]
            if long is not None:
                words[is_ipv6] = long.view(">u4")[is_ipv6]
            buffers = [None, pa.py_buffer(words)]
            columns[name] = pa.Array.from_buffers(PACKED_ADDRESS, len(words), buffers)
        return columns

    def counts(self) -> dict[str, Floats]:
        number, protocol = self.number, self.number(Element.PROTOCOL)
        direction = number(Element.BIFLOW_DIRECTION)
        out = (
            number(Element.PACKETS, Element.TOTAL_PACKETS),
            number(Element.BYTES, Element.TOTAL_BYTES),
        )
        other = number(Element.OUT_PACKETS), number(Element.OUT_BYTES)
        if self.has(Element.REVERSE_PACKETS, Element.REVERSE_TOTAL_PACKETS):
            back = (
                number(Element.REVERSE_PACKETS, Element.REVERSE_TOTAL_PACKETS),
                number(Element.REVERSE_BYTES, Element.REVERSE_TOTAL_BYTES),
            )
        elif self.has(Element.PACKETS, Element.TOTAL_PACKETS):
            # nProbe puts the replies there. Others repeat the counts as they left the device.
            is_reply = (other[0] > 0) & ((other[0] != out[0]) | (other[1] != out[1]))
            back = np.where(is_reply, other[0], np.nan), np.where(is_reply, other[1], np.nan)
        elif self.has(Element.INITIATOR_PACKETS):  # Firewalls count payload only.
            headers = np.where(protocol == _TCP, _TCP_HEADERS, _OTHER_HEADERS)
            sent, answered = number(Element.INITIATOR_PACKETS), number(Element.RESPONDER_PACKETS)
            out = sent, number(Element.INITIATOR_PAYLOAD) + headers * sent
            back = answered, number(Element.RESPONDER_PAYLOAD) + headers * answered
            direction = np.full(1, float(SOURCE_OPENED))
        else:
            out, back = other, (_UNKNOWN, _UNKNOWN)
        flags, direction = self._flags(direction)
        # For ICMP, exporters put the type and code in one port or the other.
        has_ports = np.isin(protocol, _PROTOCOLS_WITH_PORTS)
        return {
            "source_port": has_ports
            * self._port(Element.SOURCE_PORT, Element.TCP_SOURCE_PORT, Element.UDP_SOURCE_PORT),
            "destination_port": has_ports
            * self._port(
                Element.DESTINATION_PORT, Element.TCP_DESTINATION_PORT, Element.UDP_DESTINATION_PORT
            ),
            "protocol": protocol,
            "packets_out": out[0],
            "bytes_out": out[1],
            "packets_back": back[0],
            "bytes_back": back[1],
            "tcp_flags": np.where(protocol == _TCP, flags, np.nan),
            "direction": direction,
        }

    def _port(self, general: Element, tcp: Element, udp: Element) -> Floats:
        if self.has(general):
            return self.number(general)
        return np.nan_to_num(np.fmax(self.number(tcp), self.number(udp)))

    def _flags(self, direction: Floats) -> tuple[Floats, Floats]:
        """Both sides' flags together, and the direction with what they add to it."""
        sides = self._cells(Element.FLAGS), self._cells(Element.REVERSE_FLAGS)
        if sides[0] is None:
            return _UNKNOWN, direction
        out = sides[0][:, -1]
        if sides[1] is None:
            return out.astype(np.float64), direction
        back = sides[1][:, -1]
        # Only the side that opens a connection can send a SYN and never an ACK.
        opened = [side & (_SYN | _ACK) == _SYN for side in (out, back)]
        stated = (direction == SOURCE_OPENED) | (direction == DESTINATION_OPENED)
        direction = np.select([stated, *opened], [direction, SOURCE_OPENED, DESTINATION_OPENED])
        return (out | back).astype(np.float64), direction

    def times(self, export_ms: Floats, uptime_ms: Floats) -> dict[str, Floats]:
        """The arguments give each record's time of export, by the calendar and since boot."""
        number = self.number
        if self.has(Element.BOOT_MS):
            uptime_ms = export_ms - number(Element.BOOT_MS)
        start = self._time_ms(
            Element.START_MS, Element.START_NS, Element.START_US, Element.START_AGE_US, export_ms
        )
        end = self._time_ms(
            Element.END_MS, Element.END_NS, Element.END_US, Element.END_AGE_US, export_ms
        )
        first, last = number(Element.START_UPTIME), number(Element.END_UPTIME)
        # Uptime wraps after 49 days, and may run a little ahead of the header's.
        age = _wrapped(uptime_ms - last, -_GREATEST_LEAD_MS)
        start = _first_known(start, _stated(number(Element.START_S)) * 1000)
        end = _first_known(
            end,
            export_ms - age,
            _stated(number(Element.END_S)) * 1000,
            _stated(number(Element.EVENT_MS)),
        )
        duration = _first_known(
            number(Element.DURATION_MS),
            number(Element.DURATION_US) / 1000,
            np.abs(_wrapped(last - first, -_WRAP / 2)),
            np.abs(end - start),
        )
        start = _first_known(start, _first_known(end, export_ms) - np.nan_to_num(duration))
        return {
            "start": _stated(np.round(start, 3)) / 1000,
            "duration": np.round(duration, 3) / 1000,
        }

    def _time_ms(
        self, ms: Element, ns: Element, us: Element, age_us: Element, export_ms: Floats
    ) -> Floats:
        if self.has(ns, us):  # Both are NTP timestamps, whose seconds wrap in 2036.
            return (_stated(self.number(ns, us)) / _WRAP - _NTP_EPOCH) % _WRAP * 1000
        return _stated(self.number(ms)) if self.has(ms) else export_ms - self.number(age_us) / 1000

    def sampling_rates(self) -> Floats:
        number, probability = self.number, self._cells(Element.PROBABILITY)
        taken = number(Element.PACKETS_TAKEN)
        rates = [
            number(Element.SAMPLING_INTERVAL),
            number(Element.SAMPLER_INTERVAL),
            (taken + number(Element.PACKETS_SKIPPED)) / _stated(taken),
            number(Element.POPULATION) / _stated(number(Element.SAMPLE_SIZE)),
            taken,  # Some exporters give the rate there, with nothing skipped.
        ]
        if probability is not None:
            chance = probability.view(f">f{probability.shape[1]}")[:, 0].astype(np.float64)
            rates.append(1 / _stated(chance))
        return np.broadcast_to(_first_known(*map(_stated, rates)), len(self._bytes))

    def samplers(self) -> Floats:
        return np.broadcast_to(self.number(Element.SAMPLER, Element.SELECTOR), len(self._bytes))


def _stated(values: Floats) -> Floats:
    """Exporters write zero for what they do not know."""
    return np.where(values > 0, values, np.nan)


def _first_known(*columns: Floats) -> Floats:
    known = _UNKNOWN
    for other in columns:
        if not (missing := np.isnan(known)).any():
            break
        known = other if missing.all() else np.where(missing, other, known)
    return known


def _wrapped(values: Floats, lowest: float) -> Floats:
    return values - np.floor((values - lowest) / _WRAP) * _WRAP
