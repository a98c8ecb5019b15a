"""Worker processes against a cluster."""

import base64
import json
import random
import signal
from contextlib import ExitStack, closing
from pathlib import Path

from tests.support.exporters import (
    CONTAINERS,
    as_goflow2,
    as_suricata,
    to_json,
    zeek_flow,
    zeek_probe,
)
from tests.support.kafka import PARTITIONS, MockCluster, Topics
from tests.support.observing import metric, wait_until
from tests.support.traffic import (
    LOGIN,
    MIXED,
    OUTSIDER,
    POLL,
    SYN,
    detector,
    families_and_hosts,
    flows,
    incidents_of,
    outline,
)

from flowsieve import Pipeline

VERSION_0_1 = json.loads((Path(__file__).parent / "version_0_1/state.json").read_text())


def scan(numbers):
    return [to_json(zeek_probe(number)) for number in numbers]


def in_python(topics, values):
    """The verdicts on attacks, by the id that each should have, and the incidents."""
    pipeline = Pipeline(detector())
    verdicts = pipeline.classify(map(json.loads, values))
    attacks = {f"{topics.name}/0/{row}/0": verdicts[row] for row in verdicts.attack_rows.tolist()}
    assert attacks
    return attacks, pipeline.incidents()


def assert_as_in_python(topics, values):
    attacks, incidents = in_python(topics, values)
    verdicts = topics.read("verdicts")
    assert {each["id"] for each in verdicts} == attacks.keys()
    assert max(abs(each["score"] - attacks[each["id"]]["score"]) for each in verdicts) < 1e-4
    assert outline(topics.incidents()) == outline(incidents) != []


def stop(worker):
    worker.process.terminate()
    assert worker.process.wait(20) == 0


def test_mixed_feeds_give_verdicts_dead_letters_and_alerts(topics, tmp_path):
    records = [each(number) for number in range(150) for each in (zeek_probe, zeek_flow)]
    feeds = (dict, as_suricata, as_goflow2)
    values = [to_json(feeds[place % 3](record)) for place, record in enumerate(records)]
    for number, pack in enumerate(CONTAINERS.values(), 900):
        values.append(pack([zeek_flow(number), zeek_probe(number)]))
    values.append(to_json(zeek_probe(999) | {"uid": "C" * 900_000}))
    values += [to_json(zeek_probe(number, "203.0.113.10")) for number in range(100)]
    faulty = [b"\x00\x01", to_json(zeek_flow(1) | {"orig_pkts": "many"}), b'{"hello":1}']
    topics.send(values + faulty)
    options = ("--allow=203.0.113.10", f"--alerts=file:{tmp_path / 'alerts'}")
    with topics.worker(*options, env={"FLOWSIEVE_TOKEN": "s3cret"}) as worker:
        wait_until(lambda: topics.committed() == len(values + faulty))
        assert worker.client.get("/metrics", headers={"Authorization": ""}).status_code == 401
        assert worker.client.get("/readyz").status_code == 200
        attacks = metric(worker, "flows_total", verdict="attack")
        scored = attacks + metric(worker, "flows_total", verdict="benign")
        assert scored == len(values) + len(CONTAINERS)
        assert metric(worker, "stream_produced_messages_total", kind="dead_letter") == 3
        assert metric(worker, "stream_partitions") == PARTITIONS
        assert metric(worker, "allowed_flows_total", family="scan") > 50
        worker.process.send_signal(signal.SIGHUP)
        wait_until(lambda: metric(worker, "reloads_total", outcome="loaded"))
        stop(worker)
        assert all(json.loads(line) for line in worker.log_path.read_text().splitlines())

    verdicts = {each["id"]: each for each in topics.read("verdicts")}
    assert len(verdicts) == attacks > 200
    verdict = verdicts[f"{topics.name}/0/240/0"]
    assert (verdict["sensor"], verdict["flow_id"]) == ("sensor-a", records[240]["uid"])
    assert (verdict["source"], verdict["destination_port"]) == ("203.0.113.9", 121)

    letters = sorted(topics.read("dead-letters"), key=lambda letter: letter["id"])
    assert [letter["excerpt"].encode() for letter in letters] == faulty
    assert letters[1]["error"] == "orig_pkts: expected a number, got 'many'"
    incidents = topics.read("incidents")
    scans = {(each["source"], each["site"]) for each in incidents if each["family"] == "scan"}
    assert scans == {("203.0.113.9", "sensor-a")}
    assert list(map(json.loads, (tmp_path / "alerts").read_text().splitlines())) == incidents


def test_a_keyless_backlog_gives_the_incidents_of_the_unsplit_feed(cluster):
    slow = [
        *flows(144, SYN, 600, source="10.0.0.70", port=lambda n: n + 1),
        *flows(280, POLL, 300, source="10.0.0.71", destination="198.51.100.8", port=8443),
        *flows(200, LOGIN, 20, source=OUTSIDER, port=22, at=40_000),
    ]
    records = sorted(MIXED + slow, key=lambda record: record["start"])
    expected = families_and_hosts(incidents_of(records))
    assert len({family for family, *_ in expected}) >= 3

    topics, chance = Topics(cluster, 8), random.Random(1)
    parts = [[] for _ in range(8)]
    for record in records:
        chance.choice(parts).append(to_json(record))
    for partition, values in enumerate(parts):
        topics.send(values, partition, key=None)
    with topics.worker() as first, topics.worker() as second:
        wait_until(lambda: topics.committed() == len(records))
        for worker in (first, second):
            stop(worker)
    assert families_and_hosts(topics.incidents()) == expected


def test_a_kill_loses_no_verdict_and_counts_nothing_twice(topics, tmp_path):
    values, folder = scan(range(1200)), f"--state-dir={tmp_path}"
    topics.send(values[:400])
    with topics.worker(folder) as first:
        wait_until(lambda: topics.committed() == 400)
        stop(first)
    with topics.worker(folder, "--checkpoint-seconds=100") as second:
        # These are judged, and the worker dies before its next checkpoint.
        topics.send(values[400:800])
        wait_until(lambda: metric(second, "flows_total") == 400)
        assert metric(second, "stream_replayed_messages_total") == 0
        second.process.kill()
    topics.send(values[800:])
    with topics.worker() as elsewhere:
        wait_until(lambda: topics.committed() == 1200)
        assert metric(elsewhere, "stream_replayed_messages_total") == 400
        assert metric(elsewhere, "flows_total") == 800
        stop(elsewhere)
    assert_as_in_python(topics, values)


def test_workers_share_sites_and_hand_their_incidents_over(topics):
    sent = []

    def send_more():
        more = scan(range(len(sent), len(sent) + 5))
        for partition in range(PARTITIONS):
            topics.send(more, partition, f"sensor-{partition}")
        sent.extend(more)
        return True

    with ExitStack() as workers:
        first = workers.enter_context(topics.worker())
        wait_until(lambda: send_more() and topics.committed() > 200)
        second = workers.enter_context(topics.worker())
        wait_until(lambda: send_more() and metric(second, "flows_total"))
        for name in ("stream_partitions", "stream_site_partitions"):
            wait_until(lambda name=name: metric(first, name) == metric(second, name) == 2)
        stop(first)
        send_more()
        wait_until(lambda: topics.committed() == PARTITIONS * len(sent))
        stop(second)

    incidents = topics.incidents()
    assert sorted(each["site"] for each in incidents) == [f"sensor-{n}" for n in range(PARTITIONS)]
    assert outline(incidents) == outline(in_python(topics, sent)[1]) * PARTITIONS


def test_a_checkpoint_writes_only_what_changed(topics):
    topics.send(scan(range(100)))
    with topics.worker():
        wait_until(lambda: topics.committed() == 100)
        before = {(each.partition(), each.offset()) for each in topics.messages("state")}
        topics.send(to_json(zeek_flow(number)) for number in range(100, 120))
        wait_until(lambda: topics.committed() == 120)
        new = [m for m in topics.messages("state") if (m.partition(), m.offset()) not in before]
    kinds = {each.key().split(b"/")[2] for each in new if each.value()}
    assert {b"progress"} <= kinds <= {b"progress", b"context"}


def left_by_version_0_1(topics, metadata=VERSION_0_1["metadata"]):
    topics.send(scan(range(200)))
    for key, value in VERSION_0_1["state"]:
        topics.producer.produce(f"{topics.name}-state", value and base64.b64decode(value), key, 0)
    assert topics.producer.flush(30) == 0
    topics.commit(0, 200, metadata)


def test_the_incidents_of_version_0_1_carry_on(topics):
    left_by_version_0_1(topics)
    topics.send(scan(range(200, 400)))
    with topics.worker() as worker:
        wait_until(lambda: topics.committed() == 400)
        assert metric(worker, "flows_total") == 200
        stop(worker)
    old, notices = VERSION_0_1["announced"][-1], topics.read("incidents")
    # It has been quiet since the fixture was made, so it may close before the new flows reopen it.
    events = {(each["id"], each["event"]) for each in notices} - {(old["id"], "closed")}
    assert (events, notices[-1]["event"]) == ({(old["id"], "updated")}, "updated")
    assert 350 < notices[-1]["flows"] <= 400
    state = {each.key().decode(): each.value() for each in topics.messages("state")}
    assert not any(state[key] for key, _ in VERSION_0_1["state"])


def test_a_snapshot_that_no_offset_names_is_reported(topics):
    left_by_version_0_1(topics, metadata="")
    with topics.worker() as worker:
        wait_until(lambda: metric(worker, "stream_lost_snapshots_total"))
        assert "the offset has no metadata" in worker.log_path.read_text()


def test_incidents_outlive_a_reset_of_the_offsets(topics):
    values = scan(range(300))
    topics.send(values[:200])
    with topics.worker() as worker:
        wait_until(lambda: topics.committed() == 200)
        stop(worker)
    topics.commit(0, 100, joining=True)
    topics.send(values[200:])
    with topics.worker() as worker:
        wait_until(lambda: topics.committed() == 300)
        assert metric(worker, "flows_total") == 200
        stop(worker)
    assert outline(topics.incidents()) == outline(in_python(topics, values)[1])


def test_nothing_is_committed_when_an_output_cannot_be_written(topics):
    topics.send([*scan(range(50)), b"\x00" * 5000])
    with topics.worker("--kafka=message.max.bytes=1000") as worker:
        assert worker.process.wait(30) == 1
        assert "Message size too large" in worker.log_path.read_text()
    assert topics.committed() == 0


def test_a_worker_is_unready_while_a_commit_stalls_or_the_brokers_are_away():
    with closing(MockCluster()) as cluster:
        topics = Topics(cluster)
        with topics.worker("--kafka=session.timeout.ms=30000") as worker:

            def readiness():
                return worker.client.get("/readyz")

            topics.send(scan(range(10)))
            wait_until(lambda: topics.committed() == 10)
            cluster.delay_next(cluster.OFFSET_COMMIT, 8)
            topics.send(scan(range(10, 20)))
            wait_until(lambda: "do not answer a commit" in readiness().text)
            wait_until(lambda: readiness().status_code == 200 and topics.committed() == 20)

            cluster.close()
            wait_until(lambda: readiness().status_code == 503)
            assert worker.client.get("/healthz").status_code == 200
            assert metric(worker, "ready") == 0
            stop(worker)
