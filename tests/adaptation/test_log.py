"""Which flows of a log, given as ordinary, are learnt as such."""

import numpy as np
import pytest
from tests.support import small_office as office
from tests.support.exporters import START, to_zeek_log, zeek_flow
from tests.support.small_office import DESKS, timer, write_log
from tests.support.traffic import POLL, SYN, flows, host, spoofed_flood

from flowsieve import Detector
from flowsieve.context.addresses import Addresses
from flowsieve.errors import FlowsieveError
from flowsieve.schema import FAMILIES
from flowsieve_training.adaptation.routine import Ground, grounds
from flowsieve_training.adaptation.sorting import duration, sort_flows
from flowsieve_training.adaptation.user_flows import read_user_flows
from flowsieve_training.core.task import Part
from flowsieve_training.datasets.traffic import read_traffic
from flowsieve_training.export.replay import read_replay

CONTROLLER = "203.0.113.7"


@pytest.fixture(scope="module")
def bundle():
    return Detector.load("portable", "cpu").bundles["portable"]


def sort(bundle, *logs, trust_log=False, **options):
    given = read_user_flows(bundle, logs, **options)
    return sort_flows(bundle, given, Part(*read_replay(bundle)), trust_log=trust_log)


def calls(sources, destination=lambda _: CONTROLLER, port=4444, **more):
    return [
        each
        for n, source in enumerate(sources)
        for each in timer(0, POLL, 900, source, destination(n), port, **more)
    ]


def rounds(sources, kind, port, servers=10):
    def server(n):
        return host(n % servers, "10.1.9.1")

    return [each for own in sources for each in flows(100, kind, 800, own, server, port)]


@pytest.mark.parametrize(
    ("records", "family", "expected"),
    [
        (calls(DESKS[:2]), "botnet", Ground.FEW_HOSTS),
        (calls(DESKS[:3]), "botnet", Ground.SHARED),
        (calls(DESKS[:3], hours=(20, 23)), "botnet", Ground.BRIEF),
        (calls(DESKS[:4], host), "botnet", Ground.FEW_HOSTS),
        (calls(DESKS[:5], host), "botnet", Ground.ALIKE),
        (calls(DESKS[:1], lambda _: "10.1.0.2"), "botnet", Ground.INTERNAL),
        # A resolver or a proxy does not make its clients' peers the same.
        (calls(DESKS[:3], lambda _: "10.1.0.2", 53), "botnet", Ground.FEW_HOSTS),
        (calls(DESKS[:3], lambda _: "10.1.0.2", 3128), "botnet", Ground.FEW_HOSTS),
        (rounds(DESKS[:1], POLL, 22), "brute-force", Ground.ROUNDS),
        (rounds(DESKS[:1], POLL, 22, servers=1), "brute-force", Ground.SPREADING),
        (rounds(DESKS[:1], POLL, 80, servers=100), "scan", Ground.FEW_HOSTS),
        (rounds(DESKS[:6], SYN, 7680), "scan", Ground.ALIKE),
        (rounds(DESKS[:6], SYN, 445), "scan", Ground.SPREADING),
        (rounds(DESKS[:6], POLL, 80), "dos", Ground.FLOOD),
        (rounds(map(host, range(6)), SYN, 80), "scan", Ground.OUTSIDER),
    ],
    ids=lambda value: value.name if isinstance(value, Ground) else "",
)
def test_what_passes_for_the_sites_own_software(bundle, tmp_path, records, family, expected):
    log = read_traffic(bundle, [write_log(tmp_path / "log.csv", records)])
    log.judged["family"] = FAMILIES.index(family)
    assert set(grounds(log, np.ones(len(log), bool), office.DAY)) == {expected}


def test_an_infection_is_set_aside_from_the_software_of_the_same_host(bundle, tmp_path):
    infection = timer(0, POLL, 60, office.AGENTS[0], CONTROLLER, 4444, 0.2, (9, 15))
    log = write_log(tmp_path / "log.csv", office.ordinary_day(0), infection, spoofed_flood(500))
    found = sort(bundle, log)
    ends = Addresses(found.log.flows["destination"], found.log.flows["destination_high"])
    destinations = np.array(ends.texts())
    assert found.aside[destinations == CONTROLLER].all()
    assert found.aside[destinations == "10.0.0.9"].mean() > 0.8
    assert not found.aside[found.log.flows["port"] == 8443].any()
    assert not sort(bundle, log, trust_log=True).aside.any()


def test_home_says_whose_software_it_is(bundle, tmp_path):
    public = [host(n, "192.0.2.10") for n in range(6)]
    log = write_log(tmp_path / "log.csv", calls(public, host))
    for home, expected in (([], False), (["192.0.2.0/24"], True)):
        assert set(sort(bundle, log, home=home).log.flows["source_is_home"]) == {expected}


def test_a_folder_is_put_in_order_of_time_without_its_other_files(bundle, tmp_path):
    records = [zeek_flow(number) | {"ts": START + 3.6 * number} for number in range(2000)]
    records[5]["ts"] += 1e9
    for flow in records[1500:]:
        flow["ts"] += 7 * 86_400
    records[6]["orig_pkts"] = "many"
    (tmp_path / "conn.a.log").write_bytes(to_zeek_log(records[1000:]))
    (tmp_path / "conn.b.log").write_bytes(to_zeek_log(records[:1000]))
    (tmp_path / "notes.txt").write_text("Nothing happened.\n")
    log = sort(bundle, tmp_path).log
    assert len(log) == 1999
    assert (np.diff(log.flows["start"]) >= 0).all()
    assert duration(log.flows["start"]) == pytest.approx(7200, rel=0.01)
    notes = read_user_flows(bundle, [tmp_path]).notes
    assert "orig_pkts: expected a number" in notes[0]
    assert "notes.txt" in notes[1]
    with pytest.raises(FlowsieveError, match=r"notes\.txt"):
        read_user_flows(bundle, [tmp_path / "conn.a.log", tmp_path / "notes.txt"])
