"""The shipped portable bundle on flows alone, and the steps of the six-counters recipe."""

import gzip
from dataclasses import replace

import numpy as np
import pytest
from tests.feeds import records
from tests.feeds.records import DOWNLOAD, FLOWS, PROBE, counters_of, portable
from tests.support.exporters import to_csv, to_zeek_log

from flowsieve import Pipeline
from flowsieve.flows.portable import INPUTS
from flowsieve.flows.sources.captures import read_capture
from flowsieve_training.core.graphs import run_graph
from flowsieve_training.core.registry import Choice
from flowsieve_training.core.task import Part, Task
from flowsieve_training.datasets.loading import read_rows
from flowsieve_training.portable.drawing import EvenDraw, LoneProbes, NoLookalikes
from flowsieve_training.portable.exporters import ExporterVariants, Unmirror
from flowsieve_training.portable.protocol_flows import ProtocolFlows
from flowsieve_training.portable.shape import FlowShape

UNCHANGED = dict.fromkeys(ExporterVariants.model_fields.keys() - {"enabled"}, 0)


def task_of(flows, labels, sources=None):
    part = Part(np.float32(counters_of(flows)), np.array(labels), sources=sources)
    return Task("shared", part, part, INPUTS, ("benign", "scan"))


@pytest.mark.parametrize("size", [40, 44, 46, 52, 60])
def test_judged_alone_an_unanswered_syn_is_a_probe_and_a_refused_one_an_attack(size):
    unanswered = replace(PROBE, bytes_out=size)
    refused = replace(unanswered, duration=0.02, packets_back=1, bytes_back=40)

    verdicts = portable().classify([vars(unanswered), vars(refused)], context=False)

    assert (verdicts[0].get("attack_type"), verdicts[1]["verdict"]) == ("probe", "attack")


@pytest.mark.parametrize("context", [False, True])
def test_a_flood_is_told_from_the_acknowledgements_of_a_long_download(context):
    flood = replace(PROBE, duration=10, packets_out=200_000, bytes_out=8_000_000)
    download = replace(flood, packets_back=400_000, bytes_back=600_000_000)

    verdicts = [
        Pipeline(portable(), context=context).classify(vars(flow))[0] for flow in (flood, download)
    ]

    assert [result.get("family") for result in verdicts] == ["dos", None]


@pytest.mark.parametrize(("capture", "attack"), [("attack/synscan", 1), ("benign/http_ipv6", 0)])
def test_the_flows_of_real_captures_alone(shared, capture, attack):
    pytest.importorskip("nfstream")
    (flows,) = read_capture(shared / "pcaps" / f"{capture}.pcap", portable().reader())

    assert portable().judge(flows).is_attack.mean() == pytest.approx(attack, abs=0.02)


def test_labels_of_any_feed_become_families_and_each_zeek_log_is_a_capture(tmp_path):
    labels = [
        ("Benign", "-"),
        ("Background", "-"),
        ("Malicious", "PartOfAHorizontalPortScan"),
        ("Malicious   C&C", "Torii"),
        ("Malicious", "DDoS"),
        ("Malicious", "Attack"),
    ]
    log = [records.zeek(PROBE) | {"label": label, "detailed-label": of} for label, of in labels]
    (tmp_path / "one.log.gz").write_bytes(gzip.compress(to_zeek_log(log)))
    (tmp_path / "cic.csv").write_bytes(to_csv([records.java_cic(PROBE) | {"Label": "FTP-Patator"}]))

    rows = read_rows(Choice(name="connections"), [tmp_path])

    names = [rows.label_names[label] for label in rows.labels]
    assert names == ["brute-force", "benign", "scan", "botnet", "dos", "unknown"]
    assert rows.source_names == (tmp_path.name, "one")


def test_only_attacks_that_look_ordinary_are_dropped():
    kept = NoLookalikes().resample(task_of([DOWNLOAD, *FLOWS], [0, 1, 1, 1]))

    np.testing.assert_array_equal(kept.features, np.float32(counters_of([DOWNLOAD, PROBE])))


def test_an_attack_of_one_packet_is_taught_as_a_scan():
    task = replace(task_of([PROBE, PROBE, DOWNLOAD], [0, 1, 1]), classes=("benign", "dos", "scan"))

    assert LoneProbes().resample(task).labels.tolist() == [0, 2, 1]


def test_synthetic_flows_are_possible_flows_of_the_classes_in_the_data():
    part = ProtocolFlows(rows=2000).resample(task_of(FLOWS, [0, 0, 1]))

    names = [given.name for given in INPUTS]
    verdicts = portable().classify(
        [dict(zip(names, row, strict=True)) for row in part.features.tolist()]
    )
    assert (verdicts.flows.errors, set(part.labels)) == ({}, {0, 1})


def test_a_repeated_flow_does_not_crowd_out_a_rare_one():
    task = task_of([DOWNLOAD] * 900 + FLOWS[1:], [0] * 901 + [1])

    drawn = EvenDraw(rows=20_000, attack_share=0.25).resample(task)

    assert drawn.labels.mean() == pytest.approx(0.25, abs=0.02)
    assert (drawn.features[drawn.labels == 0, 0] == 17).mean() == pytest.approx(1 / 31, abs=0.01)


def test_one_way_variants_have_an_unknown_side_and_never_show_the_victim():
    refused = replace(PROBE, packets_back=1, bytes_back=40)
    task = task_of([DOWNLOAD, refused] * 50, [0, 1] * 50)

    part = ExporterVariants(**UNCHANGED | {"one_way": 1}).resample(task)

    assert np.isnan(part.features[:, [3, 5]]).all()
    assert set(part.features[part.labels == 0, 4]) == {DOWNLOAD.bytes_out, DOWNLOAD.bytes_back}
    assert set(part.features[part.labels == 1, 4]) == {PROBE.bytes_out}


def test_a_capture_that_saw_each_packet_twice_is_halved():
    doubled = replace(PROBE, packets_out=2, bytes_out=88)
    task = task_of([doubled, doubled, PROBE], [1, 1, 1], sources=np.array([0, 1, 1]))

    assert Unmirror(share=1).resample(task).features[:, 2].tolist() == [1, 2, 1]


def test_the_networks_can_tell_an_unknown_side_from_an_unanswered_one():
    shape = FlowShape().fit(task_of([PROBE], [1]))
    flows = np.float32(counters_of([PROBE]) + counters_of([PROBE], one_way=True))

    unanswered, one_way = run_graph(shape.graph, flows)

    assert [shape.columns[at].name for at in np.flatnonzero(unanswered != one_way)] == [
        "is_one_way"
    ]
