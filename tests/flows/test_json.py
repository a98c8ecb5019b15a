"""The compiled decoder, the general path and Python's own dictionaries must all agree."""

import io
import json
import math
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.flows.paths import compiled_path
from tests.support.exporters import zeek_flow
from tests.support.flows import lookup, mixed, probe

from flowsieve import Detector
from flowsieve.errors import (
    FlowsieveError,
    InputTooLargeError,
    NoFittingBundleError,
    UnreadableInputError,
)
from flowsieve.flows.formats import json_text
from flowsieve.flows.plan import Target
from flowsieve.flows.reader import Reader
from flowsieve.schema import Input

DETECTOR = Detector.load(device="cpu")
TARGETS = DETECTOR.reader().planner.targets
alone = partial(DETECTOR.classify, context=False)

SPELLINGS = {
    "array": json.dumps,
    "indented array": lambda records: json.dumps(records, indent=2),
    "envelope": lambda records: json.dumps({"flows": records}),
    "envelope with more": lambda r: json.dumps({"a": 1, "flows": r, "z": [{"b": 1}, {"c": 2}]}),
    "lines": lambda records: "\n".join(map(json.dumps, records)),
    "lines with CRLF": lambda records: "".join(json.dumps(each) + "\r\n\r\n" for each in records),
    "run together": lambda records: "".join(map(json.dumps, records)),
    "indented objects": lambda records: "\n".join(json.dumps(each, indent=1) for each in records),
}


@pytest.fixture(scope="module", autouse=True)
def _compiled():
    with compiled_path():
        yield


def read(reader, text):
    return [r for flows in reader.read_bytes(text.encode()) for r in DETECTOR.judge(flows)]


def outcome(classify, *arguments):
    try:
        return [
            result | {"score": round(result.get("score", 0), 4)} for result in classify(*arguments)
        ]
    except FlowsieveError as error:
        return type(error)


def practised(*records):
    reader = Reader(TARGETS)
    for record in records:
        read(reader, json.dumps(record))
    return reader


cells = st.one_of(
    st.floats(),
    st.integers(-5, 10**20),
    st.sampled_from([None, True, "", "-", "12", " 7 ", "Infinity", "abc", [1], '},{"a', "NaN,"]),
)


@st.composite
def batches(draw):
    make = draw(st.sampled_from([lookup, probe, zeek_flow]))
    records = [make(number) | {"id": number} for number in range(draw(st.integers(1, 12)))]
    for _ in range(draw(st.integers(0, 4))):
        record = draw(st.sampled_from(records))
        name = draw(st.sampled_from([*list(record)[:6], *list(record)[-6:], "note"]))
        match draw(st.sampled_from(["set", "set", "drop", "shout", "replace"])):
            case "set":
                record[name] = draw(cells)
            case "drop":
                record.pop(name, None)
            case "shout":
                record[name.upper()] = record.pop(name, 0)
            case "replace":
                record.clear()
                record.update(draw(st.sampled_from([lookup, zeek_flow]))(1))
    return records


@pytest.mark.parametrize("spelling", SPELLINGS)
@given(records=batches(), block=st.sampled_from([100, 3000, 1 << 16]))
def test_every_path_gives_the_same_results(spelling, records, block):
    expected = outcome(alone, records)
    text = SPELLINGS[spelling](records)
    reader = practised(lookup() | {"id": 0}, zeek_flow(0) | {"id": 0})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_text, "BLOCK_BYTES", block)
        assert outcome(read, Reader(TARGETS), text) == expected
        assert outcome(read, reader, text) == expected
        assert outcome(read, reader, text) == expected


@given(batches())
def test_batch_mates_never_change_a_verdict(records):
    try:
        together = alone(records)
    except NoFittingBundleError:
        together = []
    for record, result in zip(records, together, strict=False):
        if "score" in result:
            (only,) = alone(record)
            assert only == pytest.approx(result, abs=1e-5)


def test_a_later_record_may_bring_a_field_that_earlier_ones_left_out():
    full = zeek_flow(1)
    short = {name: value for name, value in full.items() if name != "duration"}
    (flows,) = practised(short).read_bytes(json.dumps([short] * 900 + [full]).encode())
    assert flows.counters.duration[-1] == full["duration"]


def test_a_key_left_out_is_no_blank():
    inputs = (Input(name="a", may_be_blank=True), Input(name="b", may_be_blank=True))
    reader = Reader([Target("own", "table", inputs)])
    for _ in range(2):
        (flows,) = reader.read_bytes(b'[{"a": 1, "b": null}, {"a": 1, "b": 2}, {"a": 1}]')
        assert flows.errors == {2: "b: missing"}
    for body in (b'{"a": 1}', b'{"colour": "red"}'):
        with pytest.raises(NoFittingBundleError):
            list(reader.read_bytes(body))


def test_bare_infinity_is_read_and_text_that_looks_like_it_is_kept():
    records = [
        lookup() | {"Flow Bytes/s": math.inf, "id": 'a\\":NaN,-Infinity}'},
        lookup() | {"id": 2},
    ]
    results = read(practised(records[1]), json.dumps(records))
    assert [result["verdict"] for result in results] == ["benign", "benign"]
    assert results[0]["id"] == records[0]["id"]


def test_the_feed_is_that_of_most_records():
    results = read(practised(zeek_flow(0)), json.dumps([zeek_flow(0), {"x": 1}, 7, *mixed(5)]))
    assert [result["verdict"] for result in results] == ["unscored"] * 3 + ["benign"] * 4 + [
        "attack"
    ]
    assert results[0]["error"] == "a zeek record in a batch of cicflowmeter records"


def test_a_broken_line_costs_only_itself():
    lines = list(map(json.dumps, mixed(100)))
    lines[50], lines[51] = lines[50][:-40], "not json"
    results = read(practised(lookup()), "\n".join(lines))
    assert [row for row, result in enumerate(results) if "error" in result] == [50, 51]
    assert len(results) == 100


@pytest.mark.parametrize("count", [2, 2000])
def test_a_broken_array_is_refused_with_the_place(count):
    text = json.dumps(mixed(count))
    at = text.index(":", 3000)
    with pytest.raises(UnreadableInputError, match=f"at character {at + 1:,}"):
        read(practised(lookup()), text[:at] + ";" + text[at + 1 :])


@pytest.mark.parametrize("text", ["[{", '{"flows": [{"a": 1}]', "[" * 100_000, '{"a": ', "[1, 2]"])
def test_what_holds_no_record_is_unreadable(text):
    with pytest.raises(UnreadableInputError):
        read(Reader(TARGETS), text)


def test_a_huge_record_is_refused():
    with pytest.raises(InputTooLargeError):
        read(Reader(TARGETS), json.dumps([lookup() | {"note": "x" * 2_000_000}]))


def test_a_long_array_comes_in_several_batches():
    stream = io.BufferedReader(io.BytesIO(json.dumps(mixed(10) * 500).encode()))
    sizes = [len(flows) for flows in practised(lookup()).read_stream(stream)]
    assert sum(sizes) == 5000
    assert len(sizes) > 1


def test_a_long_name_is_not_repeated_for_each_of_its_members():
    record = zeek_flow(0) | {"x" * 90_000: dict.fromkeys(map(str, range(50_000)), 0)}
    assert "score" in read(Reader(TARGETS), json.dumps(record))[0]


def test_a_broken_record_does_not_spoil_one_with_odd_line_breaks():
    lines = [json.dumps(zeek_flow(number)) for number in range(4)]
    lines[0], lines[1] = lines[0].replace(", ", "\n,"), lines[1][:-30]
    lines[2] = lines[2].replace(": ", ":\n")
    results = read(Reader(TARGETS), "\n".join(lines))
    assert ["score" in result for result in results] == [True, False, True, True]
