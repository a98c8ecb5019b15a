"""Whatever the bytes, a reader gives each record a verdict or raises an error meant for users."""

import math

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.support.exporters import CONTAINERS, TEXT_CONTAINERS, to_arrow, to_parquet, zeek_flow

from flowsieve import Detector, Pipeline
from flowsieve.errors import FlowsieveError
from flowsieve.flows.feeds import FEEDS

DETECTOR = Detector.load(device="cpu")
PIPELINE = Pipeline(DETECTOR)
RECORDS = [zeek_flow(number) for number in range(6)]
COUNTS = ["orig_pkts", "resp_pkts", "orig_ip_bytes", "resp_ip_bytes", "duration"]

numbers = st.floats() | st.integers(-(10**40), 10**40) | st.sampled_from([0, -1, 1e30, 2**64])
# Enough control characters make a short body binary data, which is refused whole.
letters = st.characters(exclude_categories=["Cc", "Cs"], include_characters="\t\n\r")
texts = st.text(letters, max_size=12)
cells = numbers | texts | st.sampled_from([None, True, "", "-", "1e999", "tcp", []])
impossible = (
    st.floats(max_value=-1)
    | st.floats(min_value=1e31)
    | st.sampled_from([10**400, "many", "1e999", "0x10", "12 packets"])
)


def classify(body):
    batches = list(map(PIPELINE.process, DETECTOR.reader().read_bytes(body, 1 << 24)))
    results = [result for verdicts in batches for result in verdicts]
    for result in results:
        if result["verdict"] in ("benign", "attack"):
            assert 0 <= result["score"] <= 1
        else:
            assert result["verdict"] == "skipped" or result["error"]
    PIPELINE.commit()
    return results


@pytest.mark.parametrize("container", CONTAINERS)
@given(st.data())
def test_damaged_bytes_give_verdicts_or_a_stated_error(container, data):
    body = bytearray(CONTAINERS[container](RECORDS))
    edit = st.tuples(st.integers(0, len(body)), st.integers(0, 4), st.binary(max_size=4))
    for start, length, replacement in data.draw(st.lists(edit, min_size=1, max_size=3)):
        body[start : start + length] = replacement
    try:
        classify(bytes(body))
    except FlowsieveError as error:
        assert str(error)  # noqa: PT017  (either outcome is sound)


@pytest.mark.parametrize("container", TEXT_CONTAINERS)
@settings(max_examples=25)
@given(st.integers(0, len(RECORDS) - 1), st.sampled_from(COUNTS), impossible)
def test_an_impossible_value_is_unscored_and_harms_no_neighbour(container, row, field, value):
    pack, records = CONTAINERS[container], list(RECORDS)
    records[row] = records[row] | {field: value}
    results, expected = classify(pack(records)), classify(pack(RECORDS))
    assert results[row]["verdict"] == "unscored"
    assert field in results.pop(row)["error"]
    assert results == expected[:row] + expected[row + 1 :]


@pytest.mark.parametrize("pack", [to_arrow, to_parquet])
@pytest.mark.parametrize("value", [-1.0, 1e31, math.inf, -math.inf, math.nan, None])
def test_an_impossible_value_in_a_column_is_unscored(pack, value):
    table = pa.Table.from_pylist([RECORDS[0] | {"orig_pkts": value}, RECORDS[1]])
    first, second = classify(pack(table))
    assert (first["verdict"], "score" in second) == ("unscored", True)


@pytest.mark.parametrize("feed", FEEDS, ids=lambda feed: feed.name)
@settings(max_examples=20)
@given(st.data())
def test_every_feed_answers_each_record_whatever_its_cells(feed, data):
    usual = {
        field.spellings[0]: "6" if field.text else 1 if "packets" in name else 60
        for name, field in feed.fields.items()
        if field.spellings
    }
    changes = st.dictionaries(st.sampled_from(list(usual)), cells, max_size=4)
    records = [usual | change for change in data.draw(st.lists(changes, min_size=1, max_size=4))]
    records = [usual, usual, *records]
    for container in ("ndjson", "csv"):
        assert len(classify(CONTAINERS[container](records))) == len(records)
