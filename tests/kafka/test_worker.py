"""Worker processes against a cluster."""

import json
import signal
from collections import Counter
from contextlib import ExitStack

from tests.support.exporters import (
    CONTAINERS,
    as_goflow2,
    as_suricata,
    to_json,
    zeek_flow,
    zeek_probe,
)
from tests.support.kafka import PARTITIONS, Pipeline, built_in_cluster
from tests.support.observing import metric, wait_until

from flowsieve import Detector

DETECTOR = Detector.load(device="cpu")


def scan(numbers, partition=0):
    return [to_json(zeek_probe(number, f"203.0.113.{partition + 1}")) for number in numbers]


def scan_attacks(pipeline, values, partition=0):
    """The ids that the attacks among one-record messages should have."""
    rows = DETECTOR.classify(map(json.loads, values)).attack_rows
    return {f"{pipeline.name}/{partition}/{offset}/0" for offset in rows}


def attacks_among(pipeline, values):
    """The verdict that each attack gets outside Kafka, by the id that it should have."""
    return {
        f"{pipeline.name}/0/{offset}/{place}": result
        for offset, value in enumerate(values)
        for flows in DETECTOR.reader().read_bytes(value)
        for place, result in enumerate(DETECTOR.judge(flows))
        if result["verdict"] == "attack"
    }


def stop(worker):
    worker.process.terminate()
    assert worker.process.wait(20) == 0


def test_mixed_feeds_give_verdicts_dead_letters_and_an_incident(pipeline):
    records = [each(number) for number in range(150) for each in (zeek_probe, zeek_flow)]
    feeds = (dict, as_suricata, as_goflow2)
    values = [to_json(feeds[place % 3](record)) for place, record in enumerate(records)]
    values += [pack([zeek_flow(900), zeek_probe(900)]) for pack in CONTAINERS.values()]
    values.append(to_json(zeek_probe(901) | {"uid": "C" * 900_000}))
    faulty = [b"\x00\x01", to_json(zeek_flow(1) | {"orig_pkts": "many"}), b'{"hello":1}']
    pipeline.send(values + faulty)
    with pipeline.worker(env={"FLOWSIEVE_TOKEN": "s3cret"}) as worker:
        wait_until(lambda: pipeline.committed() == len(values + faulty))
        assert worker.client.get("/metrics", headers={"Authorization": ""}).status_code == 401
        assert worker.client.get("/readyz").status_code == 200
        scored = sum(metric(worker, "flows_total", verdict=name) for name in ("benign", "attack"))
        assert scored == len(values) + len(CONTAINERS)
        assert metric(worker, "stream_produced_messages_total", kind="dead_letter") == 3
        assert metric(worker, "stream_partitions") == PARTITIONS
        worker.process.send_signal(signal.SIGHUP)
        wait_until(lambda: metric(worker, "reloads_total", outcome="loaded"))
        stop(worker)
        assert all(json.loads(line) for line in worker.log_path.read_text().splitlines())

    expected, verdicts = attacks_among(pipeline, values), pipeline.read("verdicts")
    assert len(verdicts) == len(expected) > 100
    for verdict in verdicts:
        assert verdict["attack_type"] == expected[verdict["id"]]["attack_type"]
        assert abs(verdict["score"] - expected[verdict["id"]]["score"]) < 1e-4
    first = next(each for each in verdicts if each["id"].endswith("/0/0/0"))
    assert first["sensor"] == "sensor-a"
    assert (first["source"], first["destination_port"]) == ("203.0.113.9", 1)
    assert first["flow_id"] == records[0]["uid"]

    letters = sorted(pipeline.read("dead-letters"), key=lambda letter: letter["id"])
    assert [letter["excerpt"].encode() for letter in letters] == faulty
    assert letters[1]["error"] == "orig_pkts: expected a number, got 'many'"
    incidents = pipeline.read("incidents")
    assert ("scan", "203.0.113.9") in {(each["family"], each["source"]) for each in incidents}


def test_a_kill_loses_no_verdict_and_no_evidence(pipeline):
    values = scan(range(1200))
    with pipeline.worker("--checkpoint-seconds=3") as first:
        pipeline.send(values[:400])
        wait_until(lambda: pipeline.committed() == 400)
        # These are read, and the worker dies before its next checkpoint.
        pipeline.send(values[400:800])
        wait_until(lambda: metric(first, "stream_consumed_messages_total") == 800)
        first.process.kill()
    committed = pipeline.committed()
    pipeline.send(values[800:])
    with pipeline.worker() as second:
        wait_until(lambda: pipeline.committed() == 1200)
        assert metric(second, "stream_consumed_messages_total") == 1200 - committed
        stop(second)

    expected = scan_attacks(pipeline, values)
    assert {each["id"] for each in pipeline.read("verdicts")} == expected != set()
    incidents = pipeline.read("incidents")
    assert len({each["id"] for each in incidents}) == 1
    assert incidents[-1]["flows"] == 1200


def test_workers_share_partitions_and_hand_incidents_over(pipeline):
    sent = [[] for _ in range(PARTITIONS)]

    def send_more():
        for partition, values in enumerate(sent):
            more = scan(range(len(values), len(values) + 5), partition)
            pipeline.send(more, partition, f"sensor-{partition}")
            values += more
        return True

    with ExitStack() as workers:
        first = workers.enter_context(pipeline.worker())
        wait_until(lambda: send_more() and pipeline.committed())
        second = workers.enter_context(pipeline.worker())
        wait_until(lambda: send_more() and metric(second, "stream_consumed_messages_total"))
        assert metric(first, "stream_partitions") == metric(second, "stream_partitions") == 2
        stop(first)
        send_more()
        wait_until(lambda: pipeline.committed() == sum(map(len, sent)))
        stop(second)

    expected = {key for n, values in enumerate(sent) for key in scan_attacks(pipeline, values, n)}
    assert {each["id"] for each in pipeline.read("verdicts")} == expected
    latest = {each["id"]: each for each in pipeline.read("incidents")}
    assert sorted((each["source"], each["flows"]) for each in latest.values()) == [
        (f"203.0.113.{partition + 1}", len(values)) for partition, values in enumerate(sent)
    ]
    # Each superseded snapshot has a tombstone, but for those of a commit that a rebalance refused.
    state = Counter(message.value() is None for message in pipeline.messages("state"))
    assert PARTITIONS <= state[False] - state[True] < state[True]


def test_nothing_is_committed_when_an_output_cannot_be_written(pipeline):
    pipeline.send([*scan(range(50)), b"\x00" * 5000])
    with pipeline.worker("--kafka=message.max.bytes=1000") as worker:
        assert worker.process.wait(30) == 1
        assert "Message size too large" in worker.log_path.read_text()
    assert pipeline.committed() == 0


def test_a_worker_without_its_brokers_is_unready_but_alive():
    with ExitStack() as cluster:
        pipeline = Pipeline(cluster.enter_context(built_in_cluster()))
        with pipeline.worker() as worker:
            cluster.close()
            wait_until(lambda: worker.client.get("/readyz").status_code == 503)
            assert worker.client.get("/healthz").status_code == 200
            assert metric(worker, "ready") == 0
            stop(worker)
