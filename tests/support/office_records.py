"""Invented flows as NumPy rows, and the ways in which exporters report them."""

from ipaddress import IPv4Address

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MIDNIGHT = 1_767_571_200  # a Monday
MINUTE, HOUR, DAY = 60, 3600, 86_400
ICMP, TCP, UDP = 1, 6, 17
STATES = ("SF", "S0", "REJ", "S1", "OTH")
FINISHED, UNANSWERED, REFUSED, STILL_OPEN, OTHER = range(len(STATES))
COUNTS = ("packets_out", "bytes_out", "packets_back", "bytes_back")
ROW = np.dtype(
    [
        ("start", "f8"),  # seconds after MIDNIGHT
        ("duration", "f8"),
        *((name, "i8") for name in COUNTS),
        *((name, "u4") for name in ("source", "destination")),
        *((name, "u2") for name in ("source_port", "destination_port")),
        *((name, "u1") for name in ("protocol", "state")),
    ]
)
FEEDS = ("two-way", "zeek", "one-way", "one-side", "nat")
ACTIVE_TIMEOUT = 30 * MINUTE
_SEGMENT, _TCP_HEADER, _UDP_HEADER = 1448, 52, 28
_OCTETS = pa.array([str(octet) for octet in range(256)])


def address(text):
    return int(IPv4Address(text))


def text(number):
    return str(IPv4Address(int(number)))


NAT_ADDRESS = address("198.51.100.1")


def is_home(addresses):
    return addresses >> 24 == 10


def join(parts):
    """In the order of their starts."""
    rows = np.concatenate([part.view(f"V{ROW.itemsize}") for part in parts])
    return rows[np.argsort(rows.view(ROW)["start"], kind="stable")].view(ROW)


class Inventor:
    """Makes flows. Each argument is one value, or one for each of the times in `start`."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)

    def about(self, middle, spread, count):
        return middle * self.random.lognormal(0, spread, count)

    def outsiders(self, count):
        first = self.random.choice([*range(11, 100), *range(128, 169), *range(173, 192)], count)
        middle = self.random.integers(0, 2**16, count)
        return first << 24 | middle << 8 | self.random.integers(1, 255, count)

    def every(self, interval, jitter=0.0, first=0, last=DAY):
        gaps = 1 + self.random.uniform(-jitter, jitter, int((last - first) / interval * 1.5) + 2)
        times = first + (np.cumsum(gaps) - self.random.random() * gaps[0]) * interval
        return times[times < last]

    def polls(self, hosts, interval, jitter=0.0, first=0, last=DAY):
        """The times and the hosts of calls that each host makes on its own timer."""
        first, last = (np.broadcast_to(each, len(hosts))[:, None] for each in (first, last))
        calls = int((last - first).max(initial=0) / interval * (1 + jitter)) + 2
        gaps = 1 + self.random.uniform(-jitter, jitter, (len(hosts), calls))
        times = first + (gaps.cumsum(1) - self.random.random(first.shape) * gaps[:, :1]) * interval
        return times[times < last], np.asarray(hosts)[(times < last).nonzero()[0]]

    def rows(self, start, source, destination, port, protocol, **fields):
        rows = np.zeros(len(start), ROW)
        fields |= {"start": start, "source": source, "destination": destination}
        fields |= {"destination_port": port, "protocol": protocol}
        rows["source_port"] = self.random.integers(49_152, 65_536, len(rows))
        for name, values in fields.items():
            rows[name] = values
        return rows

    def sessions(self, start, source, destination, port, sent, received, duration, spread=0.0):
        """TCP connections that carry about this much payload."""
        sent, received = (self.about(each, spread, len(start)) for each in (sent, received))
        out, back = np.ceil(sent / _SEGMENT), np.ceil(received / _SEGMENT)
        turns = np.where(sent > 600, 3, 0)
        out, back = 4 + turns + out + back // 2, 3 + turns + back + out // 2
        return self.rows(
            *(start, source, destination, port, TCP),
            duration=self.about(duration, max(spread, 0.15), len(start)),
            packets_out=out,
            bytes_out=sent + out * _TCP_HEADER + 8,
            packets_back=back,
            bytes_back=received + back * _TCP_HEADER + 8,
        )

    def exchanges(
        self, start, source, destination, port, sent, received, packets=1, duration=0.02, spread=0.0
    ):
        """UDP datagrams of about this payload, each with an answer."""
        out, back = (
            self.about(each, spread, len(start)).clip(0, 1400) for each in (sent, received)
        )
        return self.rows(
            *(start, source, destination, port, UDP),
            duration=self.about(duration, 0.3, len(start)),
            packets_out=packets,
            bytes_out=(out.round() + _UDP_HEADER) * packets,
            packets_back=packets,
            bytes_back=(back.round() + _UDP_HEADER) * packets,
        )

    def pings(self, start, source, destination, packets=1, size=84, duration=0.001):
        rows = self.exchanges(
            start, source, destination, 0, size - 28, size - 28, packets, duration
        )
        rows["protocol"], rows["source_port"], rows["state"] = ICMP, 8, OTHER
        return rows

    def syns(self, start, source, destination, port, refused=False):
        """Single SYNs, as a scanner sends them."""
        refused = np.broadcast_to(refused, len(start))
        return self.rows(
            *(start, source, destination, port, TCP),
            duration=refused * 0.0004,
            packets_out=1,
            bytes_out=44,
            packets_back=refused,
            bytes_back=refused * 40,
            state=np.where(refused, REFUSED, UNANSWERED),
        )

    def held_open(self, start, source, destination, port, duration, keepalive=45, size=90):
        """Long TCP connections that carry little more than keep-alives."""
        rows = self.sessions(start, source, destination, port, 1800, 5200, 1, 0.2)
        rows["duration"] = duration
        for side in ("out", "back"):
            rows[f"packets_{side}"] += (rows["duration"] // keepalive).astype(int)
            rows[f"bytes_{side}"] += (rows["duration"] // keepalive).astype(int) * size
        return rows


def unanswered(rows):
    """The same attempts to a peer that is down. TCP sends its SYN three times."""
    rows, is_tcp = rows.copy(), rows["protocol"] == TCP
    rows["bytes_out"] = np.where(is_tcp, 156, rows["bytes_out"] // rows["packets_out"])
    rows["packets_out"], rows["duration"] = np.where(is_tcp, 3, 1), is_tcp * 3.01
    rows["packets_back"], rows["bytes_back"], rows["state"] = 0, 0, UNANSWERED
    return rows


def cut_by_timeouts(rows):
    pieces = np.maximum(np.ceil(rows["duration"] / ACTIVE_TIMEOUT), 1).astype(int)
    cut = np.repeat(rows, pieces)
    earlier = (np.arange(len(cut)) - np.repeat(pieces.cumsum() - pieces, pieces)) * ACTIVE_TIMEOUT
    duration = np.minimum(cut["duration"] - earlier, ACTIVE_TIMEOUT)
    share = np.divide(duration, cut["duration"], np.ones(len(cut)), where=cut["duration"] > 0)
    for side in ("out", "back"):
        packets = cut[f"packets_{side}"]
        size = cut[f"bytes_{side}"] / np.maximum(packets, 1)
        cut[f"packets_{side}"] = np.ceil(packets * share)
        cut[f"bytes_{side}"] = (cut[f"packets_{side}"] * size).round()
    cut["start"], cut["duration"] = cut["start"] + earlier, duration
    return cut


def replies(rows):
    back = rows[rows["packets_back"] > 0]
    for one, other in (("source", "destination"), ("source_port", "destination_port")):
        back[one], back[other] = back[other].copy(), back[one].copy()
    back["packets_out"], back["bytes_out"] = back["packets_back"], back["bytes_back"]
    back["start"] += np.minimum(back["duration"], 0.02)
    back["duration"] -= np.minimum(back["duration"], 0.02)
    return back


def exported(rows, feed="two-way", late=0, by_end=False):
    """The rows that an exporter of this kind writes, in its order.

    `zeek` logs a whole connection when it ends. The others cut long ones. `one-way` has a record
    for each direction. `one-side` has only what clients send. In `nat` the Internet's replies go to
    the public address. Each record is held back for up to `late` seconds.
    """
    if feed != "zeek":
        rows = cut_by_timeouts(rows)
    if feed in ("one-way", "nat"):
        back = replies(rows)
        if feed == "nat":
            back["destination"][~is_home(back["source"])] = NAT_ADDRESS
        rows = np.concatenate([rows, back])
    written = rows["start"] + rows["duration"] * (by_end or feed == "zeek")
    written += np.random.default_rng(len(rows)).uniform(0, late, len(rows))
    return rows.take(np.argsort(written, kind="stable"))


def as_table(rows, feed="two-way"):
    """In the plain schema."""
    columns = {name: np.ascontiguousarray(rows[name]) for name in ROW.names}
    columns["start"] = (columns["start"] + MIDNIGHT).round(6)
    columns["duration"] = columns["duration"].round(6)
    for end in ("source", "destination"):
        octets = (_OCTETS.take(columns[end] >> shift & 255) for shift in (24, 16, 8, 0))
        columns[end] = pc.binary_join_element_wise(*octets, ".")
    states = columns.pop("state")
    if feed == "zeek":
        columns["state"] = pa.array(STATES).take(states)
    elif feed != "two-way":
        del columns["packets_back"], columns["bytes_back"]
    return pa.table(columns)


def table_of(*parts, feed="two-way", **order):
    return as_table(exported(join(parts), feed, **order), feed)
