"""Templates, which say where each field lies in an exporter's records."""

import struct
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache

MAX_FIELDS = 512

_REVERSE = 29305 << 16  # the enterprise whose elements describe the other direction (RFC 5103)
_VARIABLE = 0xFFFF
_PAIR = struct.Struct("!HH")
FIRST_DATA_SET = 256

Fields = tuple[tuple[int, int], ...]
"""Each field's element and size."""


class Element(IntEnum):
    """The fields that are read, by their numbers in IANA's IPFIX registry."""

    BYTES, PACKETS, PROTOCOL, FLAGS = 1, 2, 4, 6
    SOURCE_PORT, SOURCE, DESTINATION_PORT, DESTINATION = 7, 8, 11, 12
    END_UPTIME, START_UPTIME, OUT_BYTES, OUT_PACKETS = 21, 22, 23, 24
    SOURCE_6, DESTINATION_6 = 27, 28
    SAMPLING_INTERVAL, SAMPLER, SAMPLER_INTERVAL = 34, 48, 50
    TOTAL_BYTES, TOTAL_PACKETS = 85, 86
    START_S, END_S, START_MS, END_MS, START_US, END_US, START_NS, END_NS = range(150, 158)
    START_AGE_US, END_AGE_US, BOOT_MS, DURATION_MS, DURATION_US = range(158, 163)
    UDP_SOURCE_PORT, UDP_DESTINATION_PORT, TCP_SOURCE_PORT, TCP_DESTINATION_PORT = range(180, 184)
    INITIATOR_PAYLOAD, RESPONDER_PAYLOAD, BIFLOW_DIRECTION = 231, 232, 239
    INITIATOR_PACKETS, RESPONDER_PACKETS, SELECTOR = 298, 299, 302
    PACKETS_TAKEN, PACKETS_SKIPPED, SAMPLE_SIZE, POPULATION, PROBABILITY = 305, 306, 309, 310, 311
    EVENT_MS = 323
    REVERSE_BYTES, REVERSE_PACKETS, REVERSE_FLAGS = _REVERSE + 1, _REVERSE + 2, _REVERSE + 6
    REVERSE_TOTAL_BYTES, REVERSE_TOTAL_PACKETS = _REVERSE + 85, _REVERSE + 86


_ELEMENTS = frozenset(Element)
_SIZES: dict[int, tuple[int, ...]] = {
    **dict.fromkeys((Element.SOURCE, Element.DESTINATION), (4,)),
    **dict.fromkeys((Element.SOURCE_6, Element.DESTINATION_6), (16,)),
    Element.PROBABILITY: (4, 8),
}


class Template:
    """Offsets and `size` are those of a record without its variable-length fields."""

    def __init__(self, fields: Fields, *, is_options: bool = False) -> None:
        self.is_options = is_options
        self.places: dict[int, tuple[int, int]] = {}
        self._runs = [0]  # the bytes before, between and after the variable-length fields
        self.size = 0
        for element, size in fields:
            if size == _VARIABLE:
                self._runs.append(0)
                continue
            # A number may be sent in fewer bytes than its type has.
            if element in _ELEMENTS and size in _SIZES.get(element, range(1, 9)):
                self.places.setdefault(element, (self.size, size))
            self._runs[-1] += size
            self.size += size

    def records(self, body: bytes) -> bytes:
        """A data set's records end to end, less its padding and variable-length fields."""
        if not self.size:
            return b""
        if len(self._runs) == 1:
            return body[: len(body) - len(body) % self.size]
        *runs, last = self._runs
        parts, at = [], 0
        while len(body) - at >= self.size + len(runs):
            for run in runs:
                parts.append(body[at : at + run])
                length, at = body[at + run], at + run + 1
                at += length if length < 255 else 2 + (body[at] << 8 | body[at + 1])
            parts.append(body[at : at + last])
            at += last
        if at > len(body):
            raise ValueError("a field runs past the end of its set")
        return b"".join(parts)


_PADDING = 0
NETFLOW_5 = Template(
    (
        (Element.SOURCE, 4), (Element.DESTINATION, 4), (_PADDING, 8), (Element.PACKETS, 4),
        (Element.BYTES, 4), (Element.START_UPTIME, 4), (Element.END_UPTIME, 4),
        (Element.SOURCE_PORT, 2), (Element.DESTINATION_PORT, 2), (_PADDING, 1), (Element.FLAGS, 1),
        (Element.PROTOCOL, 1), (_PADDING, 9),
    )
)  # fmt: skip


def read_templates(body: bytes, *, ipfix: bool, options: bool) -> Iterator[tuple[int, Template]]:
    """The templates of one set, with their ids. Raises ValueError or struct.error if it is bad."""
    at = 0
    while at + 4 <= len(body):
        number, count = _PAIR.unpack_from(body, at)
        at += 4
        # Padding, or a withdrawal, which a collector must ignore over UDP.
        if not count and (ipfix or not options or not number):
            continue
        scopes = 0
        if options:
            if not ipfix:  # It gives the bytes of the scopes, and then of the rest.
                scopes, count = count // 4, (count + int.from_bytes(body[at : at + 2])) // 4
            at += 2
        if number < FIRST_DATA_SET or count > MAX_FIELDS:
            raise ValueError("not a template")
        fields = []
        for index in range(count):
            element, size = _PAIR.unpack_from(body, at)
            at += 4
            if ipfix and element & 0x8000:
                element = struct.unpack_from("!I", body, at)[0] << 16 | element & 0x7FFF
                at += 4
            # NetFlow 9 numbers its scopes apart from its fields.
            fields.append((_PADDING if index < scopes else element, size))
        yield number, _template(tuple(fields), options)


@lru_cache(maxsize=256)
def _template(fields: Fields, is_options: bool) -> Template:
    """Exporters of one make share a template, so that their records are decoded together."""
    return Template(fields, is_options=is_options)
