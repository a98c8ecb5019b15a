"""The public samples of each exporter's output."""

from collections import Counter

import numpy as np
import pytest
from tests.feeds.records import portable

from flowsieve import Detector
from flowsieve.flows.sources.captures import read_capture

FEED_BY_MARK = {
    "cicflowmeter": "python-cicflowmeter",
    "nfstream": "nfstream",
    "nprobe": "nprobe",
    "goflow2": "goflow2",
    "nfdump": "nfdump",
    "aws": "aws-vpc",
    "suricata": "suricata",
    "zeek": "zeek",
    "": "cicflowmeter",
}
# Someone added these by hand, with 5 packets in 56 bytes.
IMPOSSIBLE_RECORDS = {"zeek-conn.tsv.log": 11}


def counters(path):
    reader = portable().reader()
    if path.suffix == ".pcap":
        pytest.importorskip("nfstream")
        return np.concatenate([flows.features for flows in read_capture(path, reader)])
    return np.concatenate([flows.features for flows in reader.read_bytes(path.read_bytes())])


def test_every_sample_is_recognised_and_scored(shared):
    detector = Detector.load(device="cpu")
    samples = [path for path in (shared / "feeds").glob("*/*") if path.suffix != ".pcap"]
    assert len(samples) > 25

    for path in samples:
        feed = next(name for mark, name in FEED_BY_MARK.items() if mark in path.name)
        counts = Counter()
        for verdicts in detector.classify_file(path):
            assert verdicts.flows.plan.feed.name == feed, path
            assert verdicts.manifest.name == ("cic" if feed == "cicflowmeter" else "portable")
            counts.update(verdicts.counts())
        assert counts["unscored"] == IMPOSSIBLE_RECORDS.get(path.name, 0), path
        assert counts["benign"] + counts["attack"], path


@pytest.mark.parametrize(
    ("capture", "tolerances"),
    [
        (
            "sample.pcap",
            {
                "sample.nfstream-6.6.0.csv": 0.01,
                "sample.py-cicflowmeter-0.5.0.post-bodies.ndjson": 0.01,
                # The Java meter ends the flow a packet earlier each way.
                "sample.java-cic.csv": 0.06,
            },
        ),
        ("cicids2017-sqli.pcap", {"cicids2017-sqli.py-cicflowmeter-0.5.0.csv": 0.02}),
    ],
)
def test_the_same_packets_give_the_same_counters_through_each_tool(shared, capture, tolerances):
    folder = shared / "feeds" / "same-packets"
    metered = np.sort(counters(folder / capture), axis=0)

    for name, tolerance in tolerances.items():
        np.testing.assert_allclose(np.sort(counters(folder / name), axis=0), metered, tolerance)
