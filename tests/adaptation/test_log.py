import numpy as np
import pytest
from tests.support.exporters import START, to_zeek_log, zeek_flow, zeek_probe

from flowsieve import Detector
from flowsieve.errors import FlowsieveError
from flowsieve_training.adaptation.log import read_log
from flowsieve_training.adaptation.suspects import suspects
from flowsieve_training.core.task import Part
from flowsieve_training.export.replay import read_replay


@pytest.fixture(scope="module")
def bundle():
    return Detector.load("portable", "cpu").bundles["portable"]


def test_a_scan_and_a_lone_probe_are_set_aside_and_the_downloads_kept(bundle, tmp_path):
    lone = zeek_probe(0, "203.0.113.77") | {"id.resp_h": "192.0.2.7"}
    records = [*map(zeek_flow, range(500)), *map(zeek_probe, range(300)), lone]
    (tmp_path / "conn.log").write_bytes(to_zeek_log(records))
    log = read_log(bundle, [tmp_path / "conn.log"])
    aside = suspects(bundle, log, Part(*read_replay(bundle)))
    assert log.in_incident.sum() == 300
    assert log.top_sources(aside, 5) == {"203.0.113.9": 300, "203.0.113.77": 1}


def test_a_folder_is_put_in_order_of_time_without_its_other_logs(bundle, tmp_path):
    flows = [zeek_flow(number) | {"ts": START + 3.6 * number} for number in range(2000)]
    flows[5]["ts"] += 1e9
    for flow in flows[1500:]:
        flow["ts"] += 7 * 86_400
    flows[6]["orig_pkts"] = "many"
    (tmp_path / "conn.a.log").write_bytes(to_zeek_log(flows[1000:]))
    (tmp_path / "conn.b.log").write_bytes(to_zeek_log(flows[:1000]))
    (tmp_path / "dns.log").write_bytes(to_zeek_log([{"ts": START, "query": "example.org"}]))
    log = read_log(bundle, [tmp_path])
    assert len(log) == 1999
    assert (np.diff(log.start) > 0).all()
    assert log.seconds() == pytest.approx(7200, rel=0.01)
    assert "orig_pkts: expected a number" in log.notes[0]
    assert "dns.log" in log.notes[1]
    with pytest.raises(FlowsieveError, match=r"dns\.log"):
        read_log(bundle, [tmp_path / "conn.a.log", tmp_path / "dns.log"])
