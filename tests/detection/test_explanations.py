import json

import numpy as np
import pyarrow as pa
import pytest
from tests.support.exporters import as_goflow2, as_suricata, zeek_flow
from tests.support.linear_bundles import linear_bundle

from flowsieve import Detector
from flowsieve.context.inputs import NAMES as NAMES_IN_CONTEXT
from flowsieve.detection.explanations import MOST_REASONS
from flowsieve.detection.phrases import PHRASES
from flowsieve.flows import portable
from flowsieve.schema import Input

NAMES = [f"f{number}" for number in range(12)]
ORDINARY = dict.fromkeys(NAMES, 50)


def table_detector(folder, weights, bias, names=NAMES):
    """Every field runs evenly from 0 to 100 in benign traffic."""
    benign = np.tile(np.arange(101)[:, None], len(names))
    return linear_bundle(folder / "b", tuple(Input(name=n) for n in names), weights, bias, benign)


def explanation(detector, record):
    return detector.classify([record], explain=True)[0]["explanation"]


def count_rows(bundle):
    """Count the rows that stage 1 is run on from now."""
    sizes, stage = [], bundle.stage_1
    bundle.stage_1 = lambda rows: sizes.append(len(rows)) or stage(rows)
    return sizes


def test_names_what_raises_the_score_and_not_what_is_only_unusual(tmp_path):
    detector = table_detector(tmp_path, {"f3": 0.02, "f7": 0.01, "f9": -0.01}, -3)
    reasons = explanation(detector, ORDINARY | {"f1": 1e9, "f3": 400, "f7": 300, "f9": 120})
    assert reasons == [
        {"field": "f3", "value": 400, "typical": 50, "usual": [10, 90]},
        {"field": "f7", "value": 300, "typical": 50, "usual": [10, 90]},
    ]


def test_finds_the_fields_of_an_attack_that_stays_certain_without_any_one(tmp_path):
    detector = table_detector(tmp_path, dict.fromkeys(["f8", "f10", "f11"], 0.1), -20)
    record = dict.fromkeys(NAMES, 1000)
    assert {each["field"] for each in explanation(detector, record)} == {"f8", "f10", "f11"}


def test_uses_the_spelling_and_the_exact_value_of_the_record(tmp_path):
    detector = table_detector(tmp_path, {"total_bytes": 0.01}, -3, ["total_bytes"])
    (reason,) = detector.classify({" Total Bytes": 123_456_789}).explain([0])[0]
    assert str(reason) == "Total Bytes is 123456789 (usually 10 to 90)"


def test_text_and_blank_fields(tmp_path):
    inputs = (
        Input(name="service", vocabulary=("http", "dns", "irc")),
        Input(name="rate", may_be_blank=True),
        Input(name="size"),
    )
    benign = [(0, 10, 1)] * 70 + [(1, 10, 1)] * 28 + [(2, 10, 1)] * 2
    detector = linear_bundle(tmp_path / "b", inputs, {"service": 3, "rate": -0.3}, 0, benign)
    reasons = explanation(detector, {"service": "IRC", "rate": float("inf"), "size": 1})
    assert json.loads(json.dumps(reasons, allow_nan=False)) == [
        {"field": "service", "value": "IRC", "typical": "http", "usual": ["http", "dns"]},
        {"field": "rate", "value": None, "typical": 10, "usual": [10, 10]},
    ]


def test_a_common_text_is_no_reason_and_a_less_rare_number_is_set_against_the_quartiles(tmp_path):
    inputs = (Input(name="service", vocabulary=("http", "dns")), Input(name="size"))
    benign = [(size % 3 == 0, size) for size in range(101)]
    detector = linear_bundle(tmp_path / "b", inputs, {"service": 5, "size": 0.1}, -12, benign)
    (reason,) = detector.classify({"service": "dns", "size": 80}).explain([0])[0]
    assert str(reason) == "size is 80 (usually 25 to 75)"
    assert detector.classify({"service": "dns", "size": 55}).explain([0]) == [[]]


def test_a_zero_that_many_benign_flows_share_is_set_against_the_rest(tmp_path):
    benign = np.maximum(np.arange(101) - 30, 0)[:, None]
    detector = linear_bundle(tmp_path / "b", (Input(name="reply"),), {"reply": -1}, 3, benign)
    (reason,) = detector.classify({"reply": 0}).explain([0])[0]
    assert str(reason) == "reply is 0 (usually 10 to 60)"


@pytest.mark.parametrize(
    "file",
    [
        "zeek/ctu-008.conn.log.labeled.gz",
        "zeek/iot23-34-1.conn.log.labeled.gz",
        "cic-ddos2019/flows.csv.gz",
    ],
)
def test_real_attacks_have_reasons_and_none_cites_a_usual_value(shared, file):
    verdicts = next(Detector.load(device="cpu").classify_file(shared / "data" / file))
    explanations = verdicts.explain(verdicts.attack_rows[:1000])
    assert sum(map(bool, explanations)) > 0.95 * len(explanations)
    for reason in (reason for reasons in explanations for reason in reasons):
        if isinstance(reason.typical, str) or reason.value is None:
            assert reason.value not in reason.usual
        else:
            assert not reason.usual[0] <= reason.value <= reason.usual[1]


def as_nfstream(flow):
    return {
        "protocol": 6,
        "bidirectional_duration_ms": flow["duration"] * 1000,
        "src2dst_packets": flow["orig_pkts"],
        "dst2src_packets": flow["resp_pkts"],
        "src2dst_bytes": flow["orig_ip_bytes"] + 14 * flow["orig_pkts"],
        "dst2src_bytes": flow["resp_ip_bytes"] + 14 * flow["resp_pkts"],
    }


@pytest.mark.parametrize(
    ("exporter", "expected"),
    [
        (dict, {"duration": (90, 2), "orig_ip_bytes": (9000, 500), "proto": ("tcp", "udp")}),
        (
            as_nfstream,
            {
                "bidirectional_duration_ms": (90_000, 2000),
                "src2dst_bytes": (9196, 570),
                "protocol": (6, "udp"),
            },
        ),
        (
            as_suricata,
            {
                "flow.end - flow.start": (90, 2),
                "flow.bytes_toserver": (9196, 570),
                "proto": ("TCP", "udp"),
            },
        ),
        (
            as_goflow2,
            {
                "time_flow_end_ns - time_flow_start_ns": (90, 2),
                "bytes": (9000, 500),
                "proto": ("TCP", "udp"),
            },
        ),
    ],
)
def test_portable_inputs_come_back_in_each_exporters_names_and_units(tmp_path, exporter, expected):
    # A one-way record's missing reply would lower the score most of all, were it a field.
    weights = {"duration": 0.05, "bytes_out": 0.0005, "protocol": -0.2, "packets_back": -0.5}
    benign = [(17, 2, 5, 9, 500, 4000)]
    detector = linear_bundle(tmp_path / "b", portable.INPUTS, weights, 4, benign, view="portable")
    reasons = explanation(
        detector, exporter(zeek_flow(0) | {"duration": 90, "orig_ip_bytes": 9000})
    )
    assert {each["field"]: (each["value"], each["typical"]) for each in reasons} == expected


def test_a_flow_is_explained_alike_in_any_batch_and_only_if_it_is_an_attack(tmp_path):
    detector = table_detector(tmp_path, {name: 0.002 * at for at, name in enumerate(NAMES)}, -14)
    values = np.random.default_rng(0).integers(200, size=(300, len(NAMES))).tolist()
    records = [dict(zip(NAMES, row, strict=True)) for row in values]
    records[1:1] = [ORDINARY | {"f0": "abc"}, records[0]]
    together = list(detector.classify(records, explain=True))
    assert 64 < sum("explanation" in each for each in together) < 250
    assert all(("explanation" in each) == (each["verdict"] == "attack") for each in together)
    for record, result in list(zip(records, together, strict=True))[::7]:
        alone = detector.classify([record], explain=True)[0]
        assert alone.get("explanation") == result.get("explanation")


def test_cost_is_nothing_when_off_and_bounded_however_wide_the_table_or_long_the_flood(tmp_path):
    names = [f"f{number}" for number in range(400)]
    detector = table_detector(tmp_path, dict.fromkeys(names, 0.001), -25, names)
    flood = pa.table(dict.fromkeys(names, [500] * 1000))
    sizes = count_rows(detector.bundles["b"])
    assert "explanation" not in detector.classify(flood)[0]
    assert not sizes
    assert len(detector.classify(flood, explain=True)[999]["explanation"]) == MOST_REASONS
    assert sum(sizes) <= 160


def test_the_named_fields_lower_the_shipped_score_far_more_than_random_ones(shared):
    detector = Detector.load("cic", "cpu")
    bundle = detector.bundles["cic"]
    verdicts = next(detector.classify_file(shared / "data/cse-cic-ids2018/flows.csv.gz"))
    random = np.random.default_rng(0)
    rows = random.choice(verdicts.attack_rows, 200)
    plan = verdicts.flows.plan
    columns = {plan.spelling(field): column for column, field in enumerate(plan.scored)}
    medians = np.array([np.median(bundle.manifest.profile.benign[name]) for name in plan.scored])
    named, other = verdicts.flows.features[rows], verdicts.flows.features[rows]
    for row, reasons in enumerate(verdicts.explain(rows)):
        named[row, [columns[each.field] for each in reasons]] = [each.typical for each in reasons]
        drawn = random.permutation(len(medians))[: len(reasons)]
        other[row, drawn] = medians[drawn]
    before = verdicts.score[rows].mean()
    assert before - bundle.stage_1(named).mean() > 3 * (before - bundle.stage_1(other).mean()) > 0


def behaviour_reasons(folder, weights, records, **benign):
    inputs = tuple(Input(name=name) for name in NAMES_IN_CONTEXT)
    usual = [[benign.get(name, 0) for name in NAMES_IN_CONTEXT]]
    detector = linear_bundle(folder / "b", inputs, weights, -3, usual, view="portable")
    return detector.classify(records).explain([len(records) - 1])[0]


def test_a_behaviour_model_is_explained_in_words_or_by_the_records_own_fields(tmp_path):
    records = [zeek_flow(0) | {"orig_ip_bytes": 9000, "id.resp_p": port} for port in range(3, 23)]
    weights = {"bytes_out": 0.001, "port_is_login": 4, "new_ports_a_day": 0.1}
    reasons = behaviour_reasons(tmp_path, weights, records, bytes_out=100, new_ports_a_day=2)
    assert list(map(str, reasons)) == [
        "orig_ip_bytes is 9000 (usually 100)",
        "it goes to a port for logins, such as SSH, RDP or a database",
        "ports tried on this host in a day: 20 (usually up to 2)",
    ]
    assert (reasons[2].field, reasons[2].value) == ("new_ports_a_day", 20)


def test_what_would_tell_a_person_nothing_is_not_cited(tmp_path):
    """An input about the sensor, a count that is low, and a jitter that is not known yet."""
    weights = {"has_context": 2, "failed_hosts_a_day": -1, "interval_jitter": -9, "is_udp": 2}
    record = zeek_flow(0) | {"proto": "udp"}
    reasons = behaviour_reasons(
        tmp_path, weights, [record], failed_hosts_a_day=9, interval_jitter=0.5
    )
    assert list(map(str, reasons)) == ["it is UDP"]


def test_every_phrase_is_of_an_input():
    assert set(PHRASES) <= set(NAMES_IN_CONTEXT)
