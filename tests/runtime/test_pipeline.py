"""The pipeline as a Python program uses it."""

import json
import subprocess
import sys
from functools import partial
from ipaddress import ip_network

import numpy as np
import pytest
from tests.support.observing import wait_until
from tests.support.traffic import (
    CLIENT,
    MIXED,
    POLL,
    SERVER,
    SYN,
    detector,
    families_and_hosts,
    flows,
    host,
    incidents_of,
    outline,
    port_scan,
)

from flowsieve import Pipeline
from flowsieve.context.context import Context
from flowsieve.errors import FlowsieveError
from flowsieve.incidents.store import search

IN_ORDER = sorted(MIXED, key=lambda record: record["start"])
SCAN = [("scan", CLIENT, SERVER)]

PROGRAM = """
import sys, threading
from flowsieve import Pipeline

pipeline = Pipeline()
pipeline.add_file(sys.argv[1])
print([each["family"] for each in pipeline.incidents()], pipeline.leads())
print(threading.active_count(), "prometheus_client" in sys.modules)
"""


def test_a_few_lines_give_incidents_with_no_thread_file_or_metric(tmp_path, monkeypatch):
    path = tmp_path / "flows.json"
    path.write_text("\n".join(map(json.dumps, port_scan())))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    run = subprocess.run([sys.executable, "-c", PROGRAM, path], capture_output=True, cwd=tmp_path)
    assert (run.stdout, run.stderr) == (b"['scan'] []\n1 False\n", b"")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("step", [1, 37])
def test_the_batch_size_changes_no_verdict_and_no_incident(step):
    whole, parts = Pipeline(detector()), Pipeline(detector())
    starts = range(0, len(IN_ORDER), step)
    scores = [parts.classify(IN_ORDER[start : start + step]).score for start in starts]
    assert np.allclose(np.concatenate(scores), whole.classify(IN_ORDER).score, atol=1e-4)
    assert outline(parts.incidents()) == outline(whole.incidents()) != []


def test_an_incident_is_found_by_any_home_host_in_it():
    pipeline = Pipeline(detector())
    pipeline.classify(flows(200, SYN, 0.5, destination=lambda n: host(n, "10.1.4.1"), port=445))
    (sweep,) = pipeline.incidents()

    def found(address):
        wanted = search.Filter(host=[ip_network(address)])
        return search.incidents(pipeline.store.database, wanted, "newest", 10).total

    assert "10.1.4.200" not in sweep["evidence"]["top_destinations"]
    assert (found("10.1.4.200"), found("10.1.4.201")) == (1, 0)


def test_sites_stay_apart_and_context_off_leaves_no_trace():
    pipeline = Pipeline(detector())
    pipeline.classify(port_scan(), context=False)
    assert pipeline.incidents() == []
    for site in ("", "oslo", "oslo"):
        pipeline.classify(port_scan(), site=site)
    incidents = pipeline.incidents()
    assert {each["site"] for each in incidents} == {None, "oslo"}
    assert outline(incidents) == outline(incidents_of(port_scan())) * 2
    with pytest.raises(FlowsieveError, match="site: expected at most 100 printable"):
        pipeline.classify(port_scan(), site="a\nb")


def test_a_state_folder_carries_the_context_and_the_alerts_on(tmp_path):
    alerts, scan = tmp_path / "alerts.json", port_scan(200)
    start = partial(Pipeline, detector(), state_dir=tmp_path, alerts=f"file:{alerts}")
    with start() as first:
        first.classify(scan[:100])
        wait_until(lambda: alerts.exists() and alerts.read_text())
    first.close()
    with pytest.raises(FlowsieveError, match="the pipeline is closed"):
        first.incidents()
    with start() as second:
        second.classify(scan[50:])
        assert outline(second.incidents()) == outline(incidents_of(scan))
    notices = list(map(json.loads, alerts.read_text().splitlines()))
    assert [each["event"] for each in notices] == ["opened", "updated"]


def test_a_checkpoint_waits_until_its_flows_are_committed(tmp_path):
    with Pipeline(detector(), state_dir=tmp_path) as pipeline:
        batch = pipeline.observe(pipeline.detector.read(port_scan()))
        pipeline.state.save_context(now=True)
        pipeline.commit()
        assert [path.suffix for path in tmp_path.glob("context-*")] == [".partial"]
        pipeline.count(batch, pipeline.judge(batch), {"log": "100"})
        assert pipeline.positions() == {}
        assert families_and_hosts(pipeline.commit()) == SCAN
        assert [path.suffix for path in tmp_path.glob("context-*")] == [""]
        assert pipeline.positions() == {"log": "100"}


def test_a_damaged_context_does_not_stop_the_start(tmp_path, caplog):
    with Pipeline(detector(), state_dir=tmp_path) as pipeline:
        pipeline.classify(port_scan())
    assert not caplog.text
    (checkpoint,) = tmp_path.glob("context-*")
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    with Pipeline(detector(), state_dir=tmp_path) as pipeline:
        assert families_and_hosts(pipeline.incidents()) == SCAN
    assert "starting without the earlier context" in caplog.text


def test_flows_that_failed_and_were_sent_again_count_once(monkeypatch):
    pipeline = Pipeline(detector())
    with monkeypatch.context() as patch:
        patch.setattr(detector(), "judge", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            pipeline.classify(port_scan())
    pipeline.classify(port_scan())
    assert outline(pipeline.incidents()) == outline(incidents_of(port_scan())) != []


def test_what_the_context_forgets_is_logged_and_reported(caplog):
    pipeline, commits = Pipeline(detector()), []
    pipeline.state.context, pipeline.state.on_commit = Context(scale=2**-20), commits.append
    pipeline.classify(flows(300, POLL, 1, source=lambda n: host(n, "10.1.0.0")))
    pipeline.commit()
    pipeline.commit()
    forgotten = pipeline.state.context.forgotten
    assert [commit.forgotten for commit in commits] == [forgotten, {}]
    assert f"{forgotten['conversations']:,} conversations" in caplog.text
