"""The compiled decoders give what the general path gives, for sound and for damaged input."""

import json
import math
import os
import random
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.flows.paths import DECODERS, compiled_path, contents, general_path, outcome
from tests.support.exporters import (
    as_goflow2,
    as_suricata,
    to_csv,
    to_json,
    to_ndjson,
    to_zeek_log,
    zeek_flow,
    zeek_probe,
)
from tests.support.flows import lookup, mixed

from flowsieve import Detector
from flowsieve.flows.formats.decoders import texts
from flowsieve.flows.plan import Target
from flowsieve.flows.reader import Reader
from flowsieve.schema import Input

# To fuzz: NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) FLOWSIEVE_FUZZ_ROUNDS=20000 pytest ...
ROUNDS = int(os.environ.get("FLOWSIEVE_FUZZ_ROUNDS", 100))
TARGETS = Detector.load(device="cpu").reader().planner.targets
ONE_NUMBER = [Target("own", "table", (Input(name="a", may_be_blank=True),))]


def sparse_zeek(number):
    flow = zeek_probe(number) if number % 2 else zeek_flow(number) | {"local_orig": True}
    flow["tunnel_parents"] = ["C1", "C2"][: number % 3]
    return {
        key: value
        for key, value in flow.items()
        if value not in (None, 0.0) or "pkts" in key or "ip_" in key
    }


def eve(number):
    flow = as_suricata(zeek_flow(number)) | {"tcp": {"tcp_flags": "1b", "syn": True}, "ja": {}}
    if number % 3:
        return flow
    del flow["flow"], flow["tcp"]
    answers = [{"rrname": "a.example", "ttl": 5, "rdata": "192.0.2.7"}, {"in": [[], {}, None]}]
    return flow | {"event_type": "dns", "dns": {"rrname": "a.example", "answers": answers}}


ZEEK = [zeek_flow(number) for number in range(6)]
BODIES = {
    "cic array": to_json(mixed(3)),
    "cic from pandas": to_json(mixed(3)).replace(b"/", b"\\/"),
    "cic with infinities": to_json([lookup() | {"Flow Bytes/s": math.inf}] * 2),
    "cic csv": to_csv(mixed(4)),
    "zeek lines": to_ndjson(map(sparse_zeek, range(6))),
    "zeek indented": json.dumps({"flows": ZEEK}, indent=1, separators=(",", " : ")).encode(),
    "zeek as strings": to_ndjson({key: str(cell) for key, cell in each.items()} for each in ZEEK),
    "zeek log": to_zeek_log([*ZEEK, zeek_probe(1)]) + b"#close\t2026\n",
    "zeek quoted": b"".join(b'"%b"\n' % row.replace(b",", b'","') for row in to_csv(ZEEK).split()),
    "zeek padded": to_csv(ZEEK).replace(b",", b" , "),
    "eve": to_ndjson(map(eve, range(6))),
    "goflow2": to_json([as_goflow2(each) for each in ZEEK]),
}  # fmt: skip
SPLINTERS = [
    *(bytes([character]) for character in b'{}[]",:;\\ \t\r\n\0\x1f\x7f\xff#-+.0159eE?'),
    *(b"null", b"true", b"NaN", b"nan", b"inf", b"Infinity", b"(empty)", b"1e400", b"e-7", b"00"),
    *(b"\\u00e9", b"\\ud800", b'\\"', "é".encode(), b"9" * 20, b'""', b"[]", b"{}", b"\n\n", b""),
]


def practised(body, targets=TARGETS):
    reader = Reader(targets)
    outcome(reader, body)
    return reader


def damaged(body, generator):
    body = bytearray(body)
    for _ in range(generator.choice([1, 1, 1, 2, 4])):
        at = generator.randrange(len(body) + 1)
        mark = generator.choice([b":", b",", b"\t", b'"', b"\n", b"[", b""])
        at = body.find(mark, at) + generator.randrange(2) if mark in body[at:] else at
        length = generator.choice([0, 0, 1, 1, 2, 5, len(body) * (generator.random() < 0.2)])
        if generator.random() < 0.3:  # A whole cell.
            length = next((n for n, found in enumerate(body[at:]) if found in b",\t}\n"), 0)
        body[at : at + length] = generator.choice(SPLINTERS)
    return bytes(body)


@pytest.mark.parametrize("name", BODIES)
def test_ordinary_input_is_wholly_decoded_by_a_loop(name):
    with general_path():
        reader = practised(BODIES[name])
        (expected,) = outcome(reader, BODIES[name])
    with compiled_path() as counts:
        assert outcome(reader, BODIES[name]) == [expected]
    assert not expected["errors"]
    assert sum(counts) == len(next(iter(expected["numbers"].values())))


@pytest.mark.parametrize("name", BODIES)
def test_damaged_input_gives_the_general_path_s_results(name):
    generator = random.Random(name)
    for round_ in range(ROUNDS):
        if round_ % 100 == 0:
            reader, plain = practised(BODIES[name]), Reader(TARGETS)
        body = damaged(BODIES[name], generator)
        with general_path():
            expected = outcome(plain, body)
        with compiled_path():
            assert outcome(reader, body) == expected, body
            for together in reader.read_together([b"{", body, b"]"]):
                found = contents(together.flows)
                assert (together.bodies, [found]) == ([1], expected), body
    # Arguments of other types would have had the loops compiled again, while a request waited.
    assert all(len(loop.compile().signatures) == 1 for loop in (*DECODERS, texts.PACK))


@pytest.mark.parametrize("name", ["zeek lines", "zeek log", "eve", "goflow2"])
def test_input_cut_at_any_byte_of_its_end_gives_the_general_path_s_results(name):
    reader = practised(body := BODIES[name])
    for end in range(len(body) - 40, len(body)):
        with general_path():
            expected = outcome(reader, body[:end])
        with compiled_path():
            assert outcome(reader, body[:end]) == expected


def test_numbers_are_the_nearest_doubles():
    generator, cells = random.Random(0), []
    for _ in range(40 * ROUNDS):
        value = generator.random() * 10.0 ** generator.randint(-30, 29)
        halfway = (Decimal(value) + Decimal(math.nextafter(value, math.inf))) / 2
        cells += repr(value), f"{halfway:.17e}", f"{-value:.5e}", str(generator.getrandbits(62))
    reader, read = practised(b'{"a":1}', ONE_NUMBER), 0
    with compiled_path():
        for start in range(0, len(cells), 4000):
            bodies = [f'{{"a":{cell}}}'.encode() for cell in cells[start : start + 4000]]
            (together,) = reader.read_together(bodies)
            expected = [float(cells[start + index]) for index in together.bodies]
            assert together.flows.table.numbers[:, 0].tolist() == expected
            read += len(expected)
    # Only a value exactly between two doubles is left to the general path.
    assert read > 0.95 * len(cells)


@given(st.from_regex(r"\A-?[0-9]{1,22}(\.[0-9]{0,22})?([eE][+-]?[0-9]{1,4})?\Z"))
def test_any_spelling_of_a_number_reads_as_on_the_general_path(cell):
    for body in (f'{{"a":{cell}}}\n{{"a":"{cell}"}}', f"a,b\n{cell},1\n"):
        reader = practised(b'{"a":1}', ONE_NUMBER)
        with general_path():
            expected = outcome(reader, body.encode())
        with compiled_path():
            assert outcome(reader, body.encode()) == expected


def test_an_odd_record_slows_only_its_neighbourhood():
    records = [zeek_flow(number) for number in range(3000)]
    for record in records[::500]:
        record["uid"] = "é"
    reader = practised(body := to_ndjson(records[1:]))
    with compiled_path() as counts:
        (flows,) = reader.read_bytes(body)
    assert list(flows.table.ids) == [record["uid"] for record in records[1:]]
    assert sum(counts) > 2950


def test_small_bodies_are_merged_by_feed_and_the_doubtful_left_out():
    reader = practised(to_json(ZEEK))
    outcome(reader, to_json(lookup()))
    bodies = [
        to_json(ZEEK[0]),
        to_json(lookup()),
        to_json(ZEEK[1] | {"new": 1}),
        to_json({"flows": ZEEK[1:3]}),
        to_json([ZEEK[3], ZEEK[4] | {"orig_pkts": -1}]),
        to_json(ZEEK[:2])[:-1],
        to_ndjson(ZEEK[3:]),
        b"[]",
    ]
    with compiled_path():
        cic, zeek = reader.read_together(bodies)
    assert (cic.bodies, cic.counts, zeek.bodies, zeek.counts) == ([1], [1], [0, 3, 6], [1, 2, 3])
    assert list(zeek.flows.table.ids) == [each["uid"] for each in ZEEK]


def test_real_exporters_files_are_decoded_by_a_loop_as_on_the_general_path(shared):
    files = [path for path in shared.glob("feeds/*/*") if path.suffix != ".pcap"]
    # Its closing summary sends that one block to the general path.
    for path in (path for path in files if path.name != "nfdump-1.7.1.csv"):
        with general_path():
            expected = outcome(reader := Reader(TARGETS), path.read_bytes())
        with compiled_path() as counts:
            assert outcome(reader, path.read_bytes()) == expected, path.name
        assert sum(counts) == sum(len(each["numbers"].popitem()[1]) for each in expected), path.name
