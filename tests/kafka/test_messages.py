"""Reading messages in bulk gives each record what it would get alone."""

from itertools import product

from hypothesis import given
from hypothesis import strategies as st
from tests.support.exporters import (
    CONTAINERS,
    as_goflow2,
    as_suricata,
    to_json,
    zeek_flow,
    zeek_probe,
)

from flowsieve import Detector
from flowsieve.kafka.messages import InputMessage, Rejected, read_messages

DETECTOR = Detector.load(device="cpu")
FLOW, PROBE = zeek_flow(1), zeek_probe(2)
VALUES = [
    *map(to_json, [FLOW, PROBE, as_suricata(PROBE), as_goflow2(FLOW)]),
    to_json(FLOW) + b"\r\n",
    to_json(FLOW | {"orig_pkts": "many"}),
    to_json({"timestamp": "2026-01-01T00:00:00.0+0000", "event_type": "dns"}),
    # These begin as Zeek's records do, and so land in a batch with them.
    to_json({"ts": FLOW["ts"]} | as_goflow2(PROBE)),
    to_json({"ts": FLOW["ts"]}),
    to_json({"ts": FLOW["ts"], "uid": "C1", "query": "example.org"}),
    to_json({"ts": FLOW["ts"], "flows": [PROBE, FLOW]}),
    to_json(FLOW) + to_json(PROBE),
    to_json(FLOW)[:40] + b"}",
    to_json(FLOW)[:40],
    *(CONTAINERS[name]([PROBE, FLOW]) for name in ("json", "csv", "gzip", "arrow stream")),
    b"\x0a\x02\x08\x00",
    b"",
]


def outcomes(values, first_offset=0):
    messages = [
        InputMessage(0, offset, None, value) for offset, value in enumerate(values, first_offset)
    ]
    found = []
    for batch in read_messages(messages, DETECTOR.reader()):
        if isinstance(batch, Rejected):
            found.append(((batch.message.offset, batch.start), "unscored", None))
            continue
        for row, result in enumerate(DETECTOR.judge(batch.flows)):
            message, place = batch.origin(row)
            found.append(((message.offset, place), result["verdict"], result.get("id")))
    # An id is echoed only beside a score.
    return sorted((key, verdict, verdict != "unscored" and own) for key, verdict, own in found)


def outcomes_alone(values):
    return sorted(each for offset, value in enumerate(values) for each in outcomes([value], offset))


def test_no_message_changes_the_outcome_of_another():
    for pair in product(VALUES, repeat=2):
        assert outcomes(pair) == outcomes_alone(pair), pair


@given(st.lists(st.sampled_from(VALUES), min_size=3, max_size=12))
def test_neighbours_change_no_outcome(values):
    assert outcomes(values) == outcomes_alone(values)


def test_one_spoiling_message_leaves_the_rest_in_bulk():
    values = [to_json(FLOW)] * 500 + [to_json(FLOW) + to_json(PROBE)] + [to_json(FLOW)] * 500
    messages = [InputMessage(0, 0, None, value) for value in values]
    batches = list(read_messages(messages, DETECTOR.reader()))
    assert sum(len(batch.flows) for batch in batches) == 1002
    assert len(batches) < 15


def test_mixed_kinds_of_message_are_reordered_by_under_a_minute():
    kinds = [to_json(FLOW), to_json(as_goflow2(FLOW)), CONTAINERS["csv"]([FLOW])]
    messages = [InputMessage(0, n, None, kinds[n % 3], 10.0 * n) for n in range(90)]
    read = [each for batch in read_messages(messages, DETECTOR.reader()) for each in batch.messages]
    assert len(read) == 90
    assert max(abs(got.time - sent.time) for got, sent in zip(read, messages, strict=True)) < 60
