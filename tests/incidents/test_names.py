"""Names from a sensor's other logs, its alerts, and lists of known-bad peers."""

import random

import pytest
from tests.support.office_runs import alerts_of, eve, in_order, run, scores_of, zeek
from tests.support.traffic import (
    CLIENT,
    DOWNLOAD,
    LOOKUP,
    OUTSIDER,
    SYN,
    at_random,
    detector,
    flows,
    host,
    port_scan,
    shape,
)

from flowsieve import Pipeline
from flowsieve.context import intel
from flowsieve.errors import FlowsieveError

RESOLVER, PROXY, DOMAIN = "10.0.0.53", "10.0.0.80", "quiet-harbour.net"
POPULAR = [f"www.{name}.com" for name in ("google", "microsoft", "apple", "amazon", "facebook")]
SIGNATURE = "Invented check-in"
CALL = shape(0.5, 9, 1380, 10, 4730)


def calls(count=96, **more):
    return flows(count, CALL, 300, **{"destination": OUTSIDER, "port": 443} | more)


def lookup(call):
    return (
        call
        | LOOKUP
        | {"destination": RESOLVER, "destination_port": 53, "start": call["start"] - 0.1}
    )


def dns_log(call, name):
    return [zeek(lookup(call), query=name, answers=[call["destination"]]), zeek(call)]


def eve_dns(call, name):
    answer = {"type": "answer", "rrname": name, "answers": [{"rdata": call["destination"]}]}
    return [eve(lookup(call), dns=answer), eve(call)]


def ssl_log(call, name):
    return [zeek(call, server_name=name, established=True), zeek(call)]


def through_proxy(call, name):
    return [zeek(call, method="CONNECT", host=f"{name}:443", uri=f"{name}:443"), zeek(call)]


SENSORS = {
    "zeek dns": dns_log,
    "zeek ssl": ssl_log,
    "zeek http": lambda call, name: [zeek(call, method="GET", host=name, uri="/"), zeek(call)],
    "suricata dns": eve_dns,
    "suricata tls": lambda call, name: [eve(call, tls={"sni": name}), eve(call)],
    "plain": lambda call, name: [call | {"name": name}],
}


def logged(records, sensor, name=f"cdn.{DOMAIN}"):
    return [line for record in records for line in sensor(record, record.pop("to", name))]


def summary(incidents):
    return [(each["attack_type"], each["source"], each["name"]) for each in incidents]


@pytest.mark.parametrize("sensor", SENSORS)
def test_incidents_and_leads_show_the_name(sensor):
    pipeline, incidents = run(logged(calls(), SENSORS[sensor]))
    assert summary(incidents) == summary(pipeline.leads()) == [("beacon", CLIENT, DOMAIN)]
    assert f"called {DOMAIN} ({OUTSIDER}:443) every 300 s" in incidents[0]["reason"]


@pytest.mark.parametrize("sensor", ["zeek dns", "zeek ssl"])
def test_a_domain_is_one_conversation_across_its_addresses_and_subdomains(sensor):
    moving = calls(destination=lambda n: host(n * 300), to=lambda n: f"n{n}.{DOMAIN}")
    pipeline, incidents = run(logged(moving, SENSORS[sensor]), 7)
    assert summary(incidents) == [("beacon", CLIENT, DOMAIN)]
    assert [lead["flows"] for lead in pipeline.leads()] == [96]


@pytest.mark.parametrize("port", [3128, 8080])
@pytest.mark.parametrize("sensor", [through_proxy, ssl_log])
def test_a_beacon_is_told_from_the_browsing_on_one_proxy(sensor, port):
    browsing = flows(
        *(400, DOWNLOAD, at_random(45), CLIENT, PROXY, port),
        source_port=lambda n: 50_000 + n,
        bytes_back=lambda n: 9000 + n * 7919 % 100_000,
        to=lambda n: POPULAR[n % 5],
    )
    (incident,) = alerts_of(logged(in_order(browsing, calls(destination=PROXY, port=port)), sensor))
    assert summary([incident]) == [("beacon", CLIENT, DOMAIN)]
    assert f"{DOMAIN} (through {PROXY}:{port})" in incident["reason"]


def test_a_name_belongs_to_the_client_that_asked_for_it():
    asked = logged(calls(1, source="10.0.0.7"), dns_log, POPULAR[0])
    assert summary(alerts_of(asked + list(map(zeek, calls(at=5))))) == [("beacon", CLIENT, None)]


def test_a_vendors_name_speaks_for_a_caller_and_a_rare_or_absent_one_against():
    def suspicion(records):
        earlier = logged(
            flows(1, DOWNLOAD, 0, destination=host, port=443, at=-9), dns_log, POPULAR[0]
        )
        return scores_of(Pipeline(detector()), earlier + records)[-1]

    vendor = suspicion(logged(calls(12), dns_log, "update.microsoft.com"))
    assert vendor < suspicion(logged(calls(12), dns_log))
    assert vendor < suspicion(list(map(zeek, calls(12))))


def test_a_popular_cloud_is_no_free_pass():
    pipeline, _ = run(logged(calls(200), ssl_log, "d1a2b3c4.cloudfront.net"))
    assert [lead["name"] for lead in pipeline.leads()] == ["d1a2b3c4.cloudfront.net"]


def queries(domain, length, count=300, forwarded=True, distinct=10**9):
    """Only the sensor's DNS log. The resolver passes each query on."""
    lines = []
    for number, query in enumerate(flows(count, LOOKUP, 1, destination=RESOLVER, port=53)):
        name = f"{random.Random(number % distinct).randbytes(length // 2).hex()}.{domain}"
        onward = query | {"source": RESOLVER, "destination": OUTSIDER}
        lines += [zeek(each, query=name) for each in [onward] * forwarded + [query]]
    return [*lines, zeek(query)]


@pytest.mark.parametrize("step", [25, 10**9])
def test_a_dns_tunnel_is_blamed_on_the_client_and_not_its_resolver(step):
    (incident,) = alerts_of(queries(DOMAIN, 60), step)
    assert summary([incident]) == [("dns-tunnel", CLIENT, DOMAIN)]
    assert f"long names under {DOMAIN}" in incident["reason"]


@pytest.mark.parametrize(
    "lines",
    [
        queries(DOMAIN, 60, count=20),
        queries(DOMAIN, 60, distinct=5),
        queries(DOMAIN, 4),
        queries("googlevideo.com", 24),
        queries("8.b.d.0.1.0.0.2.ip6.arpa", 48),
    ],
    ids=["few", "repeated", "short", "a content network", "reverse look-ups"],
)
def test_other_queries_are_no_tunnel(lines):
    assert alerts_of(lines) == []


def alert(record, severity=1):
    return eve(record, alert={"signature": SIGNATURE, "severity": severity})


@pytest.mark.parametrize("comes_first", [True, False])
def test_a_sensors_alert_is_evidence_in_its_hosts_incidents(comes_first):
    scan, pipeline = list(map(eve, port_scan())), Pipeline(detector())
    (own,), (other,) = calls(1), calls(1, source="10.0.0.7")
    alerts = [alert(own), alert(other), eve(other)]
    for part in (alerts, scan) if comes_first else (scan, alerts):
        pipeline.classify(part)
        pipeline.commit()
    assert [each["evidence"]["sensor_alerts"] for each in pipeline.incidents()] == [{SIGNATURE: 1}]


@pytest.mark.parametrize(
    ("severity", "peer", "lifted"), [(1, OUTSIDER, True), (3, OUTSIDER, False), (1, host(1), False)]
)
def test_a_grave_alert_on_its_conversation_lifts_a_lead(severity, peer, lifted):
    pipeline = Pipeline(detector())
    # However many calls the model needs to suspect it; it is not yet sure.
    for call in calls():
        pipeline.classify([eve(call)])
        if any(lead["score"] >= 0.1 for lead in pipeline.leads()):
            break
    assert pipeline.incidents() == []
    unrelated = flows(1, DOWNLOAD, 0, source="10.0.0.7")[0]
    pipeline.classify([alert(call | {"destination": peer}, severity), eve(unrelated)])
    found = pipeline.incidents()
    expected = [("botnet", CLIENT, {SIGNATURE: 1})] * lifted
    assert [(e["family"], e["source"], e["evidence"]["sensor_alerts"]) for e in found] == expected
    assert [lead["incident"] for lead in pipeline.leads()] == [found[0]["id"] if lifted else None]


@pytest.fixture
def listed(tmp_path):
    path = tmp_path / "bad.txt"
    addresses = [OUTSIDER, "198.18.7.0/24 ; a note", "2001:db8:bad::/48"]
    path.write_text("\n".join(["# invented", *addresses, DOMAIN, "0.0.0.0 c2.shared-host.org"]))
    return path


@pytest.mark.parametrize(
    ("more", "found"),
    [
        ({}, True),
        ({"destination": "198.18.7.200"}, True),
        ({"source": "fd00::1", "destination": "2001:db8:bad::1"}, True),
        ({"destination": host(1), "name": f"www.{DOMAIN.upper()}"}, True),
        ({"destination": host(1), "name": "c2.shared-host.org"}, True),
        ({"destination": host(1), "name": "www.shared-host.org"}, False),
        ({"destination": host(1), "name": f"not{DOMAIN}"}, False),
        ({"destination": "198.18.8.1"}, False),
        (SYN, False),
        ({"source": host(1)}, False),
    ],
    ids=str,
)
def test_a_home_hosts_answered_contact_with_a_listed_peer_is_an_incident(listed, more, found):
    (record,) = calls(1)
    incidents = alerts_of([record | more], intel=[listed], home=["10.0.0.0/8", "fd00::/8"])
    expected = [("listed-peer", more.get("source", CLIENT))] * found
    assert [(each["attack_type"], each["source"]) for each in incidents] == expected


def test_a_session_with_a_listed_peer_counts_in_a_feed_of_one_side(listed):
    (record,) = calls(1)
    request = {name: value for name, value in record.items() if "back" not in name}
    assert summary(alerts_of([request], intel=[listed])) == [("listed-peer", CLIENT, None)]


def test_a_listed_outsider_that_gets_in_is_no_bot_of_ours(listed):
    (incident,) = alerts_of(calls(1, source=OUTSIDER, destination=CLIENT), intel=[listed])
    assert (incident["destination"], incident["family"]) == (CLIENT, "unknown")


def test_lists_are_read_again_when_they_change_and_kept_when_they_break(
    listed, monkeypatch, caplog
):
    monkeypatch.setattr(intel, "_CHECK_SECONDS", 0)
    pipeline = Pipeline(detector(), intel=[listed])

    def is_reported(number, destination):
        pipeline.classify(calls(1, source=f"10.0.0.{number}", destination=destination))
        return f"10.0.0.{number}" in [each["source"] for each in pipeline.incidents()]

    assert (is_reported(1, OUTSIDER), is_reported(2, host(1))) == (True, False)
    listed.write_text(host(1))
    assert (is_reported(3, OUTSIDER), is_reported(4, host(1))) == (False, True)
    listed.write_text("<html>Not found</html>")
    assert is_reported(5, host(1))
    listed.unlink()
    assert is_reported(6, host(1))
    assert caplog.text.count("keeping the earlier lists") == 2


@pytest.mark.parametrize(("text", "words"), [(None, "cannot read the list"), ("\n???\n", "line 2")])
def test_a_list_that_cannot_be_used_stops_the_start(tmp_path, text, words):
    if text:
        (tmp_path / "bad.txt").write_text(text)
    with pytest.raises(FlowsieveError, match=words):
        Pipeline(detector(), intel=[tmp_path / "bad.txt"])
