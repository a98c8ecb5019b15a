"""Day after day of an invented office with planted attacks, as Zeek and Suricata log it."""

import re
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tests.support.office import Office
from tests.support.office_attacks import quick_attacks, slow_attacks
from tests.support.office_records import DAY, ICMP, TCP, as_table, exported, is_home

HOSTS = 5000
_ZEEK = {
    "ts": "<start>",
    "uid": '"C<id>"',
    "id.orig_h": '"<source>"',
    "id.orig_p": "<source_port>",
    "id.resp_h": '"<destination>"',
    "id.resp_p": "<destination_port>",
    "proto": '"<protocol>"',
    "service": '"<service>"',
    "duration": "<duration>",
    "orig_bytes": "<payload_out>",
    "resp_bytes": "<payload_back>",
    "conn_state": '"<state>"',
    "local_orig": "<source_is_home>",
    "local_resp": "<destination_is_home>",
    "missed_bytes": "0",
    "history": '"<history>"',
    "orig_pkts": "<packets_out>",
    "orig_ip_bytes": "<bytes_out>",
    "resp_pkts": "<packets_back>",
    "resp_ip_bytes": "<bytes_back>",
}
ZEEK_HEADER = "#separator \\x09\n#fields\t{}\ttunnel_parents\n".format("\t".join(_ZEEK)).encode()
ZEEK_TSV = "\t".join(_ZEEK.values()).replace('"', "").replace("_is_home", "_letter") + "\t-\n"
ZEEK_JSON = "{" + ",".join(f'"{key}":{value}' for key, value in _ZEEK.items()) + "}\n"
EVE = (
    '{"timestamp":"<last>","flow_id":<id>,"in_iface":"eth0","event_type":"flow",'
    '"src_ip":"<source>","src_port":<source_port>,"dest_ip":"<destination>",'
    '"dest_port":<destination_port>,"proto":"<capitals>","app_proto":"<service>",'
    '"flow":{"pkts_toserver":<packets_out>,"pkts_toclient":<packets_back>,'
    '"bytes_toserver":<frames_out>,"bytes_toclient":<frames_back>,"start":"<first>",'
    '"end":"<last>","age":<age>,"state":"<progress>","reason":"timeout","alerted":false}}\n'
)


class Traffic:
    """The flows of `HOSTS` hosts in the order that they end. `take` carries on where it stopped."""

    def __init__(self):
        self._days = _days()
        self._rows = next(self._days)

    def peek(self, flows):
        while len(self._rows) < flows:
            self._rows = np.concatenate([self._rows, next(self._days)])
        return self._rows[:flows]

    def take(self, flows):
        taken = self.peek(flows)
        self._rows = self._rows[flows:]
        return taken


def _days():
    office = Office(HOSTS)
    for day in count():
        attacks = slow_attacks(office) | quick_attacks(office)
        rows = office.with_outages(office.ordinary_day(), *(each.rows for each in attacks.values()))
        rows = exported(rows, "zeek")
        rows = rows[rows["start"] + rows["duration"] < DAY]
        rows["start"] += day * DAY
        yield rows


def as_lines(rows, template):
    """`template` names a cell as `<cell>`."""
    parts, cells = re.split(r"<(\w+)>", template), _cells(rows)
    texts = {name: pa.array(cells[name]()).cast(pa.string()) for name in set(parts[1::2])}
    parts[1::2] = [texts[name] for name in parts[1::2]]
    lines = pc.binary_join_element_wise(*parts, "")
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()].to_pybytes()


def _cells(rows):
    table = as_table(rows, "zeek")
    start, is_tcp = table["start"].to_numpy(), rows["protocol"] == TCP
    answered = rows["packets_back"] > 0
    protocol = np.where(rows["protocol"] == ICMP, 2, is_tcp)
    cells = {name: table[name].combine_chunks for name in table.column_names}
    cells |= {
        "id": lambda: np.random.default_rng(int(start[0])).integers(10**15, 2**53, len(rows)),
        "protocol": lambda: _one_of(protocol, "udp", "tcp", "icmp"),
        "capitals": lambda: _one_of(protocol, "UDP", "TCP", "ICMP"),
        "service": lambda: _one_of(is_tcp, "dns", "ssl"),
        "history": lambda: _one_of(2 * is_tcp + answered, "D", "Dd", "S", "ShADadFf"),
        "progress": lambda: _one_of(answered, "new", "closed"),
        "first": lambda: _iso(start),
        "last": lambda: _iso(start + rows["duration"]),
        "age": lambda: rows["duration"].astype(int),
    }
    for end in ("source", "destination"):
        cells[f"{end}_is_home"] = lambda end=end: is_home(rows[end])
        cells[f"{end}_letter"] = lambda end=end: _one_of(is_home(rows[end]), "F", "T")
    for side in ("out", "back"):
        size, packets = rows[f"bytes_{side}"], rows[f"packets_{side}"]
        headers = packets * np.where(is_tcp, 52, 28)
        cells[f"payload_{side}"] = (size - np.minimum(headers, size)).view
        cells[f"frames_{side}"] = (size + 14 * packets).view
    return cells


def _one_of(places, *texts):
    return pa.array(texts).take(places.astype(np.int8))


def _iso(seconds):
    moments = pa.array(np.rint(seconds * 1e6).astype("datetime64[us]")).cast(pa.string())
    return pc.binary_join_element_wise(pc.replace_substring(moments, " ", "T"), "+0000", "")
