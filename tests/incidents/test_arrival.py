"""However records arrive, in batches, late, twice or with faulty times, the incidents are alike."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.support.exporters import to_csv, to_ndjson
from tests.support.office import FILES, Office
from tests.support.office_attacks import beacon, guessing, port_scan, slow_scan, sweep
from tests.support.office_records import HOUR, MINUTE, table_of
from tests.support.office_runs import alerts_of, pieces, scores_of
from tests.support.server import running_server
from tests.support.traffic import CLIENT, SERVER, START, SYN, detector, families_and_hosts, outline
from tests.support.traffic import port_scan as scan_records

from flowsieve import Pipeline
from flowsieve.cli.main import main
from flowsieve.sinks.formats import FORMATS, render

DAY = 86_400


def invented(**order):
    office = Office(200, activity=0.05)
    hosts = office.hosts
    attacks = [
        port_scan(office, hosts[0], FILES),
        slow_scan(office, hosts[5], office.servers[0]),
        sweep(office, hosts[1]),
        guessing(office, hosts[2], office.servers[1]),
        beacon(office, hosts[3], 5 * MINUTE, (9 * HOUR, 17 * HOUR)),
    ]
    return table_of(*office.browsing(), *(each.rows for each in attacks), **order).to_pylist()


RECORDS = invented()


@pytest.fixture(scope="module")
def whole():
    """The scores and the incidents of one batch."""
    pipeline = Pipeline(detector())
    scores, incidents = scores_of(pipeline, RECORDS), pipeline.incidents()
    assert len(incidents) == 5
    return scores, incidents


def same_scores(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("step", [3, 100, 1001])
def test_batches_in_python(whole, step):
    pipeline = Pipeline(detector())
    same_scores(scores_of(pipeline, RECORDS, step), whole[0])
    assert outline(pipeline.incidents()) == outline(whole[1])


def test_a_commit_after_each_batch_changes_no_incident(whole):
    assert sorted(outline(alerts_of(RECORDS, 40)), key=str) == sorted(outline(whole[1]), key=str)


@pytest.mark.parametrize(("write", "step"), [(to_csv, 10**9), (to_ndjson, 500)])
def test_batches_in_files(whole, write, step, tmp_path, capsys):
    for number, part in enumerate(pieces(RECORDS, step)):
        (tmp_path / f"flows.{number:02}").write_bytes(write(part))
    main(["classify", *map(str, sorted(tmp_path.iterdir()))])
    same_scores(
        [json.loads(line)["score"] for line in capsys.readouterr().out.splitlines()], whole[0]
    )


def test_batches_over_http(whole):
    with running_server("--alerts=none") as server:
        for site, step in (("large", 1000), ("small", 37)):
            replies = [
                server.client.post("/classify", content=to_ndjson(part), params={"site": site})
                for part in pieces(RECORDS, step)
            ]
            results = [result for reply in replies for result in reply.json()["results"]]
            same_scores([result["score"] for result in results], whole[0])


@pytest.mark.parametrize(
    "order", [{"late": 600}, {"feed": "zeek"}, {"feed": "one-way", "late": 600}], ids=str
)
def test_late_records_keep_their_families_and_hosts(whole, order):
    assert families_and_hosts(alerts_of(invented(**order), 200)) == families_and_hosts(whole[1])


def test_a_long_connection_counts_though_it_is_logged_hours_after_it_began(whole):
    held = RECORDS[0] | {"source": "10.1.0.77", "destination": "203.0.113.9", "protocol": "tcp"}
    held |= {"destination_port": 4444, "source_port": 50_000, "duration": 23 * HOUR}
    held |= {"packets_out": 2800, "bytes_out": 215_000, "packets_back": 2750, "bytes_back": 180_000}
    (incident,) = (each for each in alerts_of([*RECORDS, held]) if each["source"] == "10.1.0.77")
    assert incident["family"] == "botnet"
    assert datetime.fromisoformat(incident["first_seen"]).timestamp() == held["start"]


def test_a_resend_counts_once(whole):
    twice = [record for part in pieces(RECORDS, 100) for record in part * 2]
    pipeline, commits = Pipeline(detector()), []
    pipeline.state.on_commit = commits.append
    pipeline.classify(twice)
    assert outline(pipeline.incidents()) == outline(whole[1])
    assert [each.uncounted for each in commits] == [{"resent": len(RECORDS)}]


def test_flows_that_share_an_id_are_not_resends():
    assert outline(alerts_of(scan_records(id="same"))) == outline(alerts_of(scan_records())) != []


@pytest.mark.parametrize("wild", [START + 900 * DAY, START - 900 * DAY, 2e11])
def test_a_wild_time_affects_only_its_own_flow(whole, wild):
    middle, pipeline = len(RECORDS) // 2, Pipeline(detector())
    odd = next(each for each in RECORDS if each["source"] == "10.1.0.7") | {"start": wild}
    scores = scores_of(pipeline, [*RECORDS[:middle], odd, *RECORDS[middle:]])
    np.testing.assert_allclose(np.delete(scores, middle), whole[0], atol=0.05)
    spans = [
        [(e["first_seen"], e["last_seen"]) for e in each]
        for each in (pipeline.incidents(), whole[1])
    ]
    assert spans[0] == spans[1]


def test_times_rounded_to_the_minute_make_no_flood_and_hide_no_attack(whole):
    def rounded(record):
        return datetime.fromtimestamp(record["start"] + 15 * DAY, UTC).strftime("%d/%m/%Y %H:%M")

    coarse = [record | {"start": rounded(record)} for record in RECORDS]
    assert families_and_hosts(alerts_of(coarse)) == families_and_hosts(whole[1])


def test_without_times_each_flow_is_judged_alone_and_only_wide_scans_show():
    timeless = [record | {"start": None} for record in RECORDS]
    pipeline = Pipeline(detector())
    same_scores(scores_of(pipeline, timeless), scores_of(pipeline, RECORDS, context=False))
    assert {(each["family"], each["source"]) for each in pipeline.incidents()} == {
        ("scan", source) for source in ("10.1.0.2", "10.1.0.3", "10.1.0.7")
    }


def test_a_restart_changes_no_verdict_and_no_incident(whole, tmp_path):
    scores = []
    for part in pieces(RECORDS, len(RECORDS) // 3 + 1):
        with Pipeline(detector(), state_dir=tmp_path) as pipeline:
            scores.extend(scores_of(pipeline, part))
            incidents = pipeline.incidents()
    same_scores(scores, whole[0])
    assert families_and_hosts(incidents) == families_and_hosts(whole[1])


def test_two_sites_with_the_same_addresses_stay_apart(whole):
    pipeline, scores = Pipeline(detector()), []
    for part in pieces(RECORDS, 500):
        scores.extend(scores_of(pipeline, part, site="oslo"))
        pipeline.classify(part, site="bergen")
    same_scores(scores, whole[0])
    incidents = pipeline.incidents()
    assert len({each["id"] for each in incidents}) == 10
    for site in ("oslo", "bergen"):
        assert outline(each for each in incidents if each["site"] == site) == outline(whole[1])


ODD = st.sampled_from([None, "", "x", -1, 0, 0.5, 255, 65_535, 1e18, 1e29])
ODD_HOSTS = st.sampled_from(
    [None, "", "::", "0.0.0.0", "fe80::1%eth0", "::1", "a\0b", "<b>", SERVER]
)
ODD_FIELDS = dict.fromkeys([*SYN, "start", "source_port", "destination_port", "id", "name"], ODD)


@settings(max_examples=30)
@given(
    st.fixed_dictionaries(
        {}, optional=ODD_FIELDS | dict.fromkeys(["source", "destination"], ODD_HOSTS)
    )
)
def test_odd_records_cost_the_others_nothing(odd):
    strange = [each | odd for each in scan_records(30, source="10.0.0.1", destination="10.0.0.2")]
    pipeline = Pipeline(detector())
    pipeline.classify(scan_records() + strange)
    alerts = pipeline.commit()
    assert ("scan", CLIENT, SERVER) in families_and_hosts(alerts)
    assert all(render(each, form) for each in alerts for form in FORMATS)
