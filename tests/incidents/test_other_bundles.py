"""Incidents come from behaviour whichever bundle gives the verdicts, and from `cic` verdicts."""

from datetime import UTC, datetime

import numpy as np
import pytest
from tests.support.flows import Packet, measure
from tests.support.linear_bundles import linear_bundle
from tests.support.office_runs import pieces
from tests.support.traffic import (
    CLIENT,
    LOOKUP,
    OUTSIDER,
    POLL,
    SERVER,
    START,
    detector,
    families_and_hosts,
    flows,
    host,
    outline,
    port_scan,
)

from flowsieve import Pipeline
from flowsieve.detection.bundle import Scores
from flowsieve.detection.verdicts import Verdicts
from flowsieve.flows.feeds.cic import FEATURES
from flowsieve.flows.portable import INPUTS


def cic_record():
    """A short exchange over TLS."""
    opening = [(True, 0, 40, "S", 64_240), (False, 0, 40, "SA", 65_160), (True, 0, 32, "A")]
    sizes = [(True, 517), (False, 1448), (False, 1448), (True, 0), (False, 900), (True, 400)]
    data = [(forward, size, 32, "PA") for forward, size in [*sizes, (False, 420), (True, 0)]]
    closing = [(True, 0, 32, "FA"), (False, 0, 32, "FA"), (True, 0, 32, "A")]
    return measure(
        [Packet(30_000 * n, *each) for n, each in enumerate(opening + data + closing)], 80
    )


def cic_records(count, *, addressed, every=1, port=80, **ends):
    record = cic_record()
    if not addressed:
        return [record] * count
    record |= {"Src IP": CLIENT, "Dst IP": SERVER, "Protocol": 6}
    record |= {FEATURES["destination_port"].spellings[0]: port} | ends
    return [record | at(number * every) | {"Src Port": 40_000 + number} for number in range(count)]


def at(seconds):
    return {
        "Timestamp": datetime.fromtimestamp(START + seconds, UTC).strftime("%d/%m/%Y %I:%M:%S %p")
    }


def dictate(pipeline, records, family=None, share=1.0, confidence=0.99):
    """Call the first `share` of the records attacks of this family, and the rest benign."""
    batch = pipeline.observe(pipeline.detector.read(records))
    real = pipeline.judge(batch)
    assert (real.manifest.name, real.flows.errors) == ("cic", {})
    attacks = np.arange(round(len(real) * share) if family else 0)
    score = np.where(np.arange(len(real)) < len(attacks), 0.99, 0.01).astype(np.float32)
    families = [each.family for each in real.manifest.classes]
    classes = np.full(len(attacks), families.index(family) if family else -1)
    scores = Scores(score, attacks, classes, np.full(len(attacks), confidence, np.float32))
    pipeline.count(batch, Verdicts(real.flows, real.bundle, scores))


def incidents_if(records, family, step=10**9, **verdicts):
    pipeline = Pipeline(detector())
    for part in pieces(records, step):
        dictate(pipeline, part, family, **verdicts)
        pipeline.commit()
    return outline(pipeline.incidents())


@pytest.mark.parametrize(("addressed", "hosts"), [(False, (None, None)), (True, (CLIENT, SERVER))])
class TestDetailedVerdicts:
    @pytest.mark.parametrize("family", ["exploit", "web-attack", "infiltration"])
    def test_one_grave_flow_is_enough_if_confident(self, family, addressed, hosts):
        records = cic_records(1, addressed=addressed)
        assert incidents_if(records, family) == [(family, *hosts, 1)]
        assert incidents_if(records, family, confidence=0.5) == []

    def test_other_families_need_several(self, addressed, hosts):
        assert incidents_if(cic_records(3, addressed=addressed), "dos") == []
        assert incidents_if(cic_records(60, addressed=addressed), "dos", 7) == [("dos", *hosts, 60)]


def test_a_trickle_without_addresses_is_taken_for_false_positives():
    assert incidents_if(cic_records(12_000, addressed=False), "dos", share=0.001) == []


def test_a_cic_feed_gives_incidents_by_verdict_and_by_behaviour_together():
    pipeline = Pipeline(detector())
    calls = cic_records(100, addressed=True, every=300, port=4444, **{"Dst IP": OUTSIDER})
    dictate(pipeline, cic_records(1, addressed=True), "web-attack")
    dictate(pipeline, calls)
    found = pipeline.incidents()
    assert families_and_hosts(found) == [
        ("botnet", CLIENT, OUTSIDER),
        ("web-attack", CLIENT, SERVER),
    ]
    models = {each["family"]: next(iter(each["evidence"]["models"])).split()[0] for each in found}
    assert models == {"botnet": "portable", "web-attack": "cic"}


@pytest.mark.parametrize(("bias", "verdict"), [(-9, "benign"), (9, "attack")])
def test_a_bundle_of_six_counters_gives_the_verdicts_and_behaviour_the_incidents(
    tmp_path, bias, verdict
):
    six = linear_bundle(tmp_path / "six", INPUTS, {}, bias, np.ones((2, 6)), view="portable")
    ordinary = flows(200, LOOKUP, 0.1, source=lambda n: host(n % 20, "10.1.0.1"), port=53)
    records = ordinary + port_scan(at=30) + flows(60, POLL, 300, CLIENT, OUTSIDER, 4444, at=40)
    pipeline = Pipeline(six)
    assert pipeline.classify(records).counts()[verdict] == len(records)
    assert families_and_hosts(pipeline.incidents()) == [
        ("botnet", CLIENT, OUTSIDER),
        ("scan", CLIENT, SERVER),
    ]
