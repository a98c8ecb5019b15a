"""Other people's real traffic, with every attack that version 0.1 found in it."""

import json

import pyarrow.parquet as pq
import pytest
from tests.support.office_runs import run
from tests.support.traffic import detector, families_and_hosts

from flowsieve import Pipeline

# The families of all incidents of medium severity or above, each with its source or its victim.
EXPECTED = {
    "pcaps/attack/synscan.pcap": {("scan", "172.16.0.8")},
    "pcaps/attack/synflood-spoofed.pcap": {("dos", "10.10.10.10")},
    "pcaps/attack/ssh-bruteforce.pcap": {("brute-force", "147.32.80.40")},
    "feeds/zeek/zeek-conn-vertical-scan.log": {("scan", "192.168.1.9")},
    "feeds/zeek/zeek-conn-horizontal-scan.log": {("scan", "10.0.2.112")},
    "cases/more/softflowd-biflow-reversed.csv": {("scan", "172.16.0.8")},
    "data/zeek/ctu-001.conn.log.labeled.gz": {("botnet", "192.168.1.115")},
    "data/zeek/ctu-sme-11.conn.log.labeled.gz": {("botnet", "192.168.1.107")},
    "data/zeek/iot23-20-1.pipe.csv.gz": {("botnet", "192.168.100.103")},
    "data/zeek/iot23-42-1.pipe.csv.gz": {("botnet", "192.168.1.197")},
}
AMONG_OTHERS = {
    "data/zeek/iot23-34-1.conn.log.labeled.gz": {
        ("botnet", "192.168.1.195"),
        ("dos", "192.168.1.195"),
    },
    "networks/acm-fiesta.parquet": {("botnet", "192.168.99.51")},
    "networks/ctu-remcos.parquet": {("botnet", "192.168.1.107")},
    "networks/iot23-20-1.parquet": {("botnet", "192.168.100.103")},
    "networks/iot23-34-1.parquet": {("botnet", "192.168.1.195")},
    "networks/mta-spambot-2017-02.parquet": {("botnet", "10.2.1.101")},
    "networks/mta-trickbot-week.parquet": {("botnet", "172.16.9.233"), ("botnet", "172.16.9.5")},
    "networks/ssh-guessing-902.parquet": {("brute-force", "147.32.80.40")},
    "networks/westermo-ics.parquet": {("scan", "198.18.134.99"), ("brute-force", "198.18.134.99")},
}


def incidents_in(shared, path, **options):
    catalogue = json.loads((shared / "networks/catalogue.json").read_text())
    homes = {f"networks/{each['name']}.parquet": each["home"] for each in catalogue}
    pipeline = Pipeline(detector(), **{"home": homes.get(path, ())} | options)
    pipeline.add_file(shared / path)
    return pipeline.incidents()


def named(incidents):
    alerts = [each for each in incidents if each["severity"] != "low"]
    return [(each["family"], each["source"] or each["destination"]) for each in alerts]


@pytest.mark.parametrize("path", EXPECTED)
def test_a_capture_gives_its_attack_and_no_other_alert(shared, path):
    assert named(incidents_in(shared, path)) == list(EXPECTED[path])


@pytest.mark.parametrize("path", AMONG_OTHERS)
def test_the_attacking_hosts_are_named(shared, path):
    assert set(named(incidents_in(shared, path))) >= AMONG_OTHERS[path]


@pytest.mark.parametrize("home", [False, True], ids=["no home", "home"])
@pytest.mark.parametrize(("name", "victim"), [("008", "147.32.81.167"), ("010", "147.32.83.234")])
def test_a_clean_public_host_is_probed_and_is_no_bot(shared, name, victim, home):
    found = incidents_in(shared, f"data/zeek/ctu-{name}.conn.log.labeled.gz", home=[victim] * home)
    assert ("scan", None, victim) in families_and_hosts(found)
    assert [each["reason"] for each in found if each["source"] == victim] == []


def test_how_often_a_feed_is_committed_changes_no_family_or_host(shared):
    table = pq.read_table(shared / "networks/mta-trickbot-week.parquet")
    often, once = (run(table, step)[0].incidents() for step in (500, len(table)))
    assert set(named(often)) == set(named(once))


def test_benign_captures_raise_nothing(shared):
    paths = sorted(shared.glob("pcaps/benign/*.pcap"))
    assert len(paths) >= 6
    assert [each["reason"] for path in paths for each in incidents_in(shared, path)] == []


@pytest.mark.parametrize("home", [["64.225.56.201"], []], ids=["given", "from the log"])
def test_inbound_ssh_guessing_is_one_incident_and_no_botnet(shared, home):
    found = incidents_in(shared, "cases/more/inbound-ssh-called-botnet.log", home=home)
    assert [(each["family"], each["destination"]) for each in found] == [
        ("brute-force", "64.225.56.201")
    ]


@pytest.mark.parametrize(
    ("name", "client"),
    [
        ("daca-dnscat2-shell", "192.168.0.30"),
        ("sods-tunnel", "192.168.1.17"),
        ("ndpi-iodine", "10.0.2.30"),
    ],
)
def test_a_real_dns_tunnel_is_blamed_on_its_client_alone(shared, name, client):
    found = incidents_in(shared, f"networks/{name}/capture.pcap")
    assert [(each["attack_type"], each["source"]) for each in found] == [("dns-tunnel", client)]
