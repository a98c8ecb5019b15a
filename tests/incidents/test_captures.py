"""Other people's real traffic, through the shipped bundles."""

import pytest
from tests.support.traffic import detector

from flowsieve.flows.sources.captures import read_capture
from flowsieve.incidents.aggregator import Aggregator
from flowsieve.incidents.evidence import evidence_of

EXPECTED = {
    "pcaps/attack/synscan.pcap": {("scan", "172.16.0.8", "64.13.134.52")},
    "pcaps/attack/synflood-spoofed.pcap": {("dos", None, "10.10.10.10")},
    "pcaps/attack/ssh-bruteforce.pcap": {("brute-force", "147.32.80.40", "147.32.80.37")},
    "pcaps/benign/*.pcap": set(),
    "feeds/zeek/zeek-conn-vertical-scan.log": {("scan", "192.168.1.9", "45.33.32.156")},
    "feeds/zeek/zeek-conn-horizontal-scan.log": {("scan", "10.0.2.112", None)},
    "data/zeek/ctu-001.*": {("botnet", "192.168.1.115", "41.108.179.197")},
    "data/zeek/ctu-008.*": {("scan", None, "147.32.81.167")},
    "data/zeek/ctu-010.*": {("scan", None, "147.32.83.234")},
    "data/zeek/ctu-sme-11.*": {("botnet", "192.168.1.107", "66.63.168.35")},
    "data/zeek/iot23-20-1.*": {("botnet", "192.168.100.103", "66.85.157.90")},
    "data/zeek/iot23-34-1.*": {
        ("botnet", "192.168.1.195", "185.244.25.235"),
        ("dos", "192.168.1.195", "123.59.209.185"),
    },
    "data/zeek/iot23-42-1.*": {("botnet", "192.168.1.197", "185.244.25.183")},
}


@pytest.mark.parametrize("pattern", EXPECTED)
def test_real_traffic_gives_the_right_few_incidents(shared, pattern):
    paths = sorted(shared.glob(pattern))
    assert paths
    aggregator = Aggregator()
    for path in paths:
        if path.suffix == ".pcap":
            batches = map(detector().judge, read_capture(path, detector().reader()))
        else:
            batches = detector().classify_file(path)
        aggregator.add(evidence_of(list(batches)))
    found = [
        (each["family"], each["source"], each["destination"]) for each in aggregator.incidents()
    ]
    assert set(found) == EXPECTED[pattern]
    assert len(found) == len(set(found))
